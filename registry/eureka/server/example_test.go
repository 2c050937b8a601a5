package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/virga/virga/registry/eureka/server"
)

func Example() {
	registry, err := server.New(server.Settings{}, server.Options{})
	if err != nil {
		panic(err)
	}
	web := httptest.NewServer(registry)
	defer web.Close()
	defer registry.Close()

	// Any Eureka client can register.
	resp, err := http.Post(web.URL+"/eureka/apps/LEDGER", "application/json", strings.NewReader(`{"instance": {
		"app": "LEDGER", "hostName": "localhost", "ipAddr": "127.0.0.1",
		"port": {"$": 8081, "@enabled": "true"}, "dataCenterInfo": {"name": "MyOwn"}}}`))
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, registry.Stats().Instances)
	// Output: 204 No Content 1
}
