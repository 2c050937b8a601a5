package gateway_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/test/testkit"
)

type (
	settings = gateway.Settings
	routes   = []gateway.Route
)

func TestZuulRouting(t *testing.T) {
	t.Parallel()
	external := httptest.NewServer(echo("external"))
	t.Cleanup(external.Close)
	buy := gateway.Route{ID: "orders", Path: "/buy/**"}
	kept := gateway.Route{ID: "r", Path: "/buy/**", Service: "orders", KeepPrefix: true}
	legacy := gateway.Route{ID: "legacy", Path: "/**", Service: "billing"}
	type to = map[string]string
	for name, c := range map[string]struct {
		settings settings
		cases    to
	}{
		"automatic routes": {settings{}, to{
			"/orders/7?x=1": "orders /7?x=1", "/edge/x": "404", "/Orders/7": "404", "/orders": "orders /", "/": "404",
			"/ordersx": "404", "/orders/": "orders /", "/zuul/orders/7": "404",
		}},
		"ignored service":     {settings{IgnoredServices: []string{"STOCK", "bil*"}}, to{"/stock/1": "404", "/billing/1": "404", "/orders/1": "orders /1"}},
		"all ignored":         {settings{IgnoredServices: []string{"*"}, Routes: routes{buy}}, to{"/buy/7": "orders /7", "/orders/7": "404"}},
		"automatic remains":   {settings{Routes: routes{buy}}, to{"/orders/7": "orders /7"}},
		"route keeps prefix":  {settings{Routes: routes{kept}}, to{"/buy/7": "orders /buy/7"}},
		"default path":        {settings{Routes: routes{{ID: "r", Service: "orders"}}}, to{"/r/7": "orders /7"}},
		"no prefix to keep":   {settings{KeepPrefix: true, Routes: routes{buy}}, to{"/buy/7": "orders /7"}},
		"prefix":              {settings{Prefix: "/api"}, to{"/api/orders/7": "orders /7", "/orders/7": "404"}},
		"prefix typed loose":  {settings{Prefix: "api/", Routes: routes{{ID: "orders", Path: "buy/**"}}}, to{"/api/buy/7": "orders /7"}},
		"global prefix kept":  {settings{Prefix: "/api", KeepPrefix: true, Routes: routes{buy}}, to{"/api/buy/7": "orders /api/7"}},
		"route prefix kept":   {settings{Prefix: "/api", Routes: routes{kept}}, to{"/api/buy/7": "orders /buy/7"}},
		"both prefixes kept":  {settings{Prefix: "/api", KeepPrefix: true, Routes: routes{kept}}, to{"/api/buy/7": "orders /api/buy/7"}},
		"one segment":         {settings{Routes: routes{{ID: "orders", Path: "/buy/*"}}}, to{"/buy/7/lines": "404", "/buy/7": "orders /7", "/buy/": "orders /", "/buy": "404"}},
		"long route prefix":   {settings{Routes: routes{{ID: "orders", Path: "/v1/shop/**"}}}, to{"/v1/shop/7": "orders /7"}},
		"no wildcard":         {settings{Routes: routes{{ID: "stock", Path: "/ping"}}}, to{"/ping": "stock /ping"}},
		"wildcard in segment": {settings{Routes: routes{{ID: "stock", Path: "/img*/**"}}}, to{"/imgs/1": "stock /imgs/1"}},
		"variable in prefix":  {settings{Routes: routes{{ID: "stock", Path: "/t/{tenant}/**"}}}, to{"/t/acme/1": "stock /1"}},
		"first match wins":    {settings{Routes: routes{buy, {ID: "billing", Path: "/buy/vip/**"}}}, to{"/buy/vip/1": "orders /vip/1"}},
		"later target wins":   {settings{Routes: routes{buy, {ID: "billing", Path: "/buy/**"}}}, to{"/buy/1": "billing /1"}},
		"pattern taken":       {settings{Routes: routes{{ID: "billing", Path: "/orders/**"}}}, to{"/orders/1": "billing /1"}},
		"legacy is last":      {settings{Routes: routes{legacy, buy}}, to{"/orders/7": "orders /7", "/buy/7": "orders /7", "/old/page": "billing /old/page"}},
		"ignored pattern":     {settings{IgnoredPatterns: []string{"/**/admin/**"}}, to{"/orders/admin/x": "404", "/orders/x": "orders /x"}},
		"ignored has prefix":  {settings{Prefix: "/api", IgnoredPatterns: []string{"/orders/**"}}, to{"/api/orders/7": "orders /7"}},
		"url":                 {settings{Routes: routes{{ID: "ext", Service: "orders", URL: external.URL + "/base/"}}}, to{"/ext/a": "external /base/a", "/ext": "external /base/"}},
		"url with no slash":   {settings{Routes: routes{{ID: "ext", URL: external.URL + "/base"}}}, to{"/ext/": "external /base/", "/ext": "external /base"}},
		"decoded to match":    {settings{Routes: routes{{ID: "stock", Path: "/größe/**"}}}, to{"/gr%C3%B6%C3%9Fe/%C3%B6": "stock /%C3%B6"}},
		"rewrite": {
			settings{Routes: routes{{ID: "orders", Rewrite: gateway.Rewrite{Pattern: `^/(?<id>\d+)-(.*)`, Replacement: "/v2/${id}/$2"}}}},
			to{"/orders/7-a%2Fb?q": "orders /v2/7/a%2Fb?q", "/orders/x": "orders /x", "/orders/7-..": "400"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			newRig(t).echoes("orders", "stock", "billing", "edge").start(c.settings).expect(c.cases)
		})
	}
}

