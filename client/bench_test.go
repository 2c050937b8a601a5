package client_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/client"
)

// BenchmarkCall shows what each front adds to a bare net/http transport. The
// server runs in the same process, and is part of every figure.
func BenchmarkCall(b *testing.B) {
	for _, size := range []struct {
		name  string
		bytes int
	}{{"100B", 100}, {"10MB", 10 << 20}} {
		content := []byte(strings.Repeat("x", size.bytes))
		inst := serve(b, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Length"] = []string{strconv.Itoa(len(content))}
			_, _ = w.Write(content)
		})
		c := &caller{t: b, name: uniqueName()}
		c.Client, _ = client.New(c.settings(client.Service{Servers: []string{inst.addr}}), client.Options{})
		defer c.Close()
		bare := &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
		defer bare.CloseIdleConnections()

		for _, front := range []struct {
			name string
			send func(*http.Request) (*http.Response, error)
		}{
			{"bare", func(req *http.Request) (*http.Response, error) {
				req.URL.Host = inst.addr
				return bare.RoundTrip(req)
			}},
			{"raw", c.RoundTrip},
			{"forward", c.forward},
			{"typed", func(req *http.Request) (*http.Response, error) { return c.Fetch(c.name, req) }},
		} {
			b.Run(size.name+"/"+front.name, func(b *testing.B) {
				b.ReportAllocs()
				b.SetParallelism(8)
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						req, _ := http.NewRequest(http.MethodGet, "http://"+c.name+"/", nil)
						resp, err := front.send(req)
						if err != nil {
							b.Error(err)
							return
						}
						_, _ = io.Copy(io.Discard, resp.Body)
						_ = resp.Body.Close()
					}
				})
			})
		}
	}
}
