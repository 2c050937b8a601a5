package server_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry/eureka/server"
)

func TestALeaseLastsItsStatedDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, server.Settings{}, nil)
		n.register("a")
		time.Sleep(80 * time.Second)
		n.want(200, "PUT apps/ledger/a", "")
		time.Sleep(89 * time.Second)
		n.lists("apps", "UP_1_ a:ADDED")
		time.Sleep(3 * time.Second)
		n.lists("apps/delta", " a:DELETED")
		n.want(404, "PUT apps/ledger/a", "")
	})
}

func TestSelfPreservation(t *testing.T) {
	for name, c := range map[string]struct {
		fleet, silent       int
		disabled, preserved bool
	}{
		"a small fleet evicts":     {fleet: 5, silent: 5},
		"a few of many evict":      {fleet: 100, silent: 10},
		"a mass silence is waited": {fleet: 100, silent: 30, preserved: true},
		"unless disabled":          {fleet: 100, silent: 30, disabled: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := start(t, server.Settings{DisableSelfPreservation: c.disabled}, nil)
				// Heartbeats are out of step, so the leases do not end together.
				for i := range c.fleet {
					n.register(fmt.Sprint(i))
					if i < c.silent {
						time.Sleep(time.Second)
					}
				}
				run := func(d time.Duration) {
					for range d / (30 * time.Second) {
						for i := c.silent; i < c.fleet; i++ {
							n.want(200, fmt.Sprint("PUT apps/ledger/", i), "")
						}
						time.Sleep(30 * time.Second)
					}
				}
				run(3 * time.Minute)
				want := c.fleet - c.silent
				if c.preserved {
					want = c.fleet
				}
				if got := n.Stats(); got.Instances != want || got.Preserving != c.preserved {
					t.Errorf("after 3 minutes: %+v, want %d instances", got, want)
				}
				run(15 * time.Minute)
				if got := n.Stats(); got.Instances != c.fleet-c.silent || got.Preserving {
					t.Errorf("after 18 minutes: %+v", got)
				}
			})
		})
	}
}
