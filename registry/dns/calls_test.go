package dns_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/rollout"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
)

// A fleet is servers on one port of several loopback addresses.
type fleet struct {
	port    string
	servers []*httptest.Server
	hits    []atomic.Int64
}

// listen returns servers that are not started yet.
func listen(t *testing.T, handler http.HandlerFunc, hosts ...string) *fleet {
	t.Helper()
	// The port stays taken on 127.0.0.1, so that no other test gets it.
	f := &fleet{port: strconv.Itoa(testkit.Listen(t).Addr().(*net.TCPAddr).Port), hits: make([]atomic.Int64, len(hosts))}
	for i, host := range hosts {
		ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(host, f.port))
		if err != nil {
			t.Skipf("this system cannot listen on %s: %v", host, err)
		}
		server := &httptest.Server{Listener: ln, EnableHTTP2: true, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.hits[i].Add(1)
			handler(w, r)
		})}}
		t.Cleanup(server.Close)
		f.servers = append(f.servers, server)
	}
	return f
}

func serve(t *testing.T, handler http.HandlerFunc, hosts ...string) *fleet {
	t.Helper()
	f := listen(t, handler, hosts...)
	for _, server := range f.servers {
		server.Start()
	}
	return f
}

func echoHost(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }

// A caller calls one service, and by default makes one attempt on each instance in turn.
type caller struct {
	*client.Client
	t    *testing.T
	name string
}

var services atomic.Int64

func newCaller(t *testing.T, s client.Service) caller {
	t.Helper()
	name := fmt.Sprint("stock", services.Add(1)) // hystrix-go's circuits are global
	c, err := client.New(client.Settings{
		Default: client.Service{
			ConnectTimeout: testkit.MaxWait, ReadTimeout: testkit.MaxWait, Retry: &client.Retry{}, Balancer: &lb.Settings{Rule: lb.RoundRobin},
		},
		Services: map[string]client.Service{name: s}, DisableFastPath: !testkit.FastPath(),
	}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return caller{c, t, name}
}

func (c caller) get(path string) (*http.Response, error) {
	req, _ := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "http://"+c.name+path, nil)
	return c.RoundTrip(req)
}

func (c caller) want(calls int, body string) {
	c.t.Helper()
	for range calls {
		if status, got := testkit.Answer(c.get("/")); status != http.StatusOK || got != body {
			c.t.Fatalf("answer = %d %s, want %s", status, got, body)
		}
	}
}

func TestCallsAreSpreadAndCarryTheName(t *testing.T) {
	t.Parallel()
	f := serve(t, echoHost, "127.0.0.2", "127.0.0.3")
	publish("spread.test", "127.0.0.2", "127.0.0.3")
	c := newCaller(t, client.Service{Servers: []string{"spread.test:" + f.port}})
	c.want(10, "spread.test:"+f.port)
	if a, b := f.hits[0].Load(), f.hits[1].Load(); a != 5 || b != 5 {
		t.Errorf("the servers got %d and %d calls", a, b)
	}

	zone.Store("spread.test.", away)
	c.CloseIdleConnections()
	c.want(4, "spread.test:"+f.port)
}

func TestTheFirstCallWaitsForSRVRecords(t *testing.T) {
	t.Parallel()
	f := serve(t, echoHost, "127.0.0.2")
	port, _ := strconv.Atoi(f.port)
	publish("pod.first.test", "127.0.0.2")
	zone.Store("_http._tcp.first.test.", records{srv: []dnsmessage.SRVResource{srv(0, 0, port, "pod.first.test")}})
	newCaller(t, client.Service{Servers: []string{"_http._tcp.first.test"}}).want(1, "first.test:"+f.port)
}

func TestAnUnknownNameIsAClearError(t *testing.T) {
	t.Parallel()
	_, err := newCaller(t, client.Service{Servers: []string{"unknown.test"}}).get("/") //nolint:bodyclose // it fails
	if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
		t.Errorf("error = %v", err)
	}
	_, err = newCaller(t, client.Service{Servers: []string{"_http._tcp.unknown.test"}}).get("/") //nolint:bodyclose // it fails
	if !errors.Is(err, client.ErrNoInstance) {
		t.Errorf("error = %v", err)
	}
}

