package client

import (
	"testing"
	"testing/synctest"
	"time"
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
