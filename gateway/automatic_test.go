package gateway_test

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func TestAnAutomaticRouteIsNoWayAroundAScope(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("orders", "stock").start(gateway.Settings{
		Prefix: "/api",
		Routes: []gateway.Route{{ID: "orders", Path: "/shop/**"}, {ID: "stock", Path: "/items/**", KeepPrefix: true}},
		Auth: gateway.Auth{
			Users: []gateway.User{{Name: "ann", Password: "pw", Scopes: []string{"admin"}}, {Name: "bob", Password: "pw"}},
			Rules: []gateway.Rule{
				{Path: "/api/orders/admin/help", Public: true},
				{Path: "/api/shop/admin/**", Scopes: []string{"admin"}},
				{Path: "/api/items/**", Methods: []string{"DELETE"}, Scopes: []string{"admin"}},
			},
		},
	})
	for _, c := range []struct{ user, method, path, want string }{
		{"bob", "GET", "/api/shop/admin/7", "403"},
		{"bob", "GET", "/api/orders/admin/7", "403"},
		{"bob", "GET", "/api/orders/admin;x/7", "403"},
		{"bob", "GET", "/api/orders/ADMIN/7", "403"},
		{"bob", "DELETE", "/api/stock/items/7", "403"},
		{"ann", "GET", "/api/orders/admin/7", "orders /admin/7"},
		{"bob", "GET", "/api/orders/7", "orders /7"},
		{"bob", "GET", "/api/orders/admin/help", "orders /admin/help"},
		{"bob", "GET", "/api/stock/shop/admin/7", "stock /shop/admin/7"},
	} {
		credentials := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(c.user+":pw"))
		if got := r.send(c.method, c.path, "", credentials).where(); got != c.want {
			t.Errorf("%s %s as %s: got %s, want %s", c.method, c.path, c.user, got, c.want)
		}
	}
}

// refilling is a registry that has just restarted.
type refilling struct{ *static.Registry }

func (refilling) Refilling() bool { return true }

func TestANewGatewayHoldsARequestUntilItsServiceIsListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		services := static.New()
		cache := registry.NewCache(refilling{services}, registry.CacheOptions{})
		defer cache.Close()
		calls := must(client.New(client.Settings{}, client.Options{}))
		defer calls.Close()
		answer := func(x *gateway.Exchange) error {
			x.Respond(gateway.Reply{})
			return nil
		}
		g := must(gateway.New(calls, gateway.Settings{}, gateway.Options{Services: cache, Filters: gateway.Filters{AfterRouting: []gateway.Filter{answer}}}))
		defer g.Close()

		const listed = 1234 * time.Millisecond
		began := time.Now()
		time.AfterFunc(listed, func() { services.Set("orders", []registry.Instance{{ID: "1", Service: "orders"}}) })
		for _, c := range []struct {
			path   string
			status int
			at     time.Duration
		}{{"/orders/1", 200, listed}, {"/stock/1", 503, 3 * time.Second}, {"/stock/2", 503, 3 * time.Second}} {
			w := httptest.NewRecorder()
			g.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil))
			if w.Code != c.status || time.Since(began) != c.at {
				t.Errorf("%s: got %d at %v, want %d at %v", c.path, w.Code, time.Since(began), c.status, c.at)
			}
		}
	})
}

func TestManagementIsBlockedWhereABackendRegistersIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for service, metadata := range map[string]map[string]string{
		"moved": {"management.context-path": "/Admin/"},
		"root":  {"management.context-path": "/"},
		"apart": {"management.context-path": "/admin", "management.port": "1"},
	} {
		_, inst := r.backend(service, echo(service))
		inst.Metadata = metadata
		r.register(inst)
	}
	r.start(gateway.Settings{IgnoredServices: []string{"moved"}, Routes: []gateway.Route{{ID: "moved", Path: "/m/**"}}}).expect(map[string]string{
		"/m/admin/env": "404", "/m/admin;x/loggers/ROOT": "404", "/m/admin/users": "moved /admin/users", "/moved/a": "404",
		"/root/loggers": "404", "/root/sessions": "root /sessions",
		"/apart/admin/env": "apart /admin/env",
	})
}