func TestPathAndQueryAreForwardedByteForByte(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop").start(settings{})
	for _, rest := range []string{
		"/docs/2031%2Fq1", "/docs/plan%20%281%29", "/docs/100%25", "/a%2fb|{c}\"", "/a//b/", "//a%2Fb", "/a;v=1/b;w",
		"/%61", "/a+b(1)", "/.well-known/a..b/...", `/a\b`, "/a?", "/a?x=%zz&y=;&z=&+=%20", "/größe", "/100%2525",
	} {
		equal(t, rest, r.get("/shop"+rest).where(), "shop "+rest)
	}
	r.expect(map[string]string{"/%73hop;x=1/a": "shop /a", "//shop/a": "shop /a", "http://shop.example/shop/a%2Fb": "shop /a%2Fb"})
}

// disguises of /shop/admin/users, each of which some server takes for it.
var disguises = []string{
	"/shop/admin/users", "/shop//admin//users", "//shop/admin/users", "/shop/%61dmin/users", "/shop/%2561dmin/users",
	"/shop/admin;x=1/users", "/shop;x/;y/admin/users;z", "/shop/admin%3Bx/users", "/shop/admin%2Fusers", "/shop/admin%2fusers",
	"/shop/admin%252Fusers", `/shop/admin\users`, "/shop/admin%5Cusers", "/shop/admin/users/", "/shop/admin%20/users",
	"/shop/admin%2Fusers;%2Fx", "/shop/%2Fadmin/users",
}

func TestDisguisedPathsStayIgnored(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop").start(settings{IgnoredPatterns: []string{"/shop/admin/users"}})
	for _, target := range disguises {
		equal(t, target, r.get(target).where(), "404")
	}
}

func TestUnsafePathsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop").start(settings{})
	for _, rest := range []string{
		"/../x", "/./x", "/a/..", "/%2e%2E/x", "/.%2e/x", "/%252e%252e/x", "/a%2F..%2Fx", `/a\..\x`, "/a%5C..%5Cx",
		"/..;/x", "/..%3Bv/x", "/..%20/x", "/a;%2F..%2Fx", "/a%00", "/admin#x",
	} {
		equal(t, rest, r.get("/shop"+rest).where(), "400")
	}
	equal(t, "long path", r.get("/shop/"+strings.Repeat("a", 17<<10)).where(), "414")
	const ambiguous = "/a;%2F%5C%20%2541"
	equal(t, "short and ambiguous", r.get("/shop"+strings.Repeat(ambiguous, 50)).StatusCode, http.StatusOK)
	equal(t, "long and ambiguous", r.get("/shop"+strings.Repeat(ambiguous, 100)).where(), "400")
	equal(t, "long and encoded", r.get("/shop/"+strings.Repeat("a%2Fb%20", 2000)).StatusCode, http.StatusOK)
	equal(t, "CONNECT", r.send(http.MethodConnect, "/shop/a", "").where(), "405")
	equal(t, "TRACE", r.send(http.MethodTrace, "/shop/a", "").where(), "405")
}

