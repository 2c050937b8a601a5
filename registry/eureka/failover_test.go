package eureka_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/memnet"
)

func TestAFrozenServerIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, s := new(memnet.Network), newServer(t)
		network.Serve("a", s)
		network.Serve("b", s)
		c, provider := connect(t, network, "a", "down", "b"), connect(t, network, "a", "b")
		h := follow(t, c, "ledger")
		time.Sleep(time.Second)
		network.Freeze("a")
		time.Sleep(4 * time.Second)

		// A deadline shorter than the read timeout still reaches the next server.
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if err := provider.Register(ctx, instance("ledger", "1")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(7 * time.Second)
		h.is(t, "[] [1]")
	})
}

func TestTheViewDoesNotGoBackOnAPeerThatIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, a, b := new(memnet.Network), newServer(t), newServer(t)
		network.Serve("a", a)
		network.Serve("b", b)
		atA, atB := connect(t, network, "a"), connect(t, network, "b")
		each(t, atB.Register, "ledger", "left", "sick", "stale")
		time.Sleep(time.Second)
		each(t, atA.Register, "ledger", "left", "new", "sick", "stale")
		h := follow(t, connect(t, network, "a", "b"), "ledger")
		settle()
		each(t, atA.Deregister, "ledger", "left")
		settle()
		sick := instance("ledger", "sick")
		sick.Status = registry.Down
		if err := atA.Register(t.Context(), sick); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		told := "[left new sick stale] [new sick stale] [new -sick stale]"

		// What the peer does know of is believed at once.
		each(t, atB.Register, "ledger", "stale")
		each(t, atB.Deregister, "ledger", "stale")
		a.Close()
		time.Sleep(time.Second)
		told += " [new -sick]"
		h.is(t, told)
		each(t, atB.Register, "ledger", "sick")
		each(t, atB.Deregister, "ledger", "left")
		time.Sleep(time.Second)
		told += " [new sick]"
		h.is(t, told)

		// An instance that it never hears of has missed its heartbeats.
		time.Sleep(45 * time.Second)
		h.is(t, told+" [sick]")
	})
}

func TestAnOutageIsReportedAndARestartIsNotMistakenForRemovals(t *testing.T) {
	for name, wrap := range map[string]func(http.Handler) http.Handler{"virga": func(h http.Handler) http.Handler { return h }, "stock": stock} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				network := new(memnet.Network)
				c := connect(t, network, "a")
				h := follow(t, c, "ledger")
				time.Sleep(time.Minute + time.Millisecond)
				s := newServer(t)
				other := new(memnet.Network)
				other.Serve("a", s)
				each(t, connect(t, other, "a").Register, "ledger", "1")
				network.Serve("a", wrap(s))
				time.Sleep(3 * time.Second)
				h.is(t, "! [1]")

				network.Serve("a", wrap(newServer(t)))
				time.Sleep(31 * time.Second)
				h.is(t, "! [1] ! []")
			})
		})
	}
}

func TestAnInstanceReturnsWholeToAWipedRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := new(memnet.Network)
		network.Serve("a", newServer(t))
		inst := instance("ledger", "1")
		inst.Metadata = map[string]string{"zone": "north"}
		reg := registry.Announce(connect(t, network, "a"), inst, registry.RegistrationOptions{})
		defer reg.Close(t.Context())
		settle()

		s := newServer(t)
		network.Serve("a", s)
		time.Sleep(31 * time.Second)
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/eureka/apps/LEDGER/1", nil))
		for _, want := range []string{"<zone>north<", "<healthCheckUrl>http://127.0.0.1:8081/actuator/health<", "<status>UP<"} {
			if !strings.Contains(w.Body.String(), want) {
				t.Errorf("%s lacks %s", w.Body, want)
			}
		}
	})
}

func TestPeersBehindOneAddressAreFollowedCalmly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, peers := new(memnet.Network), []http.Handler{newServer(t), newServer(t)}
		var requests atomic.Int64
		network.Serve("a", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { peers[requests.Add(1)%2].ServeHTTP(w, r) }))
		c := connect(t, network, "a")
		each(t, c.Register, "ledger", "1", "1")
		h := follow(t, c, "ledger")
		time.Sleep(30 * time.Second)
		if h.is(t, "[1]"); requests.Load() > 40 {
			t.Errorf("%d requests in 30 s", requests.Load())
		}
	})
}

func TestAServerThatAnswersAtOnceIsNotHammered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, s := new(memnet.Network), newServer(t)
		traffic := &tap{next: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			over, cancel := context.WithCancel(r.Context())
			cancel()
			s.ServeHTTP(w, r.WithContext(over))
		})}
		network.Serve("a", traffic)
		c := connect(t, network, "a")
		h := follow(t, c, "ledger")
		time.Sleep(5 * time.Second)
		each(t, c.Register, "ledger", "1")
		time.Sleep(300 * time.Millisecond)
		h.is(t, "[] [1]")
		if paths, _ := traffic.take(); len(paths) > 30 {
			t.Errorf("%d requests in 5 s", len(paths))
		}
	})
}

func TestAProxysPageIsNoEmptyRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := new(memnet.Network)
		network.Serve("a", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") }))
		h := follow(t, connect(t, network, "a"), "ledger")
		time.Sleep(time.Second)
		h.is(t, "!")
	})
}
