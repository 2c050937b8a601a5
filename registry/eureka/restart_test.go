package eureka_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/memnet"
	"github.com/virga/virga/registry/eureka/server"
)

// A cluster is three peers, which start empty.
type cluster struct {
	memnet.Network
	peers map[string]*server.Server
}

var hosts = []string{"a", "b", "c"}

func (c *cluster) start(t *testing.T, names ...string) {
	if c.peers == nil {
		c.peers = map[string]*server.Server{}
	}
	for _, name := range names {
		s, err := server.New(server.Settings{Peers: []string{"http://a/eureka", "http://b/eureka", "http://c/eureka"}},
			server.Options{Access: access.Policy{Anonymous: true}, Transport: c})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		c.peers[name] = s
		c.Serve(name, s)
	}
}

func (c *cluster) stop(names ...string) {
	for _, name := range names {
		c.Cut(name)
		c.peers[name].Close()
	}
}

// listing returns a cache that follows the list of services, as a gateway does.
func listing(t *testing.T, network http.RoundTripper, host string) *registry.Cache {
	cache := registry.NewCache(connect(t, network, host), registry.CacheOptions{})
	t.Cleanup(cache.Close)
	cache.SubscribeServices(func([]string) {})
	settle()
	return cache
}

func announce(t *testing.T, network http.RoundTripper, hosts ...string) {
	t.Cleanup(registry.Announce(connect(t, network, hosts...), instance("ledger", "1"), registry.RegistrationOptions{}).Abandon)
}

func wantRefilling(t *testing.T, cache *registry.Cache, after time.Duration, want bool) {
	t.Helper()
	time.Sleep(after)
	if got := cache.Refilling(); got != want {
		t.Fatalf("at %s, Refilling() = %v", time.Now().Format(time.TimeOnly), got)
	}
}

func TestInstancesReturnSoonAfterEveryPeerRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(cluster)
		c.start(t, hosts...)
		announce(t, c, hosts...)
		for _, outage := range []time.Duration{0, time.Second, 5 * time.Minute} {
			time.Sleep(41 * time.Second)
			c.stop(hosts...)
			time.Sleep(outage)
			c.start(t, hosts...)
			cache := listing(t, c, "c")
			wantRefilling(t, cache, time.Second, true)
			wantRefilling(t, cache, 2*time.Second, true)
			for name, peer := range c.peers {
				if peer.Stats().Instances != 1 {
					t.Fatalf("after an outage of %v, %s lacks the instance", outage, name)
				}
			}
			wantRefilling(t, cache, 28*time.Second, true)
			wantRefilling(t, cache, 5*time.Second, false)
			cache.Close()
		}
	})
}

func TestAFirstStartAndARollingRestartLeaveTheListComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(cluster)
		c.start(t, hosts...)
		announce(t, c, hosts...)
		wantRefilling(t, listing(t, c, "a"), 2100*time.Millisecond, false)
		time.Sleep(time.Minute)
		for _, name := range hosts {
			c.stop(name)
			c.start(t, name)
			cache := listing(t, c, name)
			wantRefilling(t, cache, time.Second, false)
			wantRefilling(t, cache, 3*time.Second, false)
		}
	})
}

func TestAJavaClientsHeartbeatShowsThatTheRegistryRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, s := new(memnet.Network), newServer(t)
		network.Serve("a", s)
		cache := listing(t, network, "a")
		wantRefilling(t, cache, 5*time.Second, false)
		s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/eureka/apps/LEDGER/1", nil))
		wantRefilling(t, cache, 100*time.Millisecond, true)
		wantRefilling(t, cache, 25*time.Second, true)
		wantRefilling(t, cache, 5*time.Second, false)
	})
}

func TestWatchingForARestartAddsLittleLoad(t *testing.T) {
	const heartbeats = 121 // in an hour, with the registration
	for name, tt := range map[string]struct {
		wrap func(http.Handler) http.Handler
		most int64
	}{
		"virga": {func(h http.Handler) http.Handler { return h }, heartbeats + 75},
		"stock": {stock, heartbeats},
		"behind a proxy that refuses long polls": {func(h http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					w.WriteHeader(http.StatusGatewayTimeout)
					return
				}
				h.ServeHTTP(w, r)
			})
		}, 3*heartbeats + 25},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				network, h := new(memnet.Network), tt.wrap(newServer(t))
				var requests atomic.Int64
				network.Serve("a", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					requests.Add(1)
					h.ServeHTTP(w, r)
				}))
				announce(t, network, "a")
				time.Sleep(time.Hour + time.Second)
				if n := requests.Load(); n < heartbeats || n > tt.most {
					t.Errorf("%d requests in an hour, want %d to %d", n, heartbeats, tt.most)
				}
			})
		})
	}
}
