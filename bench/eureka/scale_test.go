package eureka_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hudl/fargo"
	"github.com/op/go-logging"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/registry/eureka/server"
)

const (
	instances = 10_000
	services  = 500
	watchers  = 500

	serveVariable = "VIRGA_BENCH_SERVE_REGISTRY"
)

// TestMain doubles as the registry, whose memory is then a process's own.
func TestMain(m *testing.M) {
	if os.Getenv(serveVariable) == "" {
		m.Run()
		return
	}
	handler, err := server.New(server.Settings{}, server.Options{})
	if err != nil {
		panic(err)
	}
	fmt.Println(httptest.NewServer(handler).URL + "/eureka")
	_, _ = io.Copy(io.Discard, os.Stdin) // until the benchmark ends
}

func service(i int) string { return fmt.Sprint("service-", i%services) }

func instance(i int) registry.Instance {
	return registry.Instance{
		ID: fmt.Sprintf("127.0.0.1:%s:%d", service(i), 20000+i), Service: service(i), Host: "127.0.0.1", Port: 20000 + i,
		Zone: "north", Metadata: map[string]string{"management.port": "9001", "version": "2.10.4"},
	}
}

func connect(b *testing.B, url string) *eureka.Client {
	c, err := eureka.New(eureka.Settings{URLs: []string{url}}, eureka.Options{})
	must(b, err)
	b.Cleanup(c.Close)
	return c
}

// startRegistry runs a registry of 10,000 instances, which heartbeat every 30 s.
func startRegistry(b *testing.B) (url string, pid int) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), serveVariable+"=1")
	stdin, err := cmd.StdinPipe()
	must(b, err)
	stdout, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	url, err = bufio.NewReader(stdout).ReadString('\n')
	must(b, err)
	url = strings.TrimSpace(url)

	fleet := connect(b, url)
	for i := range instances {
		must(b, fleet.Register(b.Context(), instance(i)))
	}
	var heartbeats sync.WaitGroup
	b.Cleanup(heartbeats.Wait)
	heartbeats.Go(func() {
		tick := time.Tick(30 * time.Second / instances)
		for i := 0; b.Context().Err() == nil; i++ {
			<-tick
			if err := fleet.Renew(b.Context(), instance(i%instances)); err != nil && b.Context().Err() == nil {
				b.Error(err)
			}
		}
	})
	return url, cmd.Process.Pid
}

// BenchmarkPropagation times a registration or deregistration from the start of
// the call until the last of 500 watchers has it. Each watcher is a client with
// its own connection, and follows that service and two others.
func BenchmarkPropagation(b *testing.B) {
	url, pid := startRegistry(b)
	// Java clients fetch everything, which is what costs a server most memory.
	for _, path := range []string{"/apps", "/apps/delta"} {
		for _, format := range []string{"application/json", "application/xml"} {
			fetch(b, url+path, format)
		}
	}
	var heard sync.WaitGroup
	heard.Add(watchers)
	for i := range watchers {
		cache := registry.NewCache(connect(b, url), registry.CacheOptions{})
		b.Cleanup(cache.Close)
		cache.Subscribe(service(0), func([]registry.Instance) { heard.Done() })
		for _, other := range []int{i + 1, i + services/2} {
			must(b, cache.Subscribe(service(other), func([]registry.Instance) {}).Wait(b.Context()))
		}
	}
	heard.Wait()

	provider := connect(b, url)
	changes := []func(context.Context, registry.Instance) error{provider.Register, provider.Deregister}
	var took []time.Duration
	for b.Loop() {
		heard.Add(watchers)
		start := time.Now()
		must(b, changes[len(took)%2](b.Context(), instance(instances)))
		heard.Wait()
		took = append(took, time.Since(start))

		b.StopTimer()
		time.Sleep(100 * time.Millisecond) // for the watchers to be waiting again
		b.StartTimer()
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
	if peak, ok := peakMemory(pid); ok {
		b.ReportMetric(peak, "server-peak-MB")
	}
}

// peakMemory returns a process's largest resident size so far, on Linux.
func peakMemory(pid int) (megabytes float64, ok bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err := fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6, err == nil
}

func fetch(b *testing.B, url, format string) {
	req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	must(b, err)
	req.Header.Set("Accept", format)
	req.Header.Set("Accept-Encoding", "gzip")
	resp, err := http.DefaultClient.Do(req)
	must(b, err)
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		b.Fatal(resp.Status, err)
	}
}

// withoutLongPoll makes virga's server look like a stock one.
type withoutLongPoll struct{}

func (withoutLongPoll) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Del("X-Virga-Watch")
	return http.DefaultTransport.RoundTrip(r)
}

// BenchmarkFirstFetch times a new client's first look at 10,000 instances.
func BenchmarkFirstFetch(b *testing.B) {
	logging.SetLevel(logging.CRITICAL, "fargo")
	url, _ := startRegistry(b)
	ours := func(transport http.RoundTripper) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c, err := eureka.New(eureka.Settings{URLs: []string{url}}, eureka.Options{Transport: transport})
				must(b, err)
				if got, _, err := c.Watch(b.Context(), service(0), 0); len(got) != instances/services {
					b.Fatal(len(got), err)
				}
				c.Close()
			}
		}
	}
	theirs := fargo.NewConn(url)
	theirs.UseJson = true
	b.Run("one service/virga", ours(http.DefaultTransport))
	b.Run("one service/fargo", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, err := theirs.GetApp(service(0))
			must(b, err)
		}
	})
	b.Run("whole registry/virga", ours(withoutLongPoll{}))
	b.Run("whole registry/fargo", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, err := theirs.GetApps()
			must(b, err)
		}
	})
}

// BenchmarkFullFetchAfterAChange times what a polling client's full fetch costs
// the server when its kept answer is out of date.
func BenchmarkFullFetchAfterAChange(b *testing.B) {
	url, _ := startRegistry(b)
	provider := connect(b, url)
	fetch(b, url+"/apps", "application/json")
	for b.Loop() {
		must(b, provider.Register(b.Context(), instance(0)))
		fetch(b, url+"/apps", "application/json")
	}
}
