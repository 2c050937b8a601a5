package resourceserver_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

const jwtKeys = "spring.security.oauth2.resourceserver.jwt."

func ledger() service.App {
	return service.App{
		Name: "ledger", Modules: []service.Module{resourceserver.Module()},
		Build: func(*service.Service) (http.Handler, error) {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if caller := auth.Caller(r.Context()); caller != nil {
					fmt.Fprint(w, caller.Subject, caller.Scopes)
				} else {
					fmt.Fprint(w, "nobody")
				}
			}), nil
		},
	}
}

// An issuer is an OpenID provider with one key.
type issuer struct {
	*httptest.Server
	key ed25519.PrivateKey
}

func newIssuer(t *testing.T) issuer {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"http://%[1]s","jwks_uri":"http://%[1]s/keys","keys":[{"kty":"OKP","crv":"Ed25519","kid":"1","x":%q}]}`,
			r.Host, base64.RawURLEncoding.EncodeToString(public))
	}))
	t.Cleanup(server.Close)
	return issuer{server, private}
}

func (i issuer) token(t *testing.T, audience string, life time.Duration) string {
	t.Helper()
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": i.URL, "aud": audience, "sub": "ann", "scope": "read", "exp": time.Now().Add(life).Unix(),
	})
	token.Header["kid"] = "1"
	text, err := token.SignedString(i.key)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func expect(t *testing.T, url, token string, status int, text string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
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
	challenged := resp.Header.Get("WWW-Authenticate") == "Bearer"
	if resp.StatusCode != status || !strings.Contains(string(body), text) || challenged != (status == http.StatusUnauthorized) {
		t.Errorf("got %d %s %v, want %d %s", resp.StatusCode, body, resp.Header, status, text)
	}
}

func TestOnlyValidTokensReachTheHandler(t *testing.T) {
	ours, other := newIssuer(t), newIssuer(t)
	forger := issuer{ours.Server, other.key}
	instance := servicetest.New(t).Start(ledger(), jwtKeys+"issuer-uri="+ours.URL, jwtKeys+"audiences[0]=ledger")

	expect(t, instance.URL()+"/me", ours.token(t, "ledger", time.Hour), 200, "ann[read]")
	expect(t, instance.URL()+"/actuator/health", "", 200, "UP")
	for _, token := range []string{
		"", "text", ours.token(t, "shop", time.Hour), ours.token(t, "ledger", -time.Hour),
		other.token(t, "ledger", time.Hour), forger.token(t, "ledger", time.Hour),
	} {
		expect(t, instance.URL()+"/me", token, 401, "unauthorized")
		if len(token) > 20 && strings.Contains(instance.Log(), token) {
			t.Error("the log has a token")
		}
	}
}

func TestKeysApplyAtOnceAndOutliveTheIssuer(t *testing.T) {
	fleet, first, down := servicetest.New(t), newIssuer(t), newIssuer(t)
	url := fleet.Start(ledger()).URL()
	configure := func(keys ...string) {
		t.Helper()
		if err := fleet.Configure("ledger", keys...); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, url, "", 200, "nobody")

	configure(jwtKeys + "issuer-uri=" + first.URL)
	expect(t, url, "", 401, "")
	expect(t, url, first.token(t, "shop", time.Hour), 200, "ann")

	first.Close()
	configure(jwtKeys + "audiences=ledger")
	expect(t, url, first.token(t, "shop", time.Hour), 401, "")
	expect(t, url, first.token(t, "ledger", time.Hour), 200, "ann")

	if err := fleet.Configure("ledger", jwtKeys+"issuer-uri="); err == nil {
		t.Error("an empty issuer was accepted")
	}
	expect(t, url, "", 401, "")

	down.Close()
	configure(jwtKeys + "issuer-uri=" + down.URL)
	expect(t, url, down.token(t, "ledger", time.Hour), 503, "auth_unavailable")
}

func TestKeysThatCannotBeEnforcedStopTheStart(t *testing.T) {
	for flag, want := range map[string]string{
		jwtKeys + "issuer-uri=":      "issuer-uri: the value is empty",
		jwtKeys + "issuer-uri=login": "issuer-uri: ",
		jwtKeys + "audiences=ledger": "audiences: tokens are described, but there is no key",
		"spring.security.oauth2.resourceserver.opaquetoken.introspection-uri=http://127.0.0.1:1": "does not enforce",
	} {
		err := ledger().Run(t.Context(), service.WithLogOutput(t.Output()), service.WithArgs("--server.port=0", "--"+flag))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", flag, err, want)
		}
	}
}
