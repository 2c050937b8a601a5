package gateway_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "from the backend", code) }
}

func counted(n *atomic.Int64, h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n.Add(1)
		h(w, r)
	}
}

func quickTimeout(service string) func(*client.Settings) {
	return func(s *client.Settings) {
		s.Services = map[string]client.Service{service: {ReadTimeout: 200 * time.Millisecond}}
	}
}

func TestFailuresAndFallbacks(t *testing.T) {
	t.Parallel()
	r := newRig(t, quickTimeout("slow"))
	slow, _ := r.backend("slow", testkit.Hang)
	r.backend("rude", testkit.HangUp)
	r.backend("buggy", status(http.StatusInternalServerError))
	r.backend("busy", status(http.StatusServiceUnavailable))
	s := settings{ReadTimeout: 200 * time.Millisecond, Routes: routes{{ID: "absent"}, {ID: "ext", URL: slow.URL}}}
	var provide atomic.Bool
	r.start(s, gateway.Options{Fallbacks: map[string]gateway.Fallback{
		"ABSENT": func(x *gateway.Exchange, cause error) *gateway.Reply {
			if !provide.Load() {
				return nil
			}
			return &gateway.Reply{Body: fmt.Sprint(x.Route.Location, " ", errors.Is(cause, client.ErrNoInstance))}
		},
	}})
	r.expect(map[string]string{"/slow": "504", "/ext": "504", "/rude": "502", "/absent": "503", "/buggy": "500", "/busy": "503"})

	provide.Store(true)
	s.Fallbacks = map[string]gateway.Reply{
		"*":    {Body: `{"success":false,"msg":"error"}`},
		"rude": {Status: http.StatusAccepted, Header: http.Header{"x-degraded": {"yes"}}, Body: "later"},
	}
	r.update(s)
	for path, want := range map[string]string{
		"/slow":   `200 application/json {"success":false,"msg":"error"}`,
		"/rude":   "202 text/plain; charset=utf-8 later",
		"/absent": "200 text/plain; charset=utf-8 absent true",
		"/buggy":  "500 text/plain; charset=utf-8 from the backend\n",
		"/busy":   "503 text/plain; charset=utf-8 from the backend\n",
	} {
		a := r.get(path)
		equal(t, path, fmt.Sprint(a.StatusCode, " ", a.Header.Get("Content-Type"), " ", a.body), want)
	}
	wantHeaders(t, r.get("/rude").Header, headers{"X-Degraded": "yes"})
	equal(t, "a URL has no default fallback", r.get("/ext").where(), "504")
}

func TestCircuitOpensOnFailuresButNotOnA500(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	r := newRig(t)
	r.backend("rude", testkit.HangUp)
	r.backend("buggy", counted(&calls, status(http.StatusInternalServerError)))
	r.start(settings{NoRetry: true})
	testkit.Eventually(t, "the circuit to open", func() bool { return r.get("/rude").where() == "503" })
	for range 60 {
		equal(t, "status", r.get("/buggy").where(), "500")
	}
	equal(t, "calls", calls.Load(), 60)
}

func TestRetryFollowsTheRoute(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	r := newRig(t)
	r.backend("busy", counted(&calls, status(http.StatusServiceUnavailable)))
	r.echoes("half").register(registry.Instance{ID: "dead", Service: "half", Host: "127.0.0.1", Port: testkit.FreePort(t)})
	r.start(settings{NoRetry: true, Routes: routes{{ID: "again", Service: "busy", Retry: new(true)}}})
	for path, want := range map[string]int64{"/busy": 1, "/again": 2} {
		calls.Store(0)
		r.get(path)
		equal(t, path, calls.Load(), want)
	}
	for range 20 {
		equal(t, "never sent, so sent again", r.send(http.MethodPost, "/half", "1\r\na\r\n0\r\n\r\n", "Transfer-Encoding: chunked").seen.Body, "a")
	}
}

