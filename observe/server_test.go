package observe_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe"
)

const requests = "http_server_requests_seconds_count"

func TestRequestsAreCountedByPatternAndNeverByWhatClientsSend(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", answering(200))
	mux.Handle("/teams/{id}/", answering(503))
	h := o.Handler(mux)
	for i := range 50 {
		serve(h, "GET", fmt.Sprint("/users/secret", i))
		serve(h, "GET", fmt.Sprint("/secret", i))
		serve(h, fmt.Sprint("SECRET", i), "/teams/1/")
		serve(h, "GET", fmt.Sprint("/teams/secret", i)) // redirected
		serve(h, "CONNECT", fmt.Sprint("/teams/secret", i))
	}
	expectSeries(t, o,
		requests+`{error="none",exception="none",method="GET",outcome="SUCCESS",status="200",uri="/users/{id}"} 50`,
		requests+`{error="none",exception="none",method="GET",outcome="CLIENT_ERROR",status="404",uri="NOT_FOUND"} 50`,
		requests+`{error="none",exception="none",method="OTHER",outcome="SERVER_ERROR",status="503",uri="/teams/{id}/"} 50`,
		`virga_server_active_requests 0`)
	if page := linesOf(scrape(o), requests); strings.Contains(strings.ToLower(page), "secret") {
		t.Errorf("a client chose a label:\n%s", page)
	}
	if served, failed := o.Served(); served != 250 || failed != 50 {
		t.Errorf("Served() = %d, %d", served, failed)
	}
}

func TestSeriesStayBoundedWhenARouterNamesRoutesByPath(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	h := o.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { observe.SetRoute(w, r.URL.Path) }))
	serve(h, "GET", "/%ff")
	var wg sync.WaitGroup
	for worker := range 2 {
		wg.Go(func() {
			for i := range series.Max {
				serve(h, "GET", fmt.Sprint("/", worker, "/", i))
			}
		})
	}
	wg.Wait()
	page := linesOf(scrape(o), requests)
	if n := strings.Count(page, "\n"); n < series.Max || n > series.Max+3 || !strings.Contains(page, `uri="OTHER"`) {
		t.Errorf("%d series", n)
	}
}

func TestTypedHandlersNameTheirRouteFromBehindMiddleware(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", httpapi.Handle(200, func(*httpapi.Params) int { return 0 }, func(context.Context, int) (int, error) { return 1, nil }))
	serve(o.Handler(httpapi.Deadline(mux)), "GET", "/users/7", httpapi.TimeoutHeader, "60000")
	expectSeries(t, o, requests+`{error="none",exception="none",method="GET",outcome="SUCCESS",status="200",uri="/users/{id}"} 1`)
}

func TestTheStatusIsWhatTheClientGot(t *testing.T) {
	for name, c := range map[string]struct {
		handler func(http.ResponseWriter, context.CancelFunc)
		status  string
	}{
		"silent": {func(http.ResponseWriter, context.CancelFunc) {}, "200"},
		"early hints": {func(w http.ResponseWriter, _ context.CancelFunc) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
		}, "201"},
		"too late": {func(w http.ResponseWriter, _ context.CancelFunc) {
			_, _ = w.Write([]byte("x"))
			w.WriteHeader(http.StatusInternalServerError)
		}, "200"},
		"panic":         {func(http.ResponseWriter, context.CancelFunc) { panic("boom") }, "500"},
		"client leaves": {func(_ http.ResponseWriter, leave context.CancelFunc) { leave() }, "499"},
	} {
		o := newObserver(t, observe.Settings{}, observe.Options{})
		ctx, leave := context.WithCancel(t.Context())
		func() {
			defer func() {
				if panicked := recover() != nil; panicked != (name == "panic") {
					t.Errorf("%s: panicked = %v", name, panicked)
				}
			}()
			o.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { c.handler(w, leave) })).
				ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", "/", nil))
		}()
		leave()
		if got := linesOf(scrape(o), requests); !strings.Contains(got, `status="`+c.status+`"`) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

// A readerFrom is a ResponseWriter that can use sendfile.
type readerFrom struct {
	http.ResponseWriter
	used bool
}

func (w *readerFrom) ReadFrom(r io.Reader) (int64, error) {
	w.used = true
	return io.Copy(w.ResponseWriter, r)
}

func TestTheResponseWriterLosesNothing(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	mux := http.NewServeMux()
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(testkit.MaxWait)); err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	mux.HandleFunc("/hijack", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nfirst")
	})
	mux.HandleFunc("/copy", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, strings.NewReader("first"), 5) })

	server := httptest.NewServer(o.Handler(mux))
	defer server.Close()
	for _, path := range []string{"/stream", "/hijack", "/copy"} {
		resp, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(io.LimitReader(resp.Body, 5)); string(got) != "first" {
			t.Errorf("%s gave %q, %v", path, got, err)
		}
		_ = resp.Body.Close()
	}
	testkit.Eventually(t, "the hijacked request", func() bool { return strings.Contains(scrape(o), `status="101",uri="/hijack"`) })

	w := &readerFrom{ResponseWriter: httptest.NewRecorder()}
	if o.Handler(mux).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/copy", nil)); !w.used {
		t.Error("ReadFrom was not passed on")
	}
}

func TestLabelsReachEveryMetric(t *testing.T) {
	o := newObserver(t, observe.Settings{Labels: map[string]string{"application": "shop", "version": "2"}}, observe.Options{})
	o.Registerer().MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "orders_total"}))
	expectSeries(t, o, `orders_total{application="shop",version="2"} 0`, `virga_server_active_requests{application="shop",version="2"} 0`)

	for _, name := range []string{"status", "le", "", "__name__"} {
		if _, err := observe.New(observe.Settings{Labels: map[string]string{name: "x"}}, observe.Options{}); err == nil {
			t.Errorf("the label %q was accepted", name)
		}
	}
}

func TestWhatIsOffMeasuresNothingAndAllocatesNothing(t *testing.T) {
	o := newObserver(t, observe.Settings{NoMetrics: true, NoTraceIDs: true}, observe.Options{})
	h, w, r := o.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	if n := testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	if page := scrape(o); page != "" {
		t.Errorf("metrics:\n%s", page)
	}
}
