package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/testkit"
	"github.com/virga/virga/resilience"
)

func TestAnOpenCircuitRefusesOnlyTheRoutesThatFail(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		front string
		bad   http.HandlerFunc
	}{
		"slow, forwarded":   {"forward", testkit.Hang},
		"broken, forwarded": {"forward", testkit.HangUp},
		"slow":              {"raw", testkit.Hang},
		"failing":           {"raw", answer(500, "")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/reports/") {
					tt.bad(w, r)
				}
			})
			c := newCaller(t, client.Service{Servers: []string{inst.addr}, Retry: &client.Retry{}, ReadTimeout: brief}, client.Options{})
			get := func(path string) result { return c.fronts()[tt.front](c.request(t.Context(), "GET", path, nil)) }

			parallel(25, 25, func() { get("/reports/1") })
			testkit.Eventually(t, "the route to be refused, whatever its identifier", func() bool {
				return errors.Is(get("/reports/2").err, resilience.ErrOpen)
			})
			for i := range 20 {
				get(fmt.Sprint("/orders/", i)).want(t, 200, "")
			}
		})
	}
}