func TestManagementPathsAreNotForwarded(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("shop", "auth").start(settings{
		Routes: routes{
			{ID: "accounts", Service: "shop", KeepPrefix: true},
			{ID: "moved", Service: "shop", Rewrite: gateway.Rewrite{Pattern: "^/v1", Replacement: ""}},
		},
		ExposedPaths: []string{"/auth/refresh", "/auth/actuator/health"},
	})
	for _, target := range []string{
		"/shop/actuator", "/shop/actuator/custom", "/shop//actuator/refresh", "/shop/%61ctuator/env", "/shop/Actuator/env",
		"/shop/actuator;a/env", "/shop/;/actuator/env", "/shop/actuator%2Fenv", `/shop/actuator\env`, "/shop/%2Factuator/x",
		"/shop/refresh", "/shop/refresh/", "/shop/refresh;x", "/shop/refresh.json", "/shop/health", "/shop/hystrix.stream",
		"/shop/bus/refresh", "/shop/bus%2Frefresh", "/shop/bus/refresh/billing", "/shop/env", "/shop/heapdump",
		"/shop/context/actuator/bus-refresh", "/shop/a/actuator/actuator/env", "/accounts/actuator/custom", "/accounts/refresh", "/moved/v1/refresh",
		"/shop/health/actuator/env", "/auth/actuator/env", "/auth/bus/refresh", "/auth/actuator/health;%2Fx",
	} {
		equal(t, target, r.send(http.MethodPost, target, "").where(), "404")
	}
	r.expect(map[string]string{
		"/auth/refresh": "auth /refresh", "/auth/actuator/health": "auth /actuator/health",
		"/shop/token/refresh": "shop /token/refresh", "/shop/parts/actuator/7": "shop /parts/actuator/7",
		"/shop/health/plans": "shop /health/plans", "/shop/bus/12": "shop /bus/12", "/shop/refreshments": "shop /refreshments",
		"/accounts/7/refresh": "shop /accounts/7/refresh", "/shop/env.js": "shop /env.js",
	})
}

func (r *rig) table() string {
	var paths []string
	for _, route := range r.Routes() {
		paths = append(paths, route.FullPath+"="+route.Location)
	}
	return strings.Join(paths, " ")
}

func (r *rig) awaitTable(want string) {
	r.t.Helper()
	testkit.Eventually(r.t, "the routes "+want, func() bool { return r.table() == want })
}

func TestRoutesFollowTheRegistry(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("orders", "**", "{x}")
	_, server := r.backend("config", echo("config"))
	server.Metadata = map[string]string{"virga-role": "config"}
	r.register(server)
	r.start(settings{})
	r.expect(map[string]string{"/config/app/default": "404", "/other": "404"})
	r.awaitTable("/orders/**=orders")

	_, stock := r.backend("stock", echo("stock"))
	r.awaitTable("/orders/**=orders /stock/**=stock")
	r.expect(map[string]string{"/stock/1": "stock /1"})

	r.update(settings{IgnoredServices: []string{"orders"}, Routes: routes{{ID: "c", Service: "config"}}})
	equal(t, "routes", r.table(), "/c/**=config /stock/**=stock")
	r.update(settings{})
	if err := r.registry.Deregister(t.Context(), stock); err != nil {
		t.Fatal(err)
	}
	r.awaitTable("/orders/**=orders")
}

