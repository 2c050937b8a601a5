package client

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func TestUnusedServicesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New(Settings{Services: map[string]Service{"listed": {Servers: []string{"127.0.0.1:1"}}}}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		add := func(key serviceKey) {
			if _, err := c.findOrAdd(key, false); err != nil {
				t.Fatal(err)
			}
		}
		add(serviceKey{name: "listed"})
		add(serviceKey{name: "gone"})
		add(serviceKey{name: "route", url: "http://127.0.0.1:1"})
		add(serviceKey{name: "used", url: "http://127.0.0.1:1"})
		c.find(serviceKey{name: "used", url: "http://127.0.0.1:1"}).calls.Add(1)
		time.Sleep(unusedTimeout + time.Second)
		add(serviceKey{name: "new"})
		if stats := c.Stats(); len(stats) != 3 || stats[0].Service != "listed" || stats[1].Service != "new" || stats[2].Service != "used" {
			t.Errorf("stats = %+v", stats)
		}
	})
}

func TestAServiceThatIsDownIsKeptUntilItLeavesTheRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := static.New(registry.Instance{Service: "stock", Host: "127.0.0.1", Port: 1, Status: registry.Down})
		cache := registry.NewCache(reg, registry.CacheOptions{})
		defer cache.Close()
		gone := make(chan string, 1)
		c, err := New(Settings{}, Options{Discovery: cache, Hooks: Hooks{ServiceGone: func(name string) { gone <- name }}})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		if _, err := c.lookup(t.Context(), "stock"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * unusedTimeout)
		if len(c.Stats()) != 1 {
			t.Fatal("it was forgotten while the registry had it")
		}
		reg.Set("stock", nil)
		time.Sleep(departedTimeout + time.Second)
		if stats := c.Stats(); len(stats) != 0 || len(gone) != 1 {
			t.Errorf("stats = %+v after %d calls of ServiceGone, want none after 1", stats, len(gone))
		}
	})
}
