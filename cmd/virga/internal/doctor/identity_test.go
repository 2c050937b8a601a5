package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestIdentityKeysAreKnown(t *testing.T) {
	inFolder(t, map[string]string{"application.yml": `
spring.security.oauth2:
  resourceserver:
    opaquetoken: {introspection-uri: "http://127.0.0.1:1", clientId: a, client-secret: b}
    jwt: {authorities-claim-expressions: ["[realm_access][roles]"], authority-prefix: ROLE_}
  client:
    registration:
      own: {authorization-grant-type: client_credentials, client-id: a, scope: [read]}
      spare: {authorization-grant-type: client_credentials}
    provider.own.token-uri: http://127.0.0.1:1
virga.client.services:
  ledger.oauth2.registration: own
  stock.oauth2.registration: nobody
management.tracing.baggage: {remote-fields: [X-Tenant], correlation.fields: X-Tenant}
`})
	report, out := run(t, ".")
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprint(f.Level, " ", f.Key))
	}
	slices.Sort(got)
	want := []string{
		"error virga.client.services.stock.oauth2.registration",
		"note spring.security.oauth2.client.registration.spare.authorization-grant-type", // which no service uses
		"note spring.security.oauth2.resourceserver.opaquetoken.introspection-uri",       // which needs a module
		"note virga.client.services.ledger.oauth2.registration",                          // likewise
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q:\n%s", got, out)
	}
}

func TestAnIssuerThatIsYetToComeNeedsTheModuleToo(t *testing.T) {
	inFolder(t, map[string]string{"application.yml": "spring.security.oauth2.resourceserver.jwt.issuer-uri: http://${app.auth-server}"})
	if _, out := run(t, "."); !strings.Contains(out, "resourceserver.Module()") {
		t.Error(out)
	}
}
