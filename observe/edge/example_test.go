package edge_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/observe/edge"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleHooks() {
	o := must(observe.New(observe.Settings{}, observe.Options{}))
	c := must(client.New(client.Settings{}, client.Options{Hooks: o.ClientHooks()}))
	defer c.Close()
	g := must(gateway.New(c, gateway.Settings{
		Routes:    []gateway.Route{{ID: "users"}, {ID: "coupons"}}, // neither has an instance
		Fallbacks: map[string]gateway.Reply{"coupons": {Body: "[]"}},
	}, gateway.Options{Hooks: must(edge.Hooks(o))}))
	defer g.Close()

	handler := o.Handler(g)
	for _, path := range []string{"/users/7", "/coupons/7", "/nowhere"} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}

	page := httptest.NewRecorder()
	o.MetricsHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "virga_gateway") || strings.HasPrefix(line, "http_server_requests_seconds_count") ||
			strings.HasPrefix(line, "spring_cloud_gateway_requests_seconds_count") {
			fmt.Print(line)
		}
	}
	// Output:
	// http_server_requests_seconds_count{error="none",exception="none",method="GET",outcome="CLIENT_ERROR",status="404",uri="NOT_FOUND"} 1
	// http_server_requests_seconds_count{error="none",exception="none",method="GET",outcome="SERVER_ERROR",status="503",uri="/users/**"} 1
	// http_server_requests_seconds_count{error="none",exception="none",method="GET",outcome="SUCCESS",status="200",uri="/coupons/**"} 1
	// spring_cloud_gateway_requests_seconds_count{httpMethod="GET",httpStatusCode="200",outcome="SUCCESS",routeId="coupons",routeUri="lb://coupons",status="OK"} 1
	// spring_cloud_gateway_requests_seconds_count{httpMethod="GET",httpStatusCode="503",outcome="SERVER_ERROR",routeId="users",routeUri="lb://users",status="SERVICE_UNAVAILABLE"} 1
	// virga_gateway_failures_total{reason="fallback",uri="/coupons/**"} 1
	// virga_gateway_failures_total{reason="no_route",uri="UNKNOWN"} 1
	// virga_gateway_failures_total{reason="unavailable",uri="/users/**"} 1
}
