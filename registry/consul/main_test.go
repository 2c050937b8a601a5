package consul_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// heartbeats are settings under which Consul calls no instance.
func heartbeats(a *consultest.Agent) consul.Settings {
	return consul.Settings{Agent: a.Connection, Check: consul.Check{TTL: time.Hour}}
}

func open(t testing.TB, s consul.Settings) *consul.Client {
	t.Helper()
	c, err := consul.New(s)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func newCache(t testing.TB, c *consul.Client, hooks registry.CacheHooks) *registry.Cache {
	cache := registry.NewCache(c, registry.CacheOptions{Hooks: hooks})
	t.Cleanup(cache.Close)
	return cache
}

func instance(service, id string) registry.Instance {
	return registry.Instance{ID: id, Service: service, Host: "127.0.0.1", Port: 9000}
}

func lookUp(t testing.TB, c *consul.Client, service string) []registry.Instance {
	t.Helper()
	instances, _, err := c.Watch(t.Context(), service, 0)
	must(t, err)
	return instances
}

// describe gives "id=STATUS id=STATUS".
func describe(instances []registry.Instance) string {
	var parts []string
	for _, inst := range instances {
		parts = append(parts, fmt.Sprint(inst.ID, "=", inst.Status))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// A follower holds what a cache last said of a service.
type follower struct{ atomic.Pointer[string] }

func follow(cache *registry.Cache, service string) *follower {
	f := new(follower)
	cache.Subscribe(service, func(instances []registry.Instance) { f.Store(new(describe(instances))) })
	return f
}

func (f *follower) await(t testing.TB, want string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("instances %q", want), func() bool {
		got := f.Load()
		return got != nil && *got == want
	})
}

func wantError(t testing.TB, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("error %v, want one that mentions %q", err, mention)
	}
}
