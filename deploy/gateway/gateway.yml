# Only the routes declared here exist. A change applies without a restart.
spring.cloud.gateway.server.webflux.routes:
  - id: orders
    uri: lb://orders
    predicates: [Path=/orders/**]
    filters: [StripPrefix=1]

# The addresses of the ingress controller or load balancer in front.
# virga.gateway.trusted-proxies: 10.0.0.0/8
