package gateway_test

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/httpapi"
)

type headers = map[string]string

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

func TestOnlyTheGatewaysOwnHeadersAreAdded(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("orders").start(settings{Prefix: "/api"})
	got := r.get("/api/orders/7", "X-Twice: a", "X-Twice: b", "Connection: keep-alive, X-Hop", "X-Hop: 1", "Keep-Alive: 5", "Proxy: x").seen
	want := headers{
		"X-Twice": "a|b", "X-Forwarded-For": "127.0.0.1", "X-Forwarded-Host": "shop.example", "X-Forwarded-Proto": "http",
		"X-Forwarded-Port": "80", "X-Forwarded-Prefix": "/api/orders",
	}
	wantHeaders(t, got.Header, want)
	got.Header.Del(httpapi.TimeoutHeader)
	if len(got.Header) != len(want) || got.Host == "shop.example" {
		t.Errorf("got host %s and %v", got.Host, got.Header)
	}

	r.update(settings{NoProxyHeaders: true, PreserveHost: true})
	got = r.get("/orders/7", "X-Forwarded-For: 192.0.2.1").seen
	wantHeaders(t, got.Header, headers{"X-Forwarded-For": "", "X-Forwarded-Host": ""})
	equal(t, "host", got.Host, "shop.example")
}

func TestPrefixIncludesWhereTheGatewayIsMounted(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("orders")
	r.build(settings{Routes: routes{{ID: "orders", Path: "/t/{tenant}/**"}}})
	r.server.Config.Handler = http.StripPrefix("/edge", r.Gateway)
	r.server.Start()
	got := r.get("/edge/t/acme/a%2Fb?x").seen
	equal(t, "path", got.URI, "/a%2Fb?x")
	wantHeaders(t, got.Header, headers{"X-Forwarded-Prefix": "/edge/t/acme"})
}

func TestForwardingHeadersAreBelievedOnlyFromTrustedProxies(t *testing.T) {
	t.Parallel()
	claims := []string{
		"X-Forwarded-For: 203.0.113.9, 192.0.2.1", "X-Forwarded-For: 127.0.0.5", "X-Forwarded-Host: www.example", "X-Forwarded-Proto: https",
		"X-Forwarded-Prefix: /outer/", "X_Forwarded_For: 203.0.113.9", "Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1",
		"X-Original-URL: /admin", "Connection: X-Forwarded-For",
	}
	r := newRig(t).echoes("orders").start(settings{}, gateway.Options{Filters: gateway.Filters{
		AfterRouting: []gateway.Filter{func(x *gateway.Exchange) error {
			x.Outbound.Header.Set("X-Client", x.Client.String())
			return nil
		}},
	}})
	wantHeaders(t, r.get("/orders/7", claims...).seen.Header, headers{
		"X-Forwarded-For": "127.0.0.1", "X-Forwarded-Host": "shop.example", "X-Forwarded-Proto": "http", "X-Forwarded-Prefix": "/orders",
		"X_Forwarded_For": "", "Forwarded": "", "X-Real-IP": "", "X-Original-URL": "", "X-Client": "127.0.0.1",
	})
	r.update(settings{TrustedProxies: loopback})
	wantHeaders(t, r.get("/orders/7", claims...).seen.Header, headers{
		"X-Forwarded-For": "203.0.113.9, 192.0.2.1, 127.0.0.5, 127.0.0.1", "X-Forwarded-Host": "www.example,shop.example",
		"X-Forwarded-Proto": "https,http", "X-Forwarded-Port": "443,80", "X-Forwarded-Prefix": "/outer/orders",
		"X_Forwarded_For": "", "X-Real-IP": "192.0.2.1", "X-Client": "192.0.2.1",
	})
}

func TestSensitiveAndIgnoredHeaders(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.backend("shop", func(w http.ResponseWriter, req *http.Request) {
		for _, name := range []string{"Set-Cookie", "X-Internal", "X-Secret", "Server", httpapi.RefusedHeader} {
			w.Header().Set(name, "out")
		}
		w.Header()["Content-Type"] = nil
		echo("shop")(w, req)
	})
	r.start(settings{IgnoredHeaders: []string{"x-internal"}, Routes: routes{
		{ID: "open", Service: "shop", SensitiveHeaders: []string{}},
		{ID: "own", Service: "shop", SensitiveHeaders: []string{"x-secret"}},
	}})
	for route, c := range map[string]struct{ in, out headers }{
		"shop": {headers{"Cookie": "", "Authorization": "", "X-Secret": "in"}, headers{"Set-Cookie": "", "X-Secret": "out"}},
		"open": {headers{"Cookie": "in", "Authorization": "in", "X-Secret": "in"}, headers{"Set-Cookie": "out", "X-Secret": "out"}},
		"own":  {headers{"Cookie": "in", "Authorization": "in", "X-Secret": ""}, headers{"Set-Cookie": "out", "X-Secret": ""}},
	} {
		a := r.get("/"+route, "Cookie: in", "Authorization: in", "X-Secret: in", "X-Internal: in", "X_Internal: in")
		wantHeaders(t, a.seen.Header, c.in)
		wantHeaders(t, a.seen.Header, headers{"X-Internal": "", "X_Internal": ""})
		wantHeaders(t, a.Header, c.out)
		wantHeaders(t, a.Header, headers{"X-Internal": "", "Server": "", httpapi.RefusedHeader: "", "Content-Type": ""})
	}
}

