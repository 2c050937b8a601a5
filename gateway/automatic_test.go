package gateway_test

import (
	"encoding/base64"
	"testing"

	"github.com/virga/virga/gateway"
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
