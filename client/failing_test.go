package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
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

func TestOnlyAnInstancesOwnErrorsEjectIt(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		var sick atomic.Bool
		handler := func(canSicken bool) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/bug" || canSicken && sick.Load() {
					w.WriteHeader(http.StatusInternalServerError)
				}
			}
		}
		c := newCaller(t, client.Service{
			Servers:  []string{serve(t, handler(true)).addr, serve(t, handler(false)).addr},
			Balancer: &lb.Settings{Rule: lb.RoundRobin}, Breaker: new(false),
		}, client.Options{})
		ejected := func(paths ...string) (first, second bool) {
			for range 20 {
				for _, path := range paths {
					c.fronts()[front](c.request(t.Context(), "POST", path, nil))
				}
			}
			instances := c.Stats()[0].Instances
			return instances[0].Ejected, instances[1].Ejected
		}
		if first, second := ejected("/bug"); first || second {
			t.Errorf("a route that fails everywhere ejected an instance: %t, %t", first, second)
		}
		sick.Store(true)
		if first, second := ejected("/bug", "/bug", "/ok"); !first || second {
			t.Errorf("with the first instance sick, ejected: %t, %t", first, second)
		}
	})
}
