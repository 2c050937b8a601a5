package observe_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/observe"
)

func Example() {
	o, err := observe.New(observe.Settings{}, observe.Options{})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.New(client.Settings{}, client.Options{Hooks: o.ClientHooks()})
	if err != nil {
		log.Fatal(err)
	}
	if err := o.Watch(observe.Sources{Client: c}); err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Ada") })
	o.Handler(mux).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/users/7", nil))

	page := httptest.NewRecorder()
	o.MetricsHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "http_server_requests_seconds_count") {
			fmt.Print(line)
		}
	}
	// Output: http_server_requests_seconds_count{error="none",exception="none",method="GET",outcome="SUCCESS",status="200",uri="/users/{id}"} 1
}