func TestRedirectsAreNotFollowedAndOnlyOwnAreRewritten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	backend, _ := r.backend("shop", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Location", req.Header.Get("X-To"))
		w.WriteHeader(http.StatusFound)
	})
	own := backend.URL
	check := func(target, to, want string, more ...string) {
		t.Helper()
		a := r.get(target, append(more, "X-To: "+to)...)
		equal(t, "status", a.StatusCode, http.StatusFound)
		equal(t, to, a.Header.Get("Location"), want)
	}
	r.start(settings{})
	check("/shop/a", own+"/cart", own+"/cart")

	r.update(settings{RewriteLocations: true, TrustedProxies: loopback, Routes: routes{
		{ID: "kept", Service: "shop", KeepPrefix: true},
		{ID: "ext", URL: own + "/base"},
		{ID: "off", Service: "shop", RewriteLocations: new(false)},
	}})
	check("/shop/a", own+"/cart", "http://shop.example/shop/cart")
	check("/shop/a", own+"?a=%2f#b", "http://shop.example/shop/?a=%2f#b")
	check("/shop/a", "/cart%2F1", "/shop/cart%2F1")
	check("//shop/a", "/cart", "/shop/cart")
	check("/kept/a", own+"/kept/cart", "http://shop.example/kept/cart")
	check("/ext/a", own+"/base/cart", "http://shop.example/ext/cart")
	check("/shop/a", own+"/cart", "https://www.example/shop/cart", "X-Forwarded-Host: www.example", "X-Forwarded-Proto: https")
	check("/ext/a", own+"/basement", own+"/basement")
	check("/off/a", own+"/cart", own+"/cart")
	for _, other := range []string{"https://pay.example/start", "//pay.example/start", "cart", "mailto:a@pay.example", "http://127.0.0.1:1/cart"} {
		check("/shop/a", other, other)
	}
}

func TestCORS(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Vary", "Accept")
	})
	const allow, good = "Access-Control-Allow-Origin", "https://www.shop.example"
	r.start(settings{})
	wantHeaders(t, r.get("/shop/a", "Origin: "+good).Header, headers{allow: "*"})

	r.update(settings{
		CORS: gateway.CORS{Origins: []string{"https://*.shop.example/"}, Credentials: true},
		Auth: gateway.Auth{JWT: gateway.JWT{Secret: secret}, Rules: []gateway.Rule{{Path: "/shop/open", Public: true}}},
	})
	preflight := r.send(http.MethodOptions, "/shop/a", "", "Origin: "+good, "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: authorization")
	equal(t, "preflight", preflight.StatusCode, http.StatusNoContent)
	wantHeaders(t, preflight.Header, headers{allow: good, "Access-Control-Allow-Headers": "authorization", "Access-Control-Allow-Credentials": "true"})
	wantHeaders(t, r.get("/shop/open", "Origin: "+good).Header, headers{allow: good, "Vary": "Origin|Accept"})
	wantHeaders(t, r.get("/shop/open", "Origin: https://evilshop.example").Header, headers{allow: ""})
	refused := r.get("/shop/a", "Origin: "+good)
	equal(t, "without a token", refused.StatusCode, http.StatusUnauthorized)
	wantHeaders(t, refused.Header, headers{allow: good})
}

func TestFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop").start(settings{IgnoredPatterns: []string{"/shop/admin"}}, gateway.Options{Filters: gateway.Filters{
		BeforeRouting: []gateway.Filter{func(x *gateway.Exchange) error {
			x.Header().Set("X-Frame-Options", "DENY")
			if rest, ok := strings.CutPrefix(x.Request.URL.Path, "/old"); ok {
				x.Request = x.Request.Clone(x.Request.Context())
				x.Request.URL.Path = "/shop" + rest
			}
			if x.Request.URL.Path == "/ping" {
				x.Respond(gateway.Reply{Body: "pong"})
			}
			return nil
		}},
		AfterRouting: []gateway.Filter{func(x *gateway.Exchange) error {
			x.Outbound.Header.Set("X-Route", x.Route.ID)
			switch x.Request.URL.Path {
			case "/shop/teapot":
				return httpapi.NewError(http.StatusTeapot, "tea", "no coffee")
			case "/shop/bug":
				return errors.New("hunter2")
			}
			return nil
		}},
		BeforeResponse: []gateway.Filter{func(x *gateway.Exchange) error {
			x.Response.Header.Set("X-After", "yes")
			if x.Request.URL.Path == "/shop/replace" {
				x.Response.Body = io.NopCloser(strings.NewReader("short"))
			}
			return nil
		}},
	}})
	r.expect(map[string]string{"/old/1": "shop /1", "/old/admin": "404", "/shop/teapot": "418", "/shop/bug": "500"})
	a := r.get("/shop/1")
	wantHeaders(t, a.seen.Header, headers{"X-Route": "shop"})
	wantHeaders(t, a.Header, headers{"X-After": "yes", "X-Frame-Options": "DENY"})
	wantHeaders(t, r.get("/nowhere").Header, headers{"X-After": "", "X-Frame-Options": "DENY"})
	equal(t, "own answer", r.get("/ping").body, "pong")
	equal(t, "replaced body", r.get("/shop/replace").body, "short")
	equal(t, "error text shown", strings.Contains(r.get("/shop/bug").body, "hunter2"), false)
}
