spring.cloud.gateway.routes:
  - id: owners
    uri: lb://owners
    predicates: ["Path=/owners/**,/pets/**"]
  - id: visits
    uri: lb://visits
    predicates: ["Path=/visits/**"]