func TestPostIsNeverAppliedTwice(t *testing.T) {
	t.Parallel()
	for want, h := range map[string]http.HandlerFunc{"504": testkit.Hang, "502": testkit.HangUp} {
		var charges atomic.Int64
		r := newRig(t, func(s *client.Settings) {
			retry := client.DefaultRetry()
			retry.NextInstance = 2
			if s.Default.Retry = &retry; want == "504" {
				s.Default.ReadTimeout = 200 * time.Millisecond
			}
		})
		first, _ := r.backend("billing", counted(&charges, h))
		second, _ := r.backend("billing", counted(&charges, h))
		r.start(settings{})
		equal(t, "status", r.send(http.MethodPost, "/billing/charges", `{"cents":100}`).where(), want)
		testkit.Eventually(t, "the charge", func() bool { return charges.Load() > 0 })
		first.Close()
		second.Close()
		equal(t, "charges", charges.Load(), 1)
	}
}

func TestUnhealthyInstanceGetsNoCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.backend("ledger", echo("well"))
	_, sick := r.backend("ledger", echo("sick"))
	r.start(settings{})
	reachesSick := func() bool { return r.get("/ledger").seen.Service == "sick" }
	testkit.Eventually(t, "both instances to be in use", reachesSick)

	sick.Status = registry.Down
	r.register(sick)
	testkit.Eventually(t, "the client to hear", func() bool { return len(r.client.Stats()[0].Instances) == 1 })
	for range 50 {
		equal(t, "instance", r.get("/ledger").where(), "well /")
	}
	sick.Status = registry.Up
	r.register(sick)
	testkit.Eventually(t, "the instance to rejoin", reachesSick)
}

func TestSemaphore(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}, 2), make(chan struct{})
	r := newRig(t).echoes("other")
	r.backend("narrow", func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-release
	})
	r.start(settings{MaxConcurrent: map[string]int{"*": 1, "NARROW": 2}})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(release)
	for range 2 {
		wg.Go(func() { equal(t, "admitted", r.get("/narrow").where(), "200") })
		receive(t, "the call", arrived)
	}
	r.expect(map[string]string{"/narrow": "503", "/other": "other /"})
}

func TestClientMayShortenTheDeadlineButNotLengthenIt(t *testing.T) {
	t.Parallel()
	const own = 20 * time.Second
	r := newRig(t, func(s *client.Settings) { s.Default.ReadTimeout = own }).echoes("shop").start(settings{})
	for header, most := range map[string]time.Duration{
		"X-Other: 1": own, "X-Request-Timeout-Ms: 9000": 9 * time.Second, "X-Request-Timeout-Ms: 3600000": own,
		"X-Request-Timeout-Ms: 9223372036854": own, "X-Request-Timeout-Ms: soon": own, "X_Request_Timeout_Ms: 3600000": own,
	} {
		h := r.get("/shop", header).seen.Header
		if left, ok := httpapi.Timeout(h); !ok || left > most || left < most/4 || h.Get("X_Request_Timeout_Ms") != "" {
			t.Errorf("%s: the backend got %v, want at most %v", header, h, most)
		}
	}
	r.expect(map[string]string{"/shop": "504"}, "X-Request-Timeout-Ms: 0")
}

func TestClientsDeadlineCannotOpenTheCircuit(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	const own = 2 * time.Second
	r := newRig(t, func(s *client.Settings) {
		s.Default = client.Service{ConnectTimeout: own / 4, ReadTimeout: own, Retry: &client.Retry{}}
	})
	r.backend("shop", httpapi.Deadline(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slow" {
			<-req.Context().Done()
			httpapi.WriteError(w, req.WithContext(httpapi.WithErrorHook(req.Context(), func(*http.Request, int, error) {})), req.Context().Err())
			return
		}
		echo("shop")(w, req)
	})).ServeHTTP)
	r.start(settings{Fallbacks: map[string]gateway.Reply{"*": {}}})
	for _, ms := range []int{0, 1, 10, 1400} {
		var wg sync.WaitGroup
		for range 40 {
			wg.Go(func() {
				equal(t, fmt.Sprint(ms, " ms"), r.get("/shop/slow", fmt.Sprint("X-Request-Timeout-Ms: ", ms)).where(), "504")
			})
		}
		wg.Wait()
		equal(t, "breaker", r.get("/shop/a").where(), "shop /a")
	}
}
