package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func TestAnOpenCircuitRefusesARouteThatFailedUnlessForced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		command := nativeCommand(t, resilience.Settings{Breaker: resilience.BreakerSettings{RequestVolume: 1}})
		ending(t, command.Route("GET", "/reports/1"), errors.ErrUnsupported, errors.ErrUnsupported)
		ending(t, command.Route("GET", "/orders/1"), nil, nil)
		ending(t, command.Route("POST", "/reports/1"), nil, nil)
		ending(t, command.Route("GET", "/reports/2"), nil, resilience.ErrOpen)
		ending(t, command, nil, resilience.ErrOpen)

		forced := nativeCommand(t, resilience.Settings{Breaker: resilience.BreakerSettings{ForceOpen: new(true)}})
		ending(t, forced.Route("GET", "/orders/1"), nil, resilience.ErrOpen)
	})
}

func TestASlowRouteOrCommandThatFillsTheDefaultLimitLeavesRoomForOthers(t *testing.T) {
	for _, kind := range []string{"semaphore", "pool", "two commands", "chosen limit"} {
		synctest.Test(t, func(t *testing.T) {
			t.Log(kind)
			set, err := resilience.NewSet(resilience.Config{}, resilience.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer set.Close()
			s, limit, want := resilience.Settings{Timeout: time.Hour}, 1000, error(nil)
			s.Breaker.Kind = resilience.Native
			switch kind {
			case "chosen limit":
				s.MaxConcurrent, limit, want = 600, 600, resilience.ErrRejected
				fallthrough
			case "semaphore":
				s.Isolation = resilience.Semaphore
			}
			define := func(name string, i int) resilience.Command[int] {
				spec := resilience.Spec{Name: "stock", Group: "stock", Settings: s}
				if kind == "two commands" {
					spec.Name = name
				}
				circuit, err := set.Define(spec)
				if err != nil {
					t.Fatal(err)
				}
				if kind == "two commands" {
					return resilience.For[int](circuit)
				}
				return resilience.For[int](circuit).Route("GET", fmt.Sprint("/", name, "/", i))
			}
			for range 2 { // the second round shows that the first left nothing behind
				var ends []func()
				for i := range limit {
					ends = append(ends, waiting(t, define("slow", i), func(context.Context) {}))
				}
				ending(t, define("slow", 0), nil, resilience.ErrRejected)
				// One route in 512 shares the slow one's entry.
				_, err := define("quick", 0).Do(t.Context(), func(context.Context) (int, error) { return 0, nil }, nil)
				if err != nil {
					ending(t, define("swift", 0), nil, want)
				} else if want != nil {
					t.Errorf("a call passed a limit of %d", limit)
				}
				for _, end := range ends {
					end()
				}
			}
		})
	}
}
