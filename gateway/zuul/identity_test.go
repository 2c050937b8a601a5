package zuul_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

// callLedger answers with what the ledger says to a call.
func callLedger(svc *service.Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		svc.Logger().InfoContext(r.Context(), "calling")
		req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://ledger/", nil)
		_, body := testkit.Answer(svc.Client().RoundTrip(req))
		fmt.Fprint(w, body)
	})
}

func TestIdentityAndBaggageFollowARequestThroughEveryHop(t *testing.T) {
	t.Parallel()
	const resourceServer = "spring.security.oauth2.resourceserver."
	issuer := mockissuer.New(t)
	for name, c := range map[string]struct {
		token func(mockissuer.Claims) string
		keys  []string
	}{
		"JWT": {issuer.JWT, []string{resourceServer + "jwt.issuer-uri=" + issuer.URL}},
		"opaque": {issuer.Opaque, []string{
			resourceServer + "opaquetoken.introspection-uri=" + issuer.IntrospectionURL,
			resourceServer + "opaquetoken.client-id=" + mockissuer.ClientID, resourceServer + "opaquetoken.client-secret=" + mockissuer.ClientSecret,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := servicetest.New(t)
			start := func(app service.App, keys ...string) *servicetest.Instance {
				app.Modules = append(app.Modules, oauth2client.Module())
				return fleet.Start(app, slices.Concat(c.keys, keys, []string{
					resourceServer + "jwt.authorities-claim-name=realm_access.roles", resourceServer + "jwt.authority-prefix=ROLE_",
					"management.tracing.baggage.remote-fields=X-Request-Id,X-Tenant", "management.tracing.baggage.correlation.fields=X-Request-Id,X-Tenant",
					"virga.client.services.ledger.oauth2.relay=true",
				})...)
			}
			verifying := []service.Module{resourceserver.Module()}
			start(service.App{Name: "ledger", Modules: verifying, Build: func(*service.Service) (http.Handler, error) {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					fmt.Fprint(w, auth.Caller(r.Context()).Roles, r.Header["X-Request-Id"], r.Header["X-Tenant"])
				}), nil
			}})
			orders := start(service.App{Name: "orders", Modules: verifying, Build: func(svc *service.Service) (http.Handler, error) {
				return callLedger(svc), nil
			}})
			echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header[gateway.RolesHeader]) }))
			defer echo.Close()
			edge := start(zuul.App(func(svc *service.Service, opts *gateway.Options) error {
				opts.Local = callLedger(svc)
				return nil
			}), "zuul.sensitive-headers=Cookie", "zuul.routes.orders=/orders/**",
				"zuul.routes.local.url=forward:/local", "zuul.routes.echo.url="+echo.URL,
				"virga.gateway.auth.jwt.claim-headers.org.id=X-Tenant",
				"virga.gateway.auth.rules[0].path=/**", "virga.gateway.auth.rules[0].roles=ADMIN", "virga.gateway.auth.rules[0].scopes=read")

			get := func(path string, claims mockissuer.Claims) string {
				req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, edge.URL()+path, nil)
				req.Header = http.Header{
					"Authorization": {"Bearer " + c.token(claims)}, "X-Request-Id": {"r1"}, "X-Tenant": {"mine"}, "Baggage": {"X-Tenant=mine"},
				}
				status, body := testkit.Answer(http.DefaultClient.Do(req))
				if status != http.StatusOK {
					return fmt.Sprint(status)
				}
				return body
			}
			admin := mockissuer.Claims{"roles": []string{"ADMIN"}}
			for _, path := range []string{"/orders/a", "/local/a"} {
				for want, claims := range map[string]mockissuer.Claims{
					"[ADMIN] [r1] [acme]": {"scope": "read", "realm_access": admin, "org": mockissuer.Claims{"id": "acme"}},
					"[ADMIN] [r1] []":     {"scope": "read", "realm_access": admin},
					"403":                 {"scope": "read ADMIN ROLE_ADMIN"},
				} {
					if got := get(path, claims); got != want {
						t.Errorf("%s: got %s, want %s", path, got, want)
					}
				}
			}
			if got := get("/echo/a", mockissuer.Claims{"scope": "read", "realm_access": admin}) + get("/echo/a", mockissuer.Claims{"realm_access": admin}); got != "[ADMIN]403" {
				t.Errorf("with and without the scope: %s", got)
			}
			for _, instance := range []*servicetest.Instance{orders, edge} {
				if log := instance.Log(); !strings.Contains(log, "X-Request-Id=r1") || strings.Contains(log, "does not act") || strings.Contains(log, "mine") {
					t.Error(log)
				}
			}
		})
	}
}
