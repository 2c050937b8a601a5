// Package gateway_test measures the gateway: route matching, a small request
// beside httputil.ReverseProxy, and memory during a large transfer.
package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"runtime/metrics"
	"strconv"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
)

func newGateway(b *testing.B, s gateway.Settings, opts gateway.Options, backends ...string) *gateway.Gateway {
	b.Helper()
	calls, err := client.New(client.Settings{Default: client.Service{Servers: backends}}, client.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(calls.Close)
	g, err := gateway.New(calls, s, opts)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(g.Close)
	return g
}

func serve(b *testing.B, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	b.Cleanup(s.Close)
	return s
}

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

func routes(n int, pattern string) []gateway.Route {
	all := make([]gateway.Route, n)
	for i := range all {
		all[i] = gateway.Route{ID: fmt.Sprint("r", i), Path: fmt.Sprintf(pattern, i)}
	}
	return all
}

// BenchmarkRouting is all that the gateway itself does for a request to the
// last route declared. A filter answers in place of the backend.
func BenchmarkRouting(b *testing.B) {
	for _, shape := range []struct{ name, pattern string }{{"literal", "/service-%04d/**"}, {"wildcard", "/*/service-%04d/**"}, {"predicates", "/api/service-%04d/**"}} {
		for _, n := range []int{10, 1000, 10_000} {
			b.Run(fmt.Sprintf("%s/routes=%d", shape.name, n), func(b *testing.B) {
				var chosen string
				answer := &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}
				declared := routes(n, shape.pattern)
				for i := 0; shape.name == "predicates" && i < n; i++ {
					r := &declared[i]
					r.Path, r.Predicates, r.Filters = "", gateway.Define("Path="+r.Path, "Method=GET"), gateway.Define("StripPrefix=2")
				}
				g := newGateway(b, gateway.Settings{Prefix: "/api", Routes: declared}, gateway.Options{Filters: gateway.Filters{
					AfterRouting: []gateway.Filter{func(x *gateway.Exchange) error {
						chosen, x.Response = x.Route.ID, answer
						return nil
					}},
				}})
				path := fmt.Sprintf(map[string]string{"literal": "/api/", "predicates": "/api/", "wildcard": "/api/acme/"}[shape.name]+"service-%04d/orders/7", n-1)
				w, r := discard{http.Header{}}, httptest.NewRequest(http.MethodGet, path, nil)
				b.ReportAllocs()
				for b.Loop() {
					g.ServeHTTP(w, r)
				}
				if chosen != fmt.Sprint("r", n-1) {
					b.Fatalf("the request took route %q", chosen)
				}
			})
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("routes=", n), func(b *testing.B) {
			s := gateway.Settings{Routes: routes(n, "/service-%d/**")}
			g := newGateway(b, s, gateway.Options{})
			for b.Loop() {
				if err := g.Update(s); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkSmallRequest includes the work of the backend, which is in the same
// process and the same for both proxies.
func BenchmarkSmallRequest(b *testing.B) {
	backend := serve(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":11,"name":"ann"}`)
	}))
	target, _ := url.Parse(backend.URL)
	for _, proxy := range []struct {
		name    string
		handler http.Handler
	}{
		{"virga", newGateway(b, gateway.Settings{Routes: []gateway.Route{{ID: "users"}}}, gateway.Options{}, backend.URL)},
		{"virga-filters", newGateway(b, gateway.Settings{Routes: []gateway.Route{{
			ID: "users", Predicates: gateway.Define("Path=/users/**"), ReadTimeout: time.Hour,
			Filters: gateway.Define("StripPrefix=1", "AddRequestHeader=X-Edge,shop", "AddResponseHeader=X-Served-By,gateway"),
		}}}, gateway.Options{}, backend.URL)},
		{"ReverseProxy", &httputil.ReverseProxy{Transport: backend.Client().Transport, Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
		}}},
	} {
		b.Run(proxy.name, func(b *testing.B) {
			r := httptest.NewRequest(http.MethodGet, "/users/get/11", nil)
			r.Header.Set("Accept", "application/json")
			b.ReportAllocs()
			for b.Loop() {
				w := httptest.NewRecorder()
				if proxy.handler.ServeHTTP(w, r); w.Code != http.StatusOK {
					b.Fatal(w.Code, w.Body)
				}
			}
		})
	}
}

// zeros is an endless body that notes the heap's high point as it is read.
type zeros struct {
	reads int
	peak  uint64
}

func heap() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func (z *zeros) Read(p []byte) (int, error) {
	if z.reads++; z.reads%64 == 1 {
		z.peak = max(z.peak, heap())
	}
	clear(p)
	return len(p), nil
}

// BenchmarkTransfer reports how far the heap of the whole process, with client
// and backend, rises while a body passes through the gateway.
func BenchmarkTransfer(b *testing.B) {
	for _, direction := range []string{"upload", "download"} {
		for _, size := range []int64{16 << 20, 1 << 30} {
			b.Run(fmt.Sprintf("%s/%dMiB", direction, size>>20), func(b *testing.B) {
				source := new(zeros)
				backend := serve(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					n, _ := io.Copy(io.Discard, r.Body)
					w.Header().Set("X-Received", strconv.FormatInt(n, 10))
					_, _ = io.CopyN(w, source, size-n)
				}))
				front := serve(b, newGateway(b, gateway.Settings{Routes: []gateway.Route{{ID: "files"}}}, gateway.Options{}, backend.URL))
				runtime.GC()
				before := heap()
				b.SetBytes(size)
				b.ReportAllocs()
				for b.Loop() {
					var body io.Reader
					if direction == "upload" {
						body = io.LimitReader(source, size)
					}
					resp, err := front.Client().Post(front.URL+"/files/big", "application/octet-stream", body)
					if err != nil {
						b.Fatal(err)
					}
					down, err := io.Copy(io.Discard, resp.Body)
					_ = resp.Body.Close()
					up, _ := strconv.ParseInt(resp.Header.Get("X-Received"), 10, 64)
					if err != nil || direction == "upload" && up != size || up+down != size {
						b.Fatalf("%d bytes went up and %d came down: %v", up, down, err)
					}
				}
				b.ReportMetric(float64(max(source.peak, before)-before)/1024, "heap-rise-KiB")
			})
		}
	}
}
