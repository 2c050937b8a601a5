# The gateway and both services verify tokens. With an identity provider, replace
# public-key-location by issuer-uri.
spring.security.oauth2.resourceserver.jwt:
  public-key-location: ${clinic.public-key}
  audiences: clinic
  authorities-claim-name: realm_access.roles
  authority-prefix: ROLE_
