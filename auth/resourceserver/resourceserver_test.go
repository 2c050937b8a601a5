package resourceserver_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

const (
	jwtKeys    = "spring.security.oauth2.resourceserver.jwt."
	opaqueKeys = "spring.security.oauth2.resourceserver.opaquetoken."

	missing = "401 Bearer"
	invalid = `401 Bearer error="invalid_token"`
	denied  = `403 Bearer error="insufficient_scope"`
)

type claims = mockissuer.Claims

func ledger() service.App {
	return service.App{
		Name: "ledger", Modules: []service.Module{resourceserver.Module()},
		Build: func(*service.Service) (http.Handler, error) {
			me := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if caller := auth.Caller(r.Context()); caller != nil {
					fmt.Fprint(w, caller.Subject, caller.Scopes, caller.Roles)
				} else {
					fmt.Fprint(w, "nobody")
				}
			})
			mux := http.NewServeMux()
			mux.Handle("GET /me", me)
			mux.Handle("GET /open/", auth.Public(me))
			mux.Handle("GET /admin", auth.Require(me, auth.AnyRole("ADMIN")))
			return mux, nil
		},
	}
}

// expect sends a request such as "GET /me". want is the body of a 200, or else the
// status and any challenge.
func expect(t *testing.T, instance *servicetest.Instance, request, token, want string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, instance.URL()+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	got := strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("WWW-Authenticate")))
	if resp.StatusCode == http.StatusOK {
		got = strings.TrimSpace(string(body))
	}
	if got != want {
		t.Errorf("%s: got %s, want %s", request, got, want)
	}
	if len(token) > 20 && strings.Contains(instance.Log(), token) {
		t.Error("the log has a token")
	}
}

func TestRoutesAreClosedUnlessPublic(t *testing.T) {
	t.Parallel()
	ours, other := mockissuer.New(t), mockissuer.New(t)
	instance := servicetest.New(t).Start(ledger(), jwtKeys+"issuer-uri="+ours.URL, jwtKeys+"audiences[0]=ledger", "logging.level.root=debug")
	valid := ours.JWT(claims{"aud": "ledger", "scope": "read ROLE_ADMIN"})

	for request, want := range map[string][2]string{
		"GET /me": {missing, "ann[read ROLE_ADMIN] []"}, "GET /open": {"nobody", "ann[read ROLE_ADMIN] []"}, "GET /admin": {missing, denied},
		"GET /open/../me": {missing, "ann[read ROLE_ADMIN] []"}, "GET /unknown": {missing, "404"}, "POST /open/": {missing, "405"},
		"OPTIONS /me": {missing, ""}, "GET /actuator/health/liveness": {`{"status":"UP"}`, `{"status":"UP"}`},
	} {
		expect(t, instance, request, "", want[0])
		expect(t, instance, request, valid, want[1])
	}
	for _, token := range []string{
		"text", ours.JWT(claims{"aud": "shop"}), ours.JWT(claims{"aud": "ledger", "exp": time.Now().Add(-time.Hour).Unix()}),
		other.JWT(claims{"aud": "ledger"}), other.JWT(claims{"aud": "ledger", "iss": ours.URL}),
	} {
		expect(t, instance, "GET /me", token, invalid)
		expect(t, instance, "GET /open/", token, invalid)
	}
}

func TestMiddlewareOpensNoRoute(t *testing.T) {
	t.Parallel()
	using := func(serve func(w http.ResponseWriter, r *http.Request, next http.Handler)) service.Module {
		return service.Module{Name: "middleware", Start: func(svc *service.Service) error {
			svc.Use(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, next) })
			})
			return nil
		}}
	}
	cors := using(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodOptions {
			fmt.Fprint(w, "preflight")
			return
		}
		next.ServeHTTP(w, r)
	})
	later := using(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case "/cached":
			fmt.Fprint(w, "cached")
		case "/open/me":
			http.StripPrefix("/open", next).ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
	app, issuer := ledger(), mockissuer.New(t)
	app.Modules = []service.Module{cors, resourceserver.Module(), later}
	instance := servicetest.New(t).Start(app, jwtKeys+"issuer-uri="+issuer.URL)
	expect(t, instance, "OPTIONS /me", "", "preflight")
	expect(t, instance, "GET /cached", "", missing)
	expect(t, instance, "GET /open/me", "", missing)
	expect(t, instance, "GET /open/you", "", "nobody")
	expect(t, instance, "GET /open/me", issuer.JWT(nil), "ann[] []")
}

