apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, budget.yaml, rbac.yaml]
images:
  - name: app
    newName: virga # such as registry.example.com/shop/virga
    newTag: dev
configMapGenerator:
  - name: gateway
    files: [gateway.yml]
    options: {disableNameSuffixHash: true} # the gateway watches this name, and needs no restart
