package gateway_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/bcrypt"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

const secret = "a secret of at least thirty-two bytes"

type claims = jwt.MapClaims

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// bearer returns the header for a token of ann's. A nil claim is left out.
func bearer(method jwt.SigningMethod, key any, kid string, more claims) string {
	c := claims{"sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(c, more)
	maps.DeleteFunc(c, func(_ string, v any) bool { return v == nil })
	token := jwt.NewWithClaims(method, c)
	if kid != "" {
		token.Header["kid"] = kid
	}
	return "Authorization: Bearer " + must(token.SignedString(key))
}

func signed(more claims) string { return bearer(jwt.SigningMethodHS256, []byte(secret), "", more) }

func basic(name, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

func withJWT(j gateway.JWT, rules ...gateway.Rule) settings {
	return settings{Auth: gateway.Auth{JWT: j, Rules: rules}}
}

func TestTokenChecks(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop").start(withJWT(gateway.JWT{Secret: secret, Issuer: "us", Audiences: []string{"shop", "admin"}}))
	with := func(name string, value any) claims {
		c := claims{"iss": "us", "aud": "shop"}
		c[name] = value
		return c
	}
	good := signed(with("sub", "ann"))
	equal(t, "good token", r.get("/shop/a", good).where(), "shop /a")
	for name, header := range map[string]string{
		"none":           "X-Nothing: 1",
		"garbage":        "Authorization: Bearer a.b.c",
		"expired":        signed(with("exp", time.Now().Add(-time.Minute).Unix())),
		"no expiry":      signed(with("exp", nil)),
		"not yet valid":  signed(with("nbf", time.Now().Add(time.Hour).Unix())),
		"other issuer":   signed(with("iss", "them")),
		"no issuer":      signed(with("iss", nil)),
		"other audience": signed(with("aud", "billing")),
		"padded subject": signed(with("sub", "admin ")),
		"two lines":      signed(with("sub", "ann\r\nX-Admin: 1")),
		"other key":      bearer(jwt.SigningMethodHS256, []byte(secret+"!"), "", with("sub", "ann")),
		"unsigned":       bearer(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", with("sub", "ann")),
		"two headers":    good + "\r\nAuthorization: Bearer other",
	} {
		a := r.get("/shop/a", header)
		equal(t, name, a.where(), "401")
		wantHeaders(t, a.Header, headers{"WWW-Authenticate": "Bearer"})
	}
	r.update(withJWT(gateway.JWT{Secret: secret + " changed"}))
	equal(t, "after the key has changed", r.get("/shop/a", good).where(), "401")
}

func TestPublicKeys(t *testing.T) {
	t.Parallel()
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	ecKey := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	r := newRig(t).echoes("shop").start(settings{})
	for _, c := range []struct {
		method          jwt.SigningMethod
		private, public any
	}{
		{jwt.SigningMethodRS256, rsaKey, rsaKey.Public()},
		{jwt.SigningMethodES256, ecKey, ecKey.Public()},
		{jwt.SigningMethodEdDSA, edKey, edKey.Public()},
	} {
		text := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(c.public))})
		r.update(withJWT(gateway.JWT{PublicKey: string(text), Algorithms: []string{c.method.Alg()}}))
		equal(t, c.method.Alg(), r.get("/shop/a", bearer(c.method, c.private, "", nil)).where(), "shop /a")
		equal(t, "unlisted algorithm", r.get("/shop/a", bearer(jwt.SigningMethodPS256, rsaKey, "", nil)).where(), "401")
		r.update(withJWT(gateway.JWT{PublicKey: string(text)}))
		equal(t, "public key as a secret", r.get("/shop/a", bearer(jwt.SigningMethodHS256, text, "", nil)).where(), "401")
	}
}

