package springkeys_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

// unenforced checks properties that have spaces between them.
func unenforced(t *testing.T, part keys.Part, properties string, environ ...string) error {
	t.Helper()
	s, err := configcenter.Parse("a.properties", strings.ReplaceAll(properties, " ", "\n"), environ...)
	if err != nil {
		t.Fatal(err)
	}
	r := keys.NewReader(s)
	keys.RefuseUnenforced(r, part, nil)
	return r.Err()
}

func TestProtectionIsRefusedUntilItIsMootOrReplaced(t *testing.T) {
	const registration = "spring.security.oauth2.client.registration.shop."
	for _, c := range []struct {
		part             keys.Part
		refused, mending string // a later line replaces an earlier one
	}{
		{keys.PartService, "spring.security.oauth2.resourceserver.jwt.issuer-uri=${UNSET}", "spring.security.oauth2.resourceserver.jwt.issuer-uri="},
		{keys.PartRegistry, "security.oauth2.resource.userInfoUri=x", "security.oauth2.resource.userInfoUri="},
		{keys.PartGateway, "spring.security.oauth2.resourceserver.opaquetoken.introspection-uri=x", ""},
		{keys.PartService, registration + "client-id=x", registration + "authorization-grant-type=client_credentials"},
		{keys.PartService, registration + "client-id=x " + registration + "authorization-grant-type=authorization_code", ""},
		{keys.PartService, "spring.security.saml2.relyingparty.registration.a.entity-id=x", ""},
		{keys.PartService, "spring.security.oauth2.authorizationserver.client.a.registration.client-id=x", ""},
		{keys.PartService, "security.basic.path=/** security.user.password=x", "security.basic.enabled=off"},
		{keys.PartConfig, "security.basic.enabled=true", "security.user.password=x"},
		{keys.PartService, "endpoints.info.sensitive=true", "security.user.password=x"},
		{keys.PartService, "security.headers.hsts=all", "security.headers.hsts=NONE"},
		{keys.PartDashboard, "security.require-ssl=yes", "server.ssl.certificate=x"},
		{keys.PartBus, "server.ssl.certificate=x", "virga.bus.server.tls.cert-file=x"},
		{keys.PartService, "server.ssl.server-name-bundles[0].bundle=x", "server.ssl.enabled=false"},
		{keys.PartService, "management.server.address=127.0.0.1 server.address=0.0.0.0", "management.server.port=9000"},
		{keys.PartService, "eureka.client.tls.enabled=true eureka.client.tls.key-store=x", "eureka.client.tls.enabled=false"},
		{keys.PartService, "spring.cloud.config.tls.enabled=true", "spring.cloud.config.enabled=false"},
		{keys.PartService, "spring.cloud.consul.tls.key-store-path=x", "virga.consul.tls.cert-file=x"},
		{keys.PartGateway, "spring.cloud.gateway.server.webflux.httpclient.proxy.host=x", ""},
		{keys.PartGateway, "spring.cloud.gateway.redis-route-definition-repository.enabled=true", ""},
		{keys.PartGateway, "zuul.ratelimit.enabled=true", "virga.gateway.rate-limit.total=5"},
		{keys.PartRegistry, "eureka.server.rate-limiter-enabled=true", "eureka.server.rate-limiter-enabled=false"},
		{keys.PartConfig, "spring.cloud.config.server.monitor.github.enabled=false", "spring.cloud.config.server.monitor.github.enabled=true"},
		{keys.PartService, "spring.servlet.multipart.max-file-size=5MB", "spring.servlet.multipart.max-request-size=5MB"},
		{keys.PartService, "spring.servlet.multipart.max-file-size=5MB spring.servlet.multipart.max-request-size=6MB", "spring.servlet.multipart.max-file-size=-1"},
	} {
		key, _, _ := strings.Cut(c.refused, "=")
		if err := unenforced(t, c.part, c.refused); !errors.Is(err, keys.ErrUnenforced) || !strings.HasPrefix(err.Error(), "a.properties:1: "+key+": ") {
			t.Errorf("%s with %s: %v", c.part, c.refused, err)
		}
		if err := unenforced(t, c.part, c.refused+" "+c.mending); c.mending != "" && err != nil {
			t.Errorf("%s with %s: %v", c.part, c.mending, err)
		}
	}
}

func TestKeysThatProtectNothingAreNotRefused(t *testing.T) {
	err := unenforced(t, keys.PartService, "security.oauth2.client.client-id=x security.oauth2.resource.filter-order=3 "+
		"spring.security.oauth2.client.provider.a.token-uri=x spring.security.user.password=x spring.ssl.bundle.pem.db.options.ciphers=x "+
		"spring.cloud.gateway.routes[0].uri=x eureka.client.tls.trust-store=x management.security.enabled=false security.token=x")
	if err = errors.Join(err, unenforced(t, keys.PartGateway, "", "SPRING_CLOUD_GATEWAY_SERVICE_HOST=x")); err != nil {
		t.Error(err)
	}
}

func TestVariablesAreRefusedToo(t *testing.T) {
	for _, name := range []string{
		"SECURITY_OAUTH2_RESOURCE_USER_INFO_URI", "SPRING_SECURITY_OAUTH2_RESOURCESERVER_JWT_JWKSETURI", "SPRING_CLOUD_GATEWAY_HTTPCLIENT_PROXY_HOST",
		"SPRING_SECURITY_OAUTH2_CLIENT_REGISTRATION_SHOP_CLIENT_ID",
	} {
		if err := unenforced(t, keys.PartGateway, "", name+"=s3cret"); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