func TestBadRouteIsRefusedByNameAndTrafficGoesOn(t *testing.T) {
	t.Parallel()
	shop := gateway.Route{ID: "shop"}
	only := func(rs ...gateway.Route) settings { return settings{IgnoredServices: []string{"*"}, Routes: rs} }
	r := newRig(t).echoes("shop", "promo").start(only(shop))

	var served atomic.Int64
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for range 2 {
		wg.Go(func() {
			for !stop.Load() {
				resp, err := r.server.Client().Do(r.request(http.MethodGet, "/shop/1", nil))
				if served.Add(1); err != nil {
					t.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
				equal(t, "status", resp.StatusCode, http.StatusOK)
			}
		})
	}
	for range 10 {
		before := served.Load()
		err := r.Update(only(shop, gateway.Route{ID: "promo", Rewrite: gateway.Rewrite{Pattern: "(", Replacement: "/x"}}))
		if err == nil || !strings.Contains(err.Error(), "route promo") {
			t.Fatalf("got %v, want an error that names the route", err)
		}
		r.expect(map[string]string{"/promo/old": "404"})
		r.update(only(shop, gateway.Route{ID: "promo", Rewrite: gateway.Rewrite{Pattern: "old", Replacement: "new"}}))
		r.expect(map[string]string{"/promo/old": "promo /new"})
		r.update(only(shop))
		testkit.Eventually(t, "traffic", func() bool { return served.Load() > before })
	}
}

func TestBadSettingsNameTheirField(t *testing.T) {
	t.Parallel()
	one := func(r gateway.Route) settings { r.ID = "r"; return settings{Routes: routes{r}} }
	auth := func(a gateway.Auth) settings { return settings{Auth: a} }
	users := []gateway.User{{Name: "ann", Password: "hunter2"}}
	for _, c := range []struct {
		field    string
		settings settings
	}{
		{"Prefix", settings{Prefix: "/a/*"}},
		{"Routes[0]", settings{Routes: routes{{Path: "/a"}}}},
		{"ID", settings{Routes: routes{{ID: "r"}, {ID: "r"}}}},
		{"Path", one(gateway.Route{Path: "/{a"})},
		{"Path", one(gateway.Route{Path: "/a/../b"})},
		{"Path", one(gateway.Route{Path: "/a%20b/**"})},
		{"Service", one(gateway.Route{Service: "http://a"})},
		{"URL", one(gateway.Route{URL: "forward:a"})},
		{"URL", one(gateway.Route{URL: "http://ann:hunter2@a"})},
		{"URL", one(gateway.Route{URL: "http://a/?key=hunter2"})},
		{"URL", one(gateway.Route{URL: "http://a:99999"})},
		{"Rewrite", one(gateway.Route{Rewrite: gateway.Rewrite{Pattern: "(a)", Replacement: "$1x"}})},
		{"Rewrite", one(gateway.Route{Rewrite: gateway.Rewrite{Pattern: "a", Replacement: "b?c"}})},
		{"SensitiveHeaders", one(gateway.Route{SensitiveHeaders: []string{"Cookie Authorization"}})},
		{"RateLimit", one(gateway.Route{RateLimit: &gateway.RateLimit{PerClient: -1}})},
		{"IgnoredPatterns", settings{IgnoredPatterns: []string{""}}},
		{"TrustedProxies", settings{TrustedProxies: []netip.Prefix{{}}}},
		{"ClientTimeout", settings{ClientTimeout: -1}},
		{"Fallbacks[a]", settings{Fallbacks: map[string]gateway.Reply{"a": {Status: 42}}}},
		{"CORS.Origins", settings{CORS: gateway.CORS{Origins: []string{"*"}, Credentials: true}}},
		{"CORS.Origins", settings{CORS: gateway.CORS{Origins: []string{"https://*shop.example"}}}},
		{"CORS.Origins", settings{CORS: gateway.CORS{Origins: []string{"shop.example"}}}},
		{"Auth.Rules", auth(gateway.Auth{Rules: []gateway.Rule{{Path: "/a"}}})},
		{"Auth.Rules[0]", auth(gateway.Auth{Users: users, Rules: []gateway.Rule{{Public: true}}})},
		{"Auth.Rules[0]", auth(gateway.Auth{Users: users, Rules: []gateway.Rule{{Path: "/a/**, /b/**"}}})},
		{"Auth.Users[0]", auth(gateway.Auth{Users: []gateway.User{{Name: "ann", Password: "{md5}hunter2"}}})},
		{"Auth.Users[0]", auth(gateway.Auth{Users: []gateway.User{{Name: "ann", Password: "{bcrypt}hunter2"}}})},
		{"Auth.Users[0]", auth(gateway.Auth{Users: []gateway.User{{Name: "ann"}}})},
		{"Auth.JWT", auth(gateway.Auth{JWT: gateway.JWT{Audiences: []string{"shop"}}})},
		{"Auth.JWT", auth(gateway.Auth{JWT: gateway.JWT{Secret: secret, JWKSURL: "http://a"}})},
		{"Auth.JWT.Secret", auth(gateway.Auth{JWT: gateway.JWT{Secret: "hunter2"}})},
		{"Auth.JWT.PublicKey", auth(gateway.Auth{JWT: gateway.JWT{PublicKey: "hunter2"}})},
		{"Auth.JWT.Algorithms", auth(gateway.Auth{JWT: gateway.JWT{Secret: secret, Algorithms: []string{"none"}}})},
	} {
		e, ok := errors.AsType[*gateway.SettingError](c.settings.Validate())
		if !ok || e.Field != c.field || strings.Contains(e.Error(), "hunter2") {
			t.Errorf("%s: got %v", c.field, e)
		}
	}
}
