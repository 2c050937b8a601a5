package gateway_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
)

func Example() {
	orders := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "orders got ", r.RequestURI, " by route ", r.Header.Get("X-Route"))
	}))
	defer orders.Close()

	calls, err := client.New(client.Settings{Services: map[string]client.Service{
		"orders": {Servers: []string{orders.URL}},
	}}, client.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer calls.Close()

	g, err := gateway.New(calls, gateway.Settings{
		Prefix: "/api",
		Routes: []gateway.Route{
			{ID: "buy", Service: "orders"},
			{ID: "stock"}, // no instance of it is known
		},
		Fallbacks: map[string]gateway.Reply{"*": {Body: `{"success":false,"msg":"error"}`}},
	}, gateway.Options{Filters: gateway.Filters{
		AfterRouting: []gateway.Filter{func(x *gateway.Exchange) error {
			x.Outbound.Header.Set("X-Route", x.Route.ID)
			return nil
		}},
	}})
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()

	for _, path := range []string{"/api/buy/2031%2Fq1?x=1", "/api/stock/7"} {
		w := httptest.NewRecorder()
		g.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 orders got /2031%2Fq1?x=1 by route buy
	// 200 {"success":false,"msg":"error"}
}

func ExampleDefine() {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path, " for ", r.Header.Get("X-Tenant"))
	}))
	defer backend.Close()
	calls, err := client.New(client.Settings{}, client.Options{})
	if err != nil {
		panic(err)
	}
	defer calls.Close()

	g, err := gateway.New(calls, gateway.Settings{Routes: []gateway.Route{{
		ID: "orders", URL: backend.URL,
		Predicates: gateway.Define("Path=/{tenant}/orders/**", "Method=GET"),
		Filters:    gateway.Define("StripPrefix=1", "SetRequestHeader=X-Tenant,{tenant}"),
	}}}, gateway.Options{})
	if err != nil {
		panic(err)
	}
	defer g.Close()

	w := httptest.NewRecorder()
	g.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/acme/orders/7", nil))
	fmt.Println(w.Body)
	// Output: /orders/7 for acme
}
