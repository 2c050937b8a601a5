package gateway_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/virga/virga/gateway"
)

// to returns a route to a service. Its predicates and filters have spaces between them.
func to(service, predicates, filters string) gateway.Route {
	return gateway.Route{
		ID: service + " " + predicates, URL: "lb://" + service,
		Predicates: gateway.Define(strings.Fields(predicates)...), Filters: gateway.Define(strings.Fields(filters)...),
	}
}

func only(routes ...gateway.Route) gateway.Settings {
	return gateway.Settings{Routes: routes, IgnoredServices: []string{"*"}}
}

// full returns a definition in the full form, from names and values.
func full(name string, args ...string) gateway.Definition {
	d := gateway.Definition{Name: name}
	for i := 0; i < len(args); i += 2 {
		d.Args = append(d.Args, gateway.Arg{Name: args[i], Value: args[i+1]})
	}
	return d
}

func with(r gateway.Route, filters ...gateway.Definition) gateway.Route {
	r.Filters = append(r.Filters, filters...)
	return r
}

func TestPredicates(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("a").start(only())
	for _, c := range []struct {
		predicate, target, header string
		want                      bool
	}{
		{"Path=/x/**", "/x", "", true},
		{"Path=/x/**", "/xy", "", false},
		{"Path=/x,/y/{id}", "/y/1/", "", true},
		{"Path=/x,/y/{id}", "/y/", "", false},
		{"Path=/x,false", "/x/", "", false},
		{"Path=/x/*", "/x/", "", true},
		{`Path=/x/{id:\d+}.json`, "/%78;v=1//12.json", "", true},
		{"Path=/**/x", "/a/b/x", "", true},
		{"Host=*.example", "/", "", true},
		{"Host=**.shop.example", "/", "", true},
		{"Host=shop.example:80", "/", "", false},
		{"Method=post,get", "/", "", true},
		{"Method=POST", "/", "", false},
		{"Header=x-a", "/", "X-A: 1", true},
		{"Header=x-a", "/", "X-A:", false},
		{`Header=X-A,\d+`, "/", "X-A: a, 12", true},
		{`Header=X-A,\d+`, "/", `X-A: "a, 12"`, false},
		{"Query=q", "/?a&q", "", true},
		{"Query=q,a.b", "/?q=x&%71=a+b", "", true},
		{"Query=q,a.b", "/?q=a%0Db", "", false},
		{"Cookie=c,ch.p", "/", "Cookie: a=1; c=chip", true},
		{"Cookie=c,ch.p", "/", "Cookie: c=chips", false},
		{"After=2017-01-20T17:42:47.789-07:00[America/Denver]", "/", "", true},
		{"Before=1484959367789", "/", "", false},
		{"Between=2017-01-20T17:42:47Z,2999-01-01T00:00:00Z", "/", "", true},
		{"RemoteAddr=10.0.0.1,127.0.0.1/8", "/", "", true},
		{"RemoteAddr=10.0.0.0/8", "/", "X-Forwarded-For: 10.0.0.1", false},
	} {
		r.update(only(to("a", c.predicate, "")))
		equal(t, fmt.Sprint(c), r.get(c.target, c.header).StatusCode == http.StatusOK, c.want)
	}
}

func TestForwardedAddressNeedsATrustedProxy(t *testing.T) {
	t.Parallel()
	s := only(to("a", "XForwardedRemoteAddr=10.1.0.0/16", ""))
	s.TrustedProxyPattern = `127\.0\..*`
	r := newRig(t).echoes("a").start(s)
	r.expect(map[string]string{"/": "a /"}, "X-Forwarded-For: 10.2.0.1, 10.1.0.1")
	r.expect(map[string]string{"/": "404"}, "X-Forwarded-For: 10.1.0.1, 10.2.0.1")
	s.TrustedProxyPattern, s.TrustedProxies = "", []netip.Prefix{netip.MustParsePrefix("192.168.0.0/16")}
	r.update(s)
	r.expect(map[string]string{"/": "404"}, "X-Forwarded-For: 10.1.0.1")
}