func TestRolesComeFromTheClaimThatTheKeysName(t *testing.T) {
	t.Parallel()
	fleet, issuer := servicetest.New(t), mockissuer.New(t)
	token := issuer.JWT(claims{
		"scope": "read", "name": "Ann", "auth": "ROLE_USER;ROLE_ADMIN",
		"realm_access": claims{"roles": []string{"ADMIN"}}, "resource_access": claims{"my-shop": claims{"roles": []string{"CLERK"}}},
	})
	for keys, want := range map[string]string{
		"authorities-claim-name=realm_access.roles":                                                                       denied,
		"authorities-claim-name=realm_access.roles authority-prefix=ROLE_ principal-claim-name=name":                      "Ann[read] [ADMIN]",
		"authorities-claim-name=auth authority-prefix= authorities-claim-delimiter=[;,]":                                  "ann[] [USER ADMIN]",
		"authorities-claim-expressions=[realm_access][roles],['resource_access']['my-shop'].roles authority-prefix=ROLE_": "ann[read] [ADMIN CLERK]",
	} {
		all := []string{jwtKeys + "jwk-set-uri=" + issuer.KeysURL}
		for key := range strings.FieldsSeq(keys) {
			all = append(all, jwtKeys+key)
		}
		expect(t, fleet.Start(ledger(), all...), "GET /admin", token, want)
	}
}

func TestOpaqueTokens(t *testing.T) {
	t.Parallel()
	issuer := mockissuer.New(t)
	instance := servicetest.New(t).Start(ledger(), opaqueKeys+"introspection-uri="+issuer.IntrospectionURL,
		opaqueKeys+"client-id="+mockissuer.ClientID, opaqueKeys+"client-secret="+mockissuer.ClientSecret,
		jwtKeys+"authorities-claim-name=roles", jwtKeys+"authority-prefix=ROLE_")
	token := issuer.Opaque(claims{"scope": "read", "roles": "ADMIN"})
	expect(t, instance, "GET /admin", token, "ann[read] [ADMIN]")
	expect(t, instance, "GET /me", "unknown", invalid)

	issuer.Down.Store(true)
	expect(t, instance, "GET /admin", token, "ann[read] [ADMIN]")
	expect(t, instance, "GET /me", issuer.Opaque(nil), "503")
	expect(t, instance, "GET /open/", "", "nobody")
}

func TestKeysApplyAtOnceAndOutliveTheIssuer(t *testing.T) {
	t.Parallel()
	fleet, first, down := servicetest.New(t), mockissuer.New(t), mockissuer.New(t)
	instance := fleet.Start(ledger())
	configure := func(keys ...string) {
		t.Helper()
		if err := fleet.Configure("ledger", keys...); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, instance, "GET /me", "", "nobody")
	expect(t, instance, "GET /admin", first.JWT(claims{"authorities": "ROLE_ADMIN"}), missing)

	configure(jwtKeys + "issuer-uri=" + first.URL)
	expect(t, instance, "GET /me", "", missing)
	expect(t, instance, "GET /me", first.JWT(nil), "ann[] []")

	first.Down.Store(true)
	configure(jwtKeys + "audiences=ledger")
	expect(t, instance, "GET /me", first.JWT(nil), invalid)
	expect(t, instance, "GET /me", first.JWT(claims{"aud": "ledger"}), "ann[] []")

	if err := fleet.Configure("ledger", jwtKeys+"issuer-uri="); err == nil {
		t.Error("an empty issuer was accepted")
	}
	expect(t, instance, "GET /me", "", missing)

	down.Down.Store(true)
	configure(jwtKeys + "issuer-uri=" + down.URL)
	expect(t, instance, "GET /me", down.JWT(claims{"aud": "ledger"}), "503")
}

func TestKeysThatCannotBeEnforcedStopTheStart(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		"jwt.issuer-uri=":                  "issuer-uri: the value is empty",
		"jwt.issuer-uri=login":             "issuer-uri: want a URL",
		"jwt.audiences=ledger":             "audiences: tokens are described, but there is no key",
		"jwt.authorities-claim-name=roles": "authorities-claim-name: tokens are described",
		"jwt.issuer-url=URL":               "does not enforce",
		"jwt.issuer-uri=URL jwt.authorities-claim-expressions=[roles].![toUpperCase()]":         "can only select a claim",
		"jwt.issuer-uri=URL jwt.authorities-claim-expressions=[a] jwt.authorities-claim-name=b": "give either",
		"jwt.issuer-uri=URL jwt.authorities-claim-delimiter=(":                                  "authorities-claim-delimiter: ",
		"opaquetoken.introspection-uri=":                                                        "introspection-uri: the value is empty",
		"opaquetoken.introspection-uri=URL":                                                     "needs a client id",
		"opaquetoken.client-id=a":                                                               "client-id: there are credentials",
		"opaquetoken.introspection-uri=URL opaquetoken.client-id=a jwt.issuer-uri=URL":          "either as JWTs or by introspection",
	} {
		args := []string{"--server.port=0"}
		for key := range strings.FieldsSeq(keys) {
			args = append(args, "--spring.security.oauth2.resourceserver."+strings.Replace(key, "URL", "http://127.0.0.1:1", 1))
		}
		err := ledger().Run(t.Context(), service.WithLogOutput(t.Output()), service.WithArgs(args...))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", keys, err, want)
		}
	}
}
