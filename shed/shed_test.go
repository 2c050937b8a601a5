package shed_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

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
