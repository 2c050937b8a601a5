apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /actuator/prometheus
    spec:
      # A stopping gateway serves on until its callers have left, and then finishes
      # its requests. That takes at most 29 s, and needs no preStop hook.
      terminationGracePeriodSeconds: 35
      serviceAccountName: gateway
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: app
          args: [gateway]
          ports:
            - {name: http, containerPort: 8080}
            - {name: management, containerPort: 9090}
          env:
            - {name: SERVER_ADDRESS, value: 0.0.0.0}
            - {name: SERVER_PORT, value: "8080"}
            # Without a password, this port serves only health and the metrics.
            - {name: MANAGEMENT_SERVER_PORT, value: "9090"}
            - {name: VIRGA_SECURITY_ANONYMOUSMETRICS, value: "true"}
            - {name: SPRING_CLOUD_KUBERNETES_DISCOVERY_ENABLED, value: "true"}
            - {name: SPRING_CONFIG_IMPORT, value: "kubernetes:"}
          startupProbe:
            httpGet: {path: /actuator/health/liveness, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /actuator/health/liveness, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /actuator/health/readiness, port: http}
            periodSeconds: 5
            timeoutSeconds: 5 # a health check may take 3 s
            failureThreshold: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