func TestIssuersKeysAreDiscoveredAndFollowed(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	keyOf := func(id string) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", id)) }
	var published atomic.Value
	var fetches atomic.Int64
	published.Store("")
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch id := published.Load().(string); {
		case id == "":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`, r.Host)
		default:
			fetches.Add(1)
			fmt.Fprintf(w, `{"keys":[{"kty":"future"},{"kty":"oct","kid":"shared","k":%q},{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`,
				base64.RawURLEncoding.EncodeToString([]byte(secret)), id, base64.RawURLEncoding.EncodeToString(keyOf(id).Public().(ed25519.PublicKey)))
		}
	}))
	t.Cleanup(issuer.Close)
	s := withJWT(gateway.JWT{Issuer: issuer.URL})
	r := newRig(t).echoes("shop").start(s)
	try := func(id string) string {
		return r.get("/shop/a", bearer(jwt.SigningMethodEdDSA, keyOf(id), id, claims{"iss": issuer.URL, "jti": rand.Text()})).where()
	}
	equal(t, "issuer down from the start", try("first"), "503")
	for _, id := range []string{"first", "second"} {
		published.Store(id)
		testkit.Eventually(t, "the "+id+" key", func() bool { return try(id) == "shop /a" })
	}
	equal(t, "withdrawn key", try("first"), "401")
	equal(t, "published secret", r.get("/shop/a", bearer(jwt.SigningMethodHS256, []byte(secret), "shared", claims{"iss": issuer.URL})).where(), "401")

	start, before := time.Now(), fetches.Load()
	for i := range 30 {
		equal(t, "unknown key", try(fmt.Sprint(i)), "401")
	}
	if n := fetches.Load() - before; n > 1+int64(time.Since(start)/time.Second) {
		t.Errorf("unknown keys caused %d fetches", n)
	}
	published.Store("")
	r.update(s)
	equal(t, "issuer down over a change of settings", try("second"), "shop /a")
}

func TestBasicAuthentication(t *testing.T) {
	t.Parallel()
	hash := string(must(bcrypt.GenerateFromPassword([]byte("bob's"), bcrypt.MinCost)))
	r := newRig(t).echoes("shop").start(settings{Auth: gateway.Auth{Users: []gateway.User{
		{Name: "ann", Password: "{noop}a:nn", Scopes: []string{"read", "write"}},
		{Name: "bob", Password: "{bcrypt}" + hash},
	}}})
	wantHeaders(t, r.get("/shop/a", basic("ann", "a:nn")).seen.Header, headers{gateway.SubjectHeader: "ann", gateway.ScopesHeader: "read write", "Authorization": ""})
	for range 2 {
		wantHeaders(t, r.get("/shop/a", basic("bob", "bob's")).seen.Header, headers{gateway.SubjectHeader: "bob"})
		for _, wrong := range []string{basic("bob", ""), basic("bob", hash), basic("ann", "bob's"), basic("eve", "bob's"), signed(nil)} {
			a := r.get("/shop/a", wrong)
			equal(t, wrong, a.where(), "401")
			equal(t, "challenge", strings.HasPrefix(a.Header.Get("WWW-Authenticate"), "Basic "), true)
		}
	}
}

func TestIdentityCannotBeForged(t *testing.T) {
	t.Parallel()
	forged := []string{
		"X-Verified-Subject: eve", "x-verified-scopes: eve", "X_Verified_Subject: eve", "X.Verified-Subject: eve",
		"Connection: X-Verified-Subject, X-Tenant", "Transfer-Encoding: chunked", "Trailer: X-Verified-Subject, X-Sum",
	}
	const body = "1\r\na\r\n0\r\nX-Verified-Subject: eve\r\nX-Verified-Scopes: eve\r\nX-Sum: 1\r\n\r\n"
	r := newRig(t).echoes("shop").start(settings{TrustedProxies: loopback})
	check := func(path string, want headers, more ...string) {
		t.Helper()
		a := r.send(http.MethodPost, path, body, append(more, forged...)...)
		wantHeaders(t, a.seen.Header, want)
		wantHeaders(t, a.seen.Trailer, headers{"X-Sum": "1"})
		if strings.Contains(a.body, `"eve"`) {
			t.Errorf("the backend got %s", a.body)
		}
	}
	check("/shop/a", headers{gateway.SubjectHeader: ""})
	r.update(withJWT(
		gateway.JWT{Secret: secret, ClaimHeaders: map[string]string{"tenant": "x-tenant", "email": "X-Email"}},
		gateway.Rule{Path: "/shop/open", Public: true},
	))
	check("/shop/open", headers{gateway.SubjectHeader: ""}, "X_Tenant: eve", "X-Email: eve")
	check("/shop/a", headers{gateway.SubjectHeader: "ann", gateway.ScopesHeader: "read ROLE_USER", "X-Tenant": "9007199254740993", "X-Email": ""},
		"X-Tenant: eve", "X-Email: eve", signed(claims{"tenant": 9007199254740993, "scope": "read", "authorities": []string{"ROLE_USER", "not admin"}}))
}

func TestRules(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop", "orders").start(withJWT(gateway.JWT{Secret: secret},
		gateway.Rule{Path: "/shop/admin/users", Scopes: []string{"admin", "root"}},
		gateway.Rule{Path: "/shop/**", Methods: []string{"get"}, Public: true},
	))
	user, admin := signed(claims{"scope": "read"}), signed(claims{"scp": []string{"root"}})
	for _, target := range append([]string{"/shop/ADMIN/Users"}, disguises...) {
		equal(t, target, r.get(target).StatusCode, http.StatusUnauthorized)
		equal(t, target, r.get(target, user).StatusCode, http.StatusForbidden)
		equal(t, target, r.get(target, admin).StatusCode, http.StatusOK)
	}
	r.expect(map[string]string{"/shop/A%2Fb": "shop /A%2Fb", "/orders/1": "401"})
	equal(t, "HEAD", r.send(http.MethodHead, "/shop/a", "").StatusCode, http.StatusOK)
	equal(t, "POST", r.send(http.MethodPost, "/shop/a", "x").where(), "401")
	equal(t, "overridden method", r.get("/shop/a", "X-HTTP-Method-Override: DELETE").where(), "401")
	equal(t, "credentials for the backend", r.get("/shop/a", basic("browser", "")).where(), "shop /a")
	wantHeaders(t, r.get("/shop/a", user).seen.Header, headers{gateway.SubjectHeader: "ann"})
}

func TestARuleMayTakeTheRestOfAPathAsAVariable(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop").start(withJWT(gateway.JWT{Secret: secret}, gateway.Rule{Path: "/shop/admin/{*rest}", Scopes: []string{"admin"}}))
	for target, want := range map[string]int{"/shop/admin": 403, "/shop/admin/users/1": 403, "/shop/a": 200} {
		equal(t, target, r.get(target, signed(claims{"scope": "read"})).StatusCode, want)
	}
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	s := withJWT(gateway.JWT{Secret: secret}, gateway.Rule{Path: "/**", Public: true})
	s.TrustedProxies = loopback
	s.RateLimit = gateway.RateLimit{PerClient: 2, Period: 24 * time.Hour}
	s.Routes = routes{
		{ID: "free", Service: "shop", RateLimit: &gateway.RateLimit{}},
		{ID: "scarce", Service: "shop", RateLimit: &gateway.RateLimit{PerClient: 1, Total: 2, Period: 24 * time.Hour}},
	}
	r := newRig(t).echoes("shop", "orders").start(s)
	run := func(path, want string, header ...string) {
		t.Helper()
		var got []string
		for range strings.FieldsSeq(want) {
			got = append(got, fmt.Sprint(r.get(path, header...).StatusCode))
		}
		equal(t, fmt.Sprint(path, header), strings.Join(got, " "), want)
	}
	const from = "X-Forwarded-For: "
	run("/shop/a", "200 200 429")
	run("/orders/a", "200 200 429")
	run("/free/a", "200 200 200")
	run("/shop/a", "200 200 429", from+"2001:db8::1")
	run("/shop/a", "429", from+"192.0.2.7, 2001:db8::2")
	run("/shop/a", "200 200 429", signed(nil))
	run("/shop/a", "429", signed(nil), from+"192.0.2.1")
	run("/scarce/a", "200 429 429", from+"192.0.2.1")
	run("/scarce/a", "200", from+"192.0.2.2")
	run("/scarce/a", "429", from+"192.0.2.3")

	s.Auth.Rules = nil
	r.update(s)
	run("/shop/a", "429", signed(nil))
	run("/shop/a", "401 401 429", from+"192.0.2.9", "Authorization: Bearer guess")
	if a := r.get("/shop/a", signed(nil)); a.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}

func TestAccessLogHoldsNoSecret(t *testing.T) {
	t.Parallel()
	s := settings{AccessLog: true, Auth: gateway.Auth{JWT: gateway.JWT{Secret: secret}, Users: []gateway.User{{Name: "bob", Password: "right"}}}}
	opts, done := results()
	r := newRig(t).echoes("shop")
	r.register(registry.Instance{ID: "1", Service: "dead", Host: "127.0.0.1", Port: testkit.FreePort(t)})
	r.start(s, opts)
	token := signed(nil)
	for _, c := range [][2]string{
		{"shop", token}, {"dead", token}, {"nowhere", token}, {"shop", basic("hunter2", "hunter2")},
		{"shop", "Authorization: Bearer hunter2.hunter2.hunter2"}, {"shop", "Authorization: hunter2"},
	} {
		r.get("/"+c[0]+"/a;jsessionid=hunter2?access_token=hunter2", c[1], "Cookie: id=hunter2")
		receive(t, "the request to end", done)
	}
	testkit.Eventually(t, "six lines", func() bool { return strings.Count(r.log.String(), "\n") == 6 })
	log := r.log.String()
	for _, want := range []string{"client=127.0.0.1 method=GET path=/shop/a status=200", "route=shop backend=127.0.0.1:", "subject=ann", "status=502", "status=401"} {
		if !strings.Contains(log, want) {
			t.Errorf("no %q in\n%s", want, log)
		}
	}
	if strings.Contains(log, "hunter2") || strings.Contains(log, token[len(token)-20:]) {
		t.Errorf("a secret is in\n%s", log)
	}
}
