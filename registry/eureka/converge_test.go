package eureka_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry/eureka/internal/memnet"
)

// Instances come and go while a watcher's link is slow and sometimes down, so
// that its answers hold many changes at once.
func TestWatchersConverge(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			rng, network, s := rand.New(rand.NewPCG(seed, 0)), new(memnet.Network), newServer(t)
			slow := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-time.After(100 * time.Millisecond):
				case <-r.Context().Done():
				}
				s.ServeHTTP(w, r)
			})
			network.Serve("direct", s)
			provider, caller := connect(t, network, "direct"), connect(t, network, "slow")
			held := map[string]map[string]bool{}
			for range 20 {
				network.Cut("slow")
				for range rng.IntN(8) {
					service, id := fmt.Sprint("s", rng.IntN(4)), fmt.Sprint(rng.IntN(2))
					if held[service][id] {
						each(t, provider.Deregister, service, id)
						if delete(held[service], id); len(held[service]) == 0 {
							delete(held, service)
						}
						continue
					}
					each(t, provider.Register, service, id)
					if held[service] == nil {
						held[service] = map[string]bool{}
					}
					held[service][id] = true
				}
				time.Sleep(time.Duration(rng.IntN(2)) * time.Millisecond)
				network.Serve("slow", slow)
				time.Sleep(2 * time.Second)

				if got, _, err := caller.Services(t.Context(), 0); !slices.Equal(got, slices.Sorted(maps.Keys(held))) {
					t.Fatalf("seed %d: services %q, %v; the registry has %v", seed, got, err, held)
				}
				service := fmt.Sprint("s", rng.IntN(3))
				if got, _, err := caller.Watch(t.Context(), service, 0); describe(got) != fmt.Sprint(slices.Sorted(maps.Keys(held[service]))) {
					t.Fatalf("seed %d: %s is %s, %v; the registry has %v", seed, service, describe(got), err, held)
				}
			}
		})
	}
}
