package redislimit_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/gateway/redislimit"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/test/redistest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// start runs a gateway that allows each customer two requests, and returns what sends it one.
func start(t *testing.T, log *testkit.Log, flags ...string) func(customer string) int {
	const route = "--spring.cloud.gateway.routes[0]."
	const rates = route + "filters[0].args.redis-rate-limiter."
	app := zuul.App(nil)
	app.Modules = []service.Module{redislimit.Module()}
	m, err := platform.Start(t.Context(), app, append(flags, "--server.port=0", "--virga.gateway.key-resolvers.default=header:X-Customer",
		route+"uri=no://op", route+"predicates=Path=/**",
		route+"filters[0].name=RequestRateLimiter", rates+"replenishRate=1", rates+"burstCapacity=2000", rates+"requestedTokens=1000"), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Kill)
	return func(customer string) int {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+m.Addr()+"/x", nil)
		req.Header.Set("X-Customer", customer)
		status, _ := testkit.Answer(http.DefaultClient.Do(req))
		return status
	}
}

func TestGatewaysShareBucketsAndLimitAloneWhileRedisIsDown(t *testing.T) {
	server, log := redistest.Start(t, "--requirepass", "hunter2"), new(testkit.Log)
	a := start(t, log, "--spring.data.redis.timeout=20s", "--spring.data.redis.url=redis://hunter2@"+server.Addr())
	b := start(t, log, "--spring.redis.timeout=20s", "--spring.redis.host=127.0.0.1", fmt.Sprint("--spring.redis.port=", server.Port), "--spring.redis.password=hunter2")
	if got := fmt.Sprint(a("ada"), b("ada"), a("ada"), b("ada"), b("bob")); got != "200 200 429 429 200" {
		t.Errorf("with Redis: %s\n%s", got, log)
	}
	server.Stop()
	if got := fmt.Sprint(a("cy"), a("cy"), a("cy"), b("cy"), b("cy"), b("cy")); got != "200 200 429 200 200 429" {
		t.Errorf("without Redis: %s", got)
	}
	server.Restart()
	n := 0
	testkit.Eventually(t, "the buckets to be shared again", func() bool {
		n++
		customer := fmt.Sprint(n)
		return fmt.Sprint(a(customer), a(customer), b(customer)) == "200 200 429"
	})
	if text := log.String(); strings.Count(text, "cannot use Redis") != 2 || strings.Count(text, "through Redis again") != 2 || strings.Contains(text, "hunter2") {
		t.Errorf("each gateway should log the outage and its end once:\n%s", text)
	}
}

func TestASilentRedisIsTriedOnceASecond(t *testing.T) {
	silent := testkit.Listen(t)
	client := redis.NewClient(&redis.Options{Addr: silent.Addr().String(), ReadTimeout: 20 * time.Millisecond, MaxRetries: -1})
	defer client.Close()
	store, began := redislimit.New(client, nil), time.Now()
	for range 100 {
		if _, _, err := store.Take(t.Context(), gateway.Bucket{Rate: 1, Capacity: 1, Cost: 1}); err == nil || store.Err() == nil {
			t.Fatal("no error")
		}
	}
	if attempts := client.PoolStats().Misses; attempts > 1+uint32(time.Since(began)/time.Second) {
		t.Errorf("%d attempts", attempts)
	}
}

func TestConcurrentRequestsTakeNoMoreThanTheBucketHolds(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr(), ReadTimeout: testkit.MaxWait})
	defer client.Close()
	store := redislimit.New(client, nil)
	var wg sync.WaitGroup
	var taken atomic.Int64
	for range 50 {
		wg.Go(func() {
			if allowed, _, _ := store.Take(t.Context(), gateway.Bucket{Route: "r", Key: strings.Repeat("k", 5000), Rate: 1, Capacity: 10_000, Cost: 1000}); allowed {
				taken.Add(1)
			}
		})
	}
	wg.Wait()
	keys := client.Keys(t.Context(), "*").Val()
	if taken.Load() != 10 || len(keys) != 2 || len(keys[0]) > 200 || client.TTL(t.Context(), keys[0]).Val() <= 0 {
		t.Errorf("%d requests passed, and left the keys %.200q", taken.Load(), keys)
	}
}