func TestTLSVerifiesTheNameAtEachAddress(t *testing.T) {
	t.Parallel()
	// httptest's certificate is for example.com, its subdomains and 127.0.0.1.
	f := listen(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName, " ", r.Host) }, "127.0.0.2", "127.0.0.3")
	for _, server := range f.servers {
		server.StartTLS()
	}
	trust := &client.TLS{Config: &tls.Config{RootCAs: f.servers[0].Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}}
	publish("example.com", "127.0.0.2", "127.0.0.3")
	newCaller(t, client.Service{Servers: []string{"https://example.com:" + f.port}, TLS: trust}).want(4, "example.com example.com:"+f.port)
	if a, b := f.hits[0].Load(), f.hits[1].Load(); a != 2 || b != 2 {
		t.Errorf("the servers got %d and %d calls", a, b)
	}
	newCaller(t, client.Service{Servers: []string{"https://example.com:" + f.port}, TLS: trust, HealthCheck: &client.HealthCheck{Path: "/"}}).
		want(1, "example.com example.com:"+f.port)

	publish("impostor.test", "127.0.0.2", "127.0.0.3")
	_, err := newCaller(t, client.Service{Servers: []string{"https://impostor.test:" + f.port}, TLS: trust}).get("/") //nolint:bodyclose // it fails
	if err == nil || !strings.Contains(err.Error(), "not impostor.test") {
		t.Errorf("error = %v", err)
	}
}

func TestAServerOnOneFamilyOfADualStackNameFailsNoCall(t *testing.T) {
	t.Parallel()
	publish("dual.test", "127.0.0.2", "127.0.0.3", "::1")
	for name, hosts := range map[string][]string{"IPv4": {"127.0.0.2", "127.0.0.3"}, "IPv6": {"::1"}, "both": {"127.0.0.2", "127.0.0.3", "::1"}} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, echoHost, hosts...)
			c := newCaller(t, client.Service{Servers: []string{"dual.test:" + f.port}})
			c.want(6, "dual.test:"+f.port)
			if got, want := len(c.Stats()[0].Instances), min(len(hosts), 2); got != want {
				t.Errorf("%d instances, want %d", got, want)
			}
		})
	}
}

func TestLocalhostIsOneInstance(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(echoHost))
	defer server.Close()
	addr := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	newCaller(t, client.Service{Servers: []string{addr}}).want(4, addr)
}

func TestAChangeReachesCallersWithinASecond(t *testing.T) {
	t.Parallel()
	testkit.Slow(t, "waits for the default interval")
	f := serve(t, echoHost, "127.0.0.2", "127.0.0.3")
	publish("quick.test", "127.0.0.2")
	c := newCaller(t, client.Service{Servers: []string{"quick.test:" + f.port}})
	c.want(1, "quick.test:"+f.port)
	best := time.Hour // a busy machine may delay some changes
	for turn := 1; turn <= 5 && best > time.Second; turn++ {
		start, hits := time.Now(), &f.hits[turn%2]
		hits.Store(0)
		publish("quick.test", fmt.Sprint("127.0.0.", 2+turn%2)) // just after a lookup, which is the worst case
		testkit.Eventually(t, "a call to the new address", func() bool {
			c.want(1, "quick.test:"+f.port)
			return hits.Load() > 0
		})
		best = min(best, time.Since(start))
	}
	if best > time.Second {
		t.Errorf("the change took %v", best)
	}
}

// platform plays a headless Service called name.
func platform(t *testing.T, name string) rollout.Platform {
	f := listen(t, nil, "127.0.0.2") // to skip where there is no such address
	f.servers[0].Close()
	var listed []string
	host := func(n int) string { return fmt.Sprint("127.0.0.", 2+n) }
	return rollout.Platform{
		Caller: []string{"--ledger.ribbon.listOfServers=" + name + ":" + f.port, "--ribbon.ServerListRefreshInterval=20"},
		Provider: func(n int) []string {
			return []string{"--server.address=" + host(n), "--server.port=" + f.port}
		},
		Started: func(n int) {
			listed = append(slices.Clip(listed), host(n))
			publish(name, listed...)
		},
		Stopping: func(n int) {
			listed = slices.DeleteFunc(slices.Clone(listed), func(h string) bool { return h == host(n) })
			publish(name, listed...)
		},
	}
}

func TestASickInstanceIsLeft(t *testing.T) {
	t.Parallel()
	rollout.SickInstance(t, platform(t, "sick.test"))
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	rollout.RollingRestart(t, platform(t, "rolling.test"))
}

func TestARedirectStaysOnItsInstance(t *testing.T) {
	t.Parallel()
	f := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			http.Redirect(w, r, "http://"+r.Host+"/moved", http.StatusFound)
		}
	}, "127.0.0.2", "127.0.0.3")
	publish("redirect.test", "127.0.0.2", "127.0.0.3")
	c := newCaller(t, client.Service{Servers: []string{"redirect.test:" + f.port}})
	get := client.NewMethod[string, []byte](client.NewAPI(c.Client, c.name, c.name), "Get", "GET /", func(*client.Request, string) {})
	for range 2 {
		if _, err := get.Call(t.Context(), ""); err != nil {
			t.Fatal(err)
		}
	}
	if a, b := f.hits[0].Load(), f.hits[1].Load(); a != 2 || b != 2 {
		t.Errorf("the servers got %d and %d requests", a, b)
	}
}
