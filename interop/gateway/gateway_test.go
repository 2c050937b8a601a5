package gateway

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/spring"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first route table")
	tables    = flag.Uint64("tables", 60, "how many route tables to compare, half of them with default filters")
)

func TestGateway(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		t.Parallel()
		r := newRig(t, g, "app")
		t.Run("cases", func(t *testing.T) { testCases(t, r) })
		t.Run("random", func(t *testing.T) { testRandom(t, r, *firstSeed, "[]") })
		t.Run("default filters", func(t *testing.T) {
			testRandom(t, r, *firstSeed+*tables/2, "['AddRequestHeader=X-A,default', 'SetResponseHeader=X-B,default', 'MapRequestHeader=X-B,X-C', 'AddResponseHeader=X-C,default']")
		})
	})
}

func testRandom(t *testing.T, r *rig, first uint64, defaults string) {
	yaml := fmt.Sprintf(`
spring.cloud.gateway.server.webflux.trusted-proxies: 127\.0\.0\.1
spring.cloud.gateway.server.webflux.default-filters: %s
spring.cloud.gateway.server.webflux.routes:
`, defaults)
	var generators []*generator
	var table strings.Builder
	routes := map[*generator]string{}
	for seed := first; seed < first+*tables/2; seed++ {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, generation: r.generation, redirects: defaults == "[]"}
		generators, routes[g] = append(generators, g), g.routes()
		table.WriteString(routes[g])
	}
	gateways, sent, forwarded := r.start(t, yaml+table.String()), 0, 0
	for _, g := range generators {
		for range 40 {
			got, same := gateways.compare(t, g.request())
			if !same {
				t.Logf("seed %d has the routes\n%s", g.seed, routes[g])
				break
			}
			if sent++; slices.Contains(got, "answer Content-Type: text/plain") {
				forwarded++
			}
		}
	}
	if t.Logf("%d of %d requests were forwarded", forwarded, sent); forwarded < sent/4 {
		t.Error("that is too few")
	}
}
