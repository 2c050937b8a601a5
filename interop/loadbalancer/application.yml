# Both callers get this file. The test sets a, b and c to the backends' URLs, and
# tls to a folder of certificates.
spring.cloud.discovery.client.simple.instances:
  plain: &two
    - uri: ${a}
    - uri: ${b}
  retried: *two
  retried-writes: *two
  quick: *two
  same: *two
  headed: *two
  unredirected: *two
  redirected: *two
  registered:
    - uri: ${a}
  zoned: &three
    - uri: ${a}
      instance-id: first
      metadata: {zone: east, weight: 3, hint: blue}
    - uri: ${b}
      instance-id: second
      metadata: {zone: west, weight: 1, hint: green}
    - uri: ${c}
      instance-id: third
      metadata: {zone: west, weight: 2}
  weighted: *three
  hinted: *three
  sticky: *three
  subset: *three
  checked: *three
  checked-elsewhere: *three

spring.cloud.loadbalancer:
  zone: east
  configurations: default
  retry.retryable-status-codes: 500
  cache.ttl: 5s
  eager-load.clients: checked, checked-elsewhere
  clients:
    retried.retry:
      max-retries-on-same-service-instance: 2
      max-retries-on-next-service-instance: 1
      retryable-status-codes: 409
    retried-writes.retry.retry-on-all-operations: true
    zoned.configurations: zone-preference
    weighted.configurations: weighted
    same.configurations: same-instance-preference
    subset:
      configurations: subset
      subset.size: 2
    hinted:
      hint.hinted: blue
      hint-header-name: X-Colour
    sticky:
      configurations: request-based-sticky-session
      sticky-session:
        instance-id-cookie-name: node
        add-service-instance-cookie: true
    checked.configurations: health-check
    checked-elsewhere:
      configurations: health-check
      health-check.path.checked-elsewhere: ready

spring.cloud.openfeign:
  compression:
    request: {enabled: true, min-request-size: 100}
    response.enabled: true
  client.config:
    default: {connect-timeout: 20000, read-timeout: 20000}
    quick.read-timeout: 1000
    headed:
      default-request-headers.Authorization: Bearer secret
      default-query-parameters.tenant: shop
    unredirected.follow-redirects: false
    redirected.follow-redirects: true

server.ssl:
  key-store: file:${tls}/two-keys.p12
  key-store-password: changeit
  key-alias: server
  trust-store: file:${tls}/trust.p12
  trust-store-password: changeit
  client-auth: need

spring.ssl.bundle:
  jks:
    stores:
      key.alias: client
      keystore: {location: "file:${tls}/key-and-root.p12", password: changeit}
      truststore: {location: "file:${tls}/key-and-root.p12", password: changeit}
    stranger:
      keystore: {location: "file:${tls}/stranger.p12", password: changeit}
      truststore: {location: "file:${tls}/trust.p12", password: changeit}
    # The root is in this store only as the issuer of a key's certificate.
    issuer:
      keystore: {location: "file:${tls}/client.p12", password: changeit}
      truststore: {location: "file:${tls}/key-and-stranger.p12", password: changeit}
  pem:
    files:
      keystore:
        certificate: file:${tls}/client.pem
        private-key: file:${tls}/encrypted.key
        private-key-password: secret
      truststore.certificate: file:${tls}/root.pem
    anonymous:
      truststore.certificate: file:${tls}/root.pem
