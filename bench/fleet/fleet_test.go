// Package fleet measures how fast a push reaches a running fleet.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	busserver "github.com/virga/virga/bus/server"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func shop(keys, fee int) gittest.Files {
	text := fmt.Appendf(nil, "fee: %d\n", fee)
	for i := range keys - 1 {
		if i%10 == 0 {
			text = fmt.Appendf(text, "group%d:\n", i/10)
		}
		text = fmt.Appendf(text, "  key%d: value %[1]d\n", i)
	}
	return gittest.Files{"shop.yml": string(text)}
}

// platform is a git host over HTTP, a bus and a config server.
type platform struct {
	repo              *gittest.Repo
	host              *gittest.Host
	busURL, configURL string
}

func startPlatform(b *testing.B, files gittest.Files) *platform {
	nats, err := busserver.Start(busserver.Settings{}, busserver.Options{})
	must(b, err)
	b.Cleanup(nats.Close)
	p := &platform{repo: gittest.New(b, files), busURL: nats.URL()}
	git := server.Git{Username: gittest.Username, Password: gittest.Password, CloneOnStart: true}
	p.host, git.URI = p.repo.Serve()

	srv, err := server.New(b.Context(), server.Settings{Git: git}, server.Options{Refresh: p.connect(b, "config", nil).Refresh})
	must(b, err)
	b.Cleanup(srv.Close)
	web := httptest.NewServer(srv)
	b.Cleanup(web.Close)
	p.configURL = web.URL
	return p
}

func (p *platform) connect(b *testing.B, app string, refresh func(context.Context) (string, error)) *bus.Bus {
	conn, err := bus.Connect(bus.Settings{URLs: []string{p.busURL}, ID: bus.NewID(app, 8080)}, bus.Options{Refresh: refresh})
	must(b, err)
	b.Cleanup(conn.Close)
	return conn
}

func (p *platform) options() configcenter.Options {
	return configcenter.Options{Name: "shop", Args: []string{"--spring.cloud.config.uri=" + p.configURL}}
}

// BenchmarkPush times the way from a webhook to the last instance holding the
// new value. Each instance has its own connections to the bus and the config
// server, and all share this process and its processors with both.
func BenchmarkPush(b *testing.B) {
	const keys = 100
	for _, instances := range []int{10, 500} {
		b.Run(fmt.Sprint("instances=", instances), func(b *testing.B) {
			p := startPlatform(b, shop(keys, 0))
			changed := make(chan struct{}, instances)
			configs, errs := make([]*configcenter.Config, instances), make([]error, instances)
			var loading sync.WaitGroup
			for i := range instances {
				loading.Go(func() { configs[i], errs[i] = configcenter.Load(b.Context(), p.options()) })
			}
			loading.Wait()
			must(b, errors.Join(errs...))
			for _, c := range configs {
				b.Cleanup(c.Close)
				c.OnChange(func([]string) { changed <- struct{}{} })
				p.connect(b, "shop", func(ctx context.Context) (string, error) {
					_, err := c.Refresh(ctx)
					return c.Status().Version, err
				})
			}

			var (
				worst             time.Duration
				fetches, listings int64
			)
			for fee := 1; b.Loop(); fee++ {
				b.StopTimer()
				time.Sleep(500 * time.Millisecond) // pushes are not back to back
				p.repo.Commit(shop(keys, fee))
				p.host.Fetches.Store(0)
				p.host.Listings.Store(0)
				b.StartTimer()

				start := time.Now()
				p.hook(b)
				timeLimit := time.After(testkit.MaxWait)
				for range instances {
					select {
					case <-changed:
					case <-timeLimit:
						b.Fatal("an instance did not get the commit")
					}
				}
				worst = max(worst, time.Since(start))
				fetches += p.host.Fetches.Load()
				listings += p.host.Listings.Load()
			}
			b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
			b.ReportMetric(float64(fetches)/float64(b.N), "fetches/op")
			b.ReportMetric(float64(listings)/float64(b.N), "ref-listings/op")
		})
	}
}

func (p *platform) hook(b *testing.B) {
	req, err := http.NewRequestWithContext(b.Context(), http.MethodPost, p.configURL+"/monitor",
		strings.NewReader(`{"ref":"refs/heads/main","commits":[{"modified":["shop.yml"]}]}`))
	must(b, err)
	req.Header.Set("X-GitHub-Event", "push")
	resp, err := http.DefaultClient.Do(req)
	must(b, err)
	resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		b.Fatal(resp.Status)
	}
}

// BenchmarkLoad times a configuration's way from a file that the server has not
// seen to a client's snapshot. The time for each key should not grow with size.
func BenchmarkLoad(b *testing.B) {
	for _, keys := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			dir := b.TempDir()
			srv, err := server.New(b.Context(), server.Settings{Folders: []string{dir}}, server.Options{})
			must(b, err)
			defer srv.Close()
			web := httptest.NewServer(srv)
			defer web.Close()
			p := platform{configURL: web.URL}

			for fee := 0; b.Loop(); fee++ {
				b.StopTimer()
				shop(keys, fee).Write(b, dir)
				b.StartTimer()
				snapshot, err := configcenter.Read(b.Context(), p.options())
				must(b, err)
				if got, _ := snapshot.Lookup("fee"); got.Value != fmt.Sprint(fee) {
					b.Fatalf("fee is %q, not %d", got.Value, fee)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
		})
	}
}