func TestRoutesAreTriedByOrderAndMayShareAPath(t *testing.T) {
	t.Parallel()
	first, last := to("c", "Path=/x/first", ""), to("c", "", "")
	first.Order, last.Order = -1, 1
	s := only(last, to("a", "Path=/x/** Query=a", ""), to("b", "Path=/x/**", ""), first, gateway.Route{ID: "zuul", Service: "a"})
	s.IgnoredServices, s.Automatic = nil, func(service string) gateway.Route { return to(service, "Path=/"+service+"/**", "StripPrefix=1") }
	newRig(t).echoes("a", "b", "c").start(s).expect(map[string]string{
		"/x/1?a": "a /x/1?a", "/x/1": "b /x/1", "/x/first?a": "c /x/first?a", "/zuul/1": "a /1", "/b/1": "b /1", "/other": "c /other",
	})
}

func TestWeightsSplitEveryRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("a", "b", "c").start(only(to("a", "Weight=g,8", ""), to("c", "Weight=g,0", ""), to("b", "Weight=g,2", "")))
	counts := map[string]int{}
	for range 500 {
		counts[r.get("/").where()]++
	}
	if a, b := counts["a /"], counts["b /"]; a+b != 500 || b < 45 || b > 160 { // six standard deviations
		t.Errorf("got %v", counts)
	}
}

func TestALocatorsRouteIsNoWayAroundAScope(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ path, filters, locator, elsewhere string }{
		{"/api/things/**", "StripPrefix=2", "StripPrefix=1", "a /x"},
		{"/api/things/**", "StripPrefix=2", "RewritePath=/a/(.*),/$1", "a /x"},
		// These cannot be undone, so the rule covers the whole service.
		{"/api/things/**", "RewritePath=/api/things/(.*),/$1", "StripPrefix=1", "403"},
		{"/api/things/{*rest}", "SetPath={rest}", "StripPrefix=1", "403"},
		{"/api/{kind}/**", "StripPrefix=2", "StripPrefix=1", "403"},
		{"/old/things/**,/api/things/**", "StripPrefix=2", "StripPrefix=1", "403"},
	} {
		s := gateway.Settings{
			Routes:    []gateway.Route{to("a", "Path="+c.path+" Method=GET", c.filters), to("b", "Path=/other/**", "RewritePath=/other,/")},
			Automatic: func(service string) gateway.Route { return to(service, "Path=/"+service+"/**", c.locator) },
			Auth: gateway.Auth{
				Users: []gateway.User{{Name: "u", Password: "p"}, {Name: "v", Password: "p", Scopes: []string{"admin"}}},
				Rules: []gateway.Rule{{Path: "/api/things/admin/**", Scopes: []string{"admin"}}},
			},
		}
		r := newRig(t).echoes("a", "b").start(s)
		r.expect(map[string]string{"/a/admin/x": "403", "/a/x": c.elsewhere}, "Authorization: Basic dTpw")
		r.expect(map[string]string{"/a/admin/x": "a /admin/x"}, "Authorization: Basic djpw")
		if c.locator == "StripPrefix=1" {
			r.expect(map[string]string{"/b/admin/x": "b /admin/x"}, "Authorization: Basic dTpw")
		}
	}
}

func TestRulesThatDecideNoDeclaredPathLeaveALocatorsRouteOpen(t *testing.T) {
	t.Parallel()
	admin := func(path string) gateway.Rule { return gateway.Rule{Path: path, Scopes: []string{"admin"}} }
	newRig(t).echoes("a").start(gateway.Settings{
		Routes:    []gateway.Route{to("a", "Path=/api/things/**", "RewritePath=/api/things/(.*),/$1")},
		Automatic: func(service string) gateway.Route { return to(service, "Path=/"+service+"/**", "StripPrefix=1") },
		Auth: gateway.Auth{
			Users: []gateway.User{{Name: "u", Password: "p"}},
			Rules: []gateway.Rule{admin("/"), admin("/api"), admin("/*.html"), {Path: "/api/things/**"}, {Path: "/a/**"}, admin("/**")},
		},
	}).expect(map[string]string{"/a/x": "a /x", "/api/things/x": "a /x"}, "Authorization: Basic dTpw")
}

func TestWhatCannotBeAppliedIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ predicates, filters, want string }{
		{"Tenant=a", "", "Predicates[0]: Tenant: there is no such predicate"},
		{"", "StripPrefix=1 Auth", "Filters[1]: Auth: there is no such filter"},
		{"", "RequestHeaderToRequestUri=X-To", "no such filter"},
		{"Header=X-A,(?!admin).*", "", "lookaround"},
		{"Path=/{id:[a-z&&[^b]]}", "", "intersection"},
		{"Path=/a/**/b", "", "nothing may follow"},
		{"Path", "", "at least one value"},
		{"After=tomorrow", "", "is not a time"},
		{"RemoteAddr=office", "", "not an address"},
		{"XForwardedRemoteAddr=10.0.0.0/8", "", "set trusted-proxies"},
		{"Path=/{a}", "SetPath=/{b}", "captures {b}"},
		{"", "RewritePath=/(a),/$2", "names no group"},
		{"", "RewritePath=/a,/b?c", "not part of an encoded path"},
		{"", "StripPrefix=one", "not a whole number"},
		{"", "SetStatus=FINE", "not a status"},
		{"", "RedirectTo=200,/x", "from 300 to 399"},
		{"", "AddRequestHeader=X-A", "value is missing"},
		{"", "AddRequestHeader=X-A,#{@token}", "Spring expression"},
		{"", "TokenRelay=keycloak", "no tokens of its own"},
		{"", "RequestRateLimiter", "replenishRate is missing"},
	} {
		route := to("a", c.predicates, c.filters)
		err := gateway.Options{}.Validate(only(route))
		if e, ok := errors.AsType[*gateway.SettingError](err); !ok || e.Route != route.ID || !strings.Contains(e.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestSecretArgumentsAreNotShown(t *testing.T) {
	t.Parallel()
	secret := gateway.Definition{Name: "PrefixPath", Args: gateway.Args{{Value: "/hunter2", Secret: true}}}
	table := must(only(with(to("a", "Header=X-Key,hunter2", "AddRequestHeader=Authorization,hunter2 Own=hunter2 StripPrefix=1"), secret)).Table())
	secret.Name = "SetStatus"
	shown := fmt.Sprint(table[0].Predicates, table[0].Filters, only(with(to("a", "", ""), secret)).Validate())
	if strings.Contains(shown, "hunter2") || !strings.Contains(shown, "StripPrefix=1") || !strings.Contains(shown, "SetStatus") {
		t.Error(shown)
	}
}

func TestExtensions(t *testing.T) {
	t.Parallel()
	extensions := gateway.Extensions{
		Predicates: map[string]func(gateway.Args) (gateway.Predicate, error){"Team": func(args gateway.Args) (gateway.Predicate, error) {
			team := args.Get("team", 0)
			return func(x *gateway.Exchange) bool { return x.Request.Header.Get("X-Team") == team }, nil
		}},
		Filters: map[string]func(gateway.Args) (gateway.RouteFilter, error){"Under": func(args gateway.Args) (gateway.RouteFilter, error) {
			base := args.Get("base-path", 0)
			return gateway.RouteFilter{
				Path: func(_ *gateway.Exchange, path string) string { return base + path },
				Response: func(x *gateway.Exchange) error {
					x.Response.Header.Set("X-Id", x.Variable("id"))
					return nil
				},
			}, nil
		}},
	}
	r := newRig(t).echoes("a").start(only(
		with(to("a", "Team=red Path=/{id}", ""), full("under", "basePath", "/red")),
		to("a", "Team=blue", "Under=/actuator"),
	), gateway.Options{Extensions: extensions})
	got := r.get("/a%20b", "X-Team: red")
	equal(t, "red", got.where()+" "+got.Header.Get("X-Id"), "a /red/a%20b a b")
	r.expect(map[string]string{"/env": "404"}, "X-Team: blue")
}
