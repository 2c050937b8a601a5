package shed_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/shed"
)

func TestRoutesAreNamedWithoutTheirIdentifiers(t *testing.T) {
	for path, want := range map[string]string{
		"":                          "GET ",
		"/":                         "GET /",
		"/api/v1/business/get/11":   "GET /api/v1/business/get/*",
		"/shop-01/items/A-1024/":    "GET /shop-01/items/*/",
		"/u/f47ac10b-58cc-4372/bio": "GET /u/*/bio",
		strings.Repeat("/a", 5000):  "GET " + strings.Repeat("/a", 62),
	} {
		if got := shed.RouteName(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}}); got != want {
			t.Errorf("%.40q is named %q, want %q", path, got, want)
		}
	}
}

func FuzzRouteName(f *testing.F) {
	f.Add("/api/v1/get/11")
	f.Add("//*/\x00")
	f.Fuzz(func(t *testing.T, path string) {
		name := shed.RouteName(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}})
		if len(name) > min(len(path)+4, 128) || !strings.HasPrefix(name, "GET ") {
			t.Errorf("%q is named %q", path, name)
		}
	})
}

func idleRequest() (http.Handler, *http.Request) {
	r := httptest.NewRequest(http.MethodGet, "/api/v1/business/get/11", nil)
	httpapi.SetTimeout(r.Header, 5*second)
	return shed.New(shed.Options{}).Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), r
}

func TestAHealthyRequestAllocatesNothing(t *testing.T) {
	h, r := idleRequest()
	if allocs := testing.AllocsPerRun(1000, func() { h.ServeHTTP(nil, r) }); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestDoAllocatesNothing(t *testing.T) {
	s, calls := shed.New(shed.Options{}), 0
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	allocs := testing.AllocsPerRun(1000, func() { _ = s.Do(ctx, "/shop.Orders/Get", func() { calls++ }) })
	if allocs > 0 || calls != 1001 {
		t.Errorf("%v allocations, %d calls", allocs, calls)
	}
}

func TestDoShedsOnlyTheOverloadedRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shed.New(shed.Options{})
		var (
			calls           sync.WaitGroup
			served, refused atomic.Int64
		)
		pool := make(chan struct{}, 4) // serves 200 a second
		call := func(route string, work func(context.Context)) error {
			ctx, cancel := context.WithTimeout(t.Context(), 500*ms)
			defer cancel()
			ran := false
			err := s.Do(ctx, route, func() { ran = true; work(ctx) })
			if ran != (err == nil) {
				t.Errorf("Do = %v, and ran is %v", err, ran)
			}
			return cmp.Or(err, ctx.Err())
		}
		query := func(ctx context.Context) {
			select {
			case pool <- struct{}{}:
				time.Sleep(20 * ms)
				<-pool
			case <-ctx.Done():
			}
		}
		for i := range 6000 { // 600 a second
			calls.Go(func() {
				switch err := call("/shop.V100/Orders", query); {
				case i < 3000:
				case err == nil:
					served.Add(1)
				case errors.Is(err, shed.ErrOverloaded):
					refused.Add(1)
				}
			})
			if err := call("/shop.V100/Stock", func(context.Context) {}); err != nil {
				t.Errorf("the healthy route: %v", err)
			}
			time.Sleep(second / 600)
		}
		calls.Wait()
		if limits := s.Stats().Limits; served.Load() < 950 || refused.Load() < 1900 || len(limits) != 1 || limits[0].Route != "/shop.V100/Orders" {
			t.Errorf("in the last 5 s, %d served and %d refused, with limits %v", served.Load(), refused.Load(), limits)
		}
	})
}

func BenchmarkHealthyRequest(b *testing.B) {
	h, r := idleRequest()
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			h.ServeHTTP(nil, r)
		}
	})
}

func TestAPanicGivesUpItsPlace(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(4, 20*ms)
		f := w.flow(&flow{path: "/orders", work: p.work, timeout: 500 * ms}).open(600, 0, 5*second)
		broken := w.shedder.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		for at := 2 * second; at < 4*second; at += ms {
			w.sleepUntil(at)
			func() {
				defer func() { _ = recover() }()
				broken.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders", nil))
			}()
		}
		w.finish()
		f.wantGoodput(0.95, p.capacity(), 3*second, 5*second)
	})
}
