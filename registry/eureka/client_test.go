package eureka_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/registry/eureka/internal/memnet"
	"github.com/virga/virga/registry/eureka/server"
	"github.com/virga/virga/registry/registrytest"
)

func TestContract(t *testing.T) {
	for name, wrap := range map[string]func(http.Handler) http.Handler{"virga": func(h http.Handler) http.Handler { return h }, "stock": stock} {
		t.Run(name, func(t *testing.T) {
			var current atomic.Pointer[server.Server]
			registrytest.Run(t, registrytest.Harness{
				Open: func(t *testing.T) registrytest.Driver {
					current.Store(newServer(t))
					web := httptest.NewServer(wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) })))
					t.Cleanup(web.Close)
					return newClient(t, eureka.Settings{URLs: []string{web.URL + "/eureka/"}, FetchInterval: 10 * time.Millisecond}, eureka.Options{})
				},
				Wipe: func(t *testing.T) { current.Swap(newServer(t)).Close() },
			})
		})
	}
}

func TestFiftyServicesShareAConnection(t *testing.T) {
	var opened atomic.Int64
	s := newServer(t)
	web := httptest.NewUnstartedServer(s)
	web.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	web.Start()
	t.Cleanup(web.Close)
	c := newClient(t, eureka.Settings{URLs: []string{web.URL + "/eureka/"}}, eureka.Options{})
	for i := range 50 {
		h := follow(t, c, fmt.Sprint("service-", i))
		testkit.Eventually(t, "a first answer", func() bool { return h.String() == "[]" })
	}
	testkit.Eventually(t, "one long poll", func() bool { return s.Stats().Watchers == 1 })
	// Two do: the poll's, and one to end it. A stalled machine costs a few more.
	if n := opened.Load(); n > 10 {
		t.Errorf("%d connections were opened", n)
	}
}

func TestAWatcherPaysOnlyForItsServices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, traffic := new(memnet.Network), &tap{next: newServer(t)}
		network.Serve("a", traffic)
		c := connect(t, network, "a")
		for i := range 100 {
			each(t, c.Register, fmt.Sprint("service-", i), "1", "2")
		}
		sent := func(want int) {
			t.Helper()
			settle()
			if _, got := traffic.take(); got != want {
				t.Fatalf("%d instances were sent, want %d", got, want)
			}
		}
		h := follow(t, c, "Service-7")
		sent(2)
		each(t, c.Register, "service-8", "3")
		sent(0)
		each(t, c.Register, "service-7", "3")
		sent(1)
		each(t, c.Deregister, "service-7", "1")
		sent(1)
		h.is(t, "[1 2] [1 2 3] [2 3]") // each within a moment

		if names, _, err := c.Services(t.Context(), 0); len(names) != 100 || err != nil {
			t.Errorf("%d names, %v", len(names), err)
		}
		sent(0)
		if _, _, err := c.Watch(t.Context(), "service-9", 0); err != nil {
			t.Fatal(err)
		}
		sent(2)
		time.Sleep(70 * time.Second)
		each(t, c.Register, "service-9", "3") // which nobody watches any more
		sent(0)
		if got, _, _ := c.Watch(t.Context(), "service-9", 0); describe(got) != "[1 2 3]" {
			t.Errorf("watched again: %s", describe(got))
		}
	})
}

func TestMoreServicesThanAHeaderHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := new(memnet.Network)
		network.Serve("a", newServer(t))
		c := connect(t, network, "a")
		name := func(i int) string { return fmt.Sprint(strings.Repeat("long-", 80), i) }
		var histories []*history
		for i := range 60 {
			each(t, c.Register, name(i), "1")
		}
		for i := range 60 {
			histories = append(histories, follow(t, c, name(i)))
			time.Sleep(10 * time.Millisecond)
		}
		for i, h := range histories {
			each(t, c.Register, name(i), "2")
			settle()
			h.is(t, "[1] [1 2]")
		}
	})
}

func TestPollingAStockServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delta atomic.Pointer[http.HandlerFunc]
		s := stock(newServer(t))
		network, traffic := new(memnet.Network), &tap{next: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if h := delta.Load(); h != nil && strings.HasSuffix(r.URL.Path, "/delta") {
				h.ServeHTTP(w, r)
			} else {
				s.ServeHTTP(w, r)
			}
		})}
		network.Serve("a", traffic)
		c := connect(t, network, "a")
		fetched := func(want ...string) {
			t.Helper()
			time.Sleep(30 * time.Second)
			settle()
			if got, _ := traffic.take(); !slices.Equal(got, want) {
				t.Fatalf("fetched %q, want %q", got, want)
			}
			each(t, c.Renew, "ledger", "1")
		}
		each(t, c.Register, "ledger", "1")
		h := follow(t, c, "ledger")
		follow(t, c, "stock")
		settle()
		each(t, c.Register, "ledger", "2")
		fetched("apps/", "apps/delta")

		each(t, c.Register, "ledger", "3")
		delta.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"applications":{"apps__hashcode":"UP_3_","application":[]}}`)
		})))
		fetched("apps/delta", "apps/")

		each(t, c.Deregister, "ledger", "2")
		delta.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })))
		fetched("apps/delta", "apps/")
		h.is(t, "[1] [1 2] [1 2 3] [1 3]")
	})
}

func TestServicesAreVirtualAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := new(memnet.Network)
		network.Serve("a", newServer(t))
		c := connect(t, network, "a")
		canary := newClient(t, eureka.Settings{URLs: []string{"http://a/eureka"}, Instance: eureka.InstanceSettings{VirtualHost: "canary, Books"}}, eureka.Options{Transport: network})
		each(t, canary.Register, "ledger", "2")
		ledger, books := follow(t, c, "ledger"), follow(t, c, "books")
		settle()
		each(t, c.Register, "ledger", "1")
		settle()
		each(t, c.Register, "ledger", "2")
		settle()
		ledger.is(t, "[2] [1] [1 2]")
		books.is(t, "[2] []")
	})
}

func TestPropagation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, s := new(memnet.Network), newServer(t)
		network.Serve("virga", s)
		network.Serve("stock", stock(s))
		c, poller := connect(t, network, "virga"), connect(t, network, "stock")
		is := func(c *eureka.Client, want time.Duration) {
			t.Helper()
			each(t, c.Register, "ledger", "1")
			if got := c.Propagation(); got != want {
				t.Errorf("Propagation = %v, want %v", got, want)
			}
		}
		follow(t, c, "ledger")
		time.Sleep(time.Minute)
		is(c, 500*time.Millisecond)
		is(poller, 100*time.Second)
		follow(t, poller, "ledger")
		time.Sleep(time.Minute)
		is(c, 70*time.Second)
	})
}

func TestCredentials(t *testing.T) {
	s, err := server.New(server.Settings{}, server.Options{Access: access.Policy{Username: "ops", Password: "s3:cr@t"}})
	if err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(s)
	defer web.Close()
	defer s.Close()
	with := func(password string) string {
		return "http://ops:" + password + "@" + web.Listener.Addr().String() + "/eureka/"
	}

	var log bytes.Buffer
	opts := eureka.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	each(t, newClient(t, eureka.Settings{URLs: []string{with("s3wrong"), with("s3:cr@t")}}, opts).Register, "ledger", "1")
	_, _, err = newClient(t, eureka.Settings{URLs: []string{with("s3wrong")}}, opts).Watch(t.Context(), "ledger", 0)
	for _, text := range []string{log.String(), fmt.Sprint(err)} {
		if !strings.Contains(text, "401") || strings.Contains(text, "s3") {
			t.Errorf("want the cause and no password: %s", text)
		}
	}
}

func TestCloseEndsWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := new(memnet.Network)
		network.Freeze("a")
		c := connect(t, network, "a")
		time.AfterFunc(time.Second, c.Close)
		if _, _, err := c.Watch(t.Context(), "ledger", 0); !errors.Is(err, registry.ErrClosed) {
			t.Error(err)
		}
	})
}

func TestSettingsAreChecked(t *testing.T) {
	urls := []string{"http://localhost/eureka"}
	for cause, s := range map[string]eureka.Settings{
		"no service URL": {},
		"URL 2 of 2":     {URLs: []string{urls[0], "localhost:8761"}},
		"negative":       {URLs: urls, ReadTimeout: -1},
		"would run out":  {URLs: urls, Instance: eureka.InstanceSettings{LeaseDuration: time.Second}},
	} {
		if _, err := eureka.New(s, eureka.Options{}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
