package netflix

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
	"github.com/virga/virga/service"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first route table")
	tables    = flag.Uint64("tables", 50, "how many route tables to compare")
)

func TestZuul(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	t.Run("edge cases", func(t *testing.T) { testEdgeCases(t, r) })
	for seed := *firstSeed; seed < *firstSeed+*tables; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
			yaml := g.table()
			java, virga := r.start(t, yaml)
			differences, forwarded := 0, 0
			for i := 0; i < 150 && differences < 3; i++ {
				req := g.request()
				want, got := send(t, java, req), send(t, virga, req)
				if len(want) > 1 {
					forwarded++
				}
				if !slices.Equal(want, got) {
					differences++
					t.Errorf("%v\nonly Zuul:  %q\nonly virga: %q", req, want.without(got), got.without(want))
				}
			}
			if forwarded == 0 || t.Failed() {
				t.Errorf("%d requests were forwarded, with\n%s", forwarded, yaml)
			}
		})
	}
}

// A rig is Zuul's JVM, and the backends that both gateways forward to.
type rig struct {
	zuul     *spring.Process
	files    io.Writer // Zuul starts anew on each line
	common   string    // YAML
	url      string    // of the backend that is no service
	registry *static.Registry
}

var services = []string{"orders", "stock", "stock-v2"}

func newRig(t *testing.T) *rig {
	r := &rig{registry: static.New(), url: startBackend(t, "url").URL, common: `
server: {address: 127.0.0.1, port: 0}
spring.main.banner-mode: "off"
spring.cloud.inetutils.ignored-interfaces: .*
management.endpoints.enabled-by-default: false
logging.level.root: error
ribbon: {ConnectTimeout: 30000, ReadTimeout: 30000}
`}
	for _, name := range services {
		backend := startBackend(t, name)
		addr := backend.Listener.Addr().(*net.TCPAddr)
		r.registry.Set(name, []registry.Instance{{Service: name, ID: name, Host: "127.0.0.1", Port: addr.Port, Status: registry.Up}})
		r.common += fmt.Sprintf("spring.cloud.discovery.client.simple.instances.%s[0].uri: %s\n%[1]s.ribbon.listOfServers: %[3]s\n", name, backend.URL, addr)
	}
	cmd := spring.Netflix.Command(t, "zuul")
	var err error
	if r.files, err = cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	r.zuul = spring.Run(t, cmd, "ready")
	return r
}

// start runs both gateways on one file, and returns their addresses. In yaml, URL
// stands for the address of a backend.
func (r *rig) start(t *testing.T, yaml string) (java, virga string) {
	file := writeConfig(t, r.common+strings.ReplaceAll(yaml, "URL", r.url))
	fmt.Fprintln(r.files, file)
	app := zuul.App(nil)
	app.Modules = []service.Module{{Name: "static", Registry: func(service.Env) (*service.Registry, error) {
		return &service.Registry{Watcher: r.registry}, nil
	}}}
	virga = startVirga(t, app, file).Addr()
	started := regexp.MustCompile(regexp.QuoteMeta(file) + ` port (\d+)\n`)
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * ms) {
		if port := started.FindStringSubmatch(r.zuul.Log.String()); port != nil {
			return "127.0.0.1:" + port[1], virga
		}
	}
	t.Fatal("Zuul did not start")
	return "", ""
}

// startBackend starts a server that describes each request in its answer.
func startBackend(t *testing.T, name string) *httptest.Server {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		maps.Copy(w.Header(), http.Header{
			"X-Backend": {name}, "Content-Type": {"text/plain;charset=UTF-8"},
			"Set-Cookie": {"a=1", "b=2"}, "Authorization": {"answer"}, "X-Secret": {"answer"}, "X-Trace": {"answer"}, "Server": {"backend"},
		})
		var status int
		if _, err := fmt.Sscan(r.Header.Get("X-Status"), &status); err == nil {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		}
		if r.Host != r.Context().Value(http.LocalAddrContextKey).(net.Addr).String() {
			r.Header.Set("Host", r.Host)
		}
		fmt.Fprintf(w, "%s %s %q\n", r.Method, r.RequestURI, body)
		// These are about the connection, or are departures.
		_ = r.Header.WriteSubset(w, map[string]bool{"Connection": true, "Content-Length": true, "Accept-Encoding": true, "X-Request-Timeout-Ms": true, "X-Request-Trace-Id": true})
	}))
	t.Cleanup(backend.Close)
	return backend
}

// A request is sent byte for byte.
type request struct {
	method, target string
	headers        []string
	body           string
}

// A result describes, line by line, what a backend and the caller have seen of a
// request. Of a gateway's own answer, it has only the status.
type result []string

// without returns the lines of a that b lacks.
func (a result) without(b result) result {
	return slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
}

func send(t *testing.T, gateway string, req request) result {
	conn, err := net.Dial("tcp", gateway)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * testkit.MaxWait))
	headers := slices.Concat([]string{"Host: shop.example:8000", "User-Agent: test", fmt.Sprint("Content-Length: ", len(req.body))}, req.headers)
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\n%s\r\n\r\n%s", req.method, req.target, strings.Join(headers, "\r\n"), req.body)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	status, body := testkit.Answer(resp, nil)
	var seen strings.Builder
	fmt.Fprintln(&seen, status)
	if resp.Header.Get("X-Backend") != "" {
		var headers strings.Builder
		_ = resp.Header.WriteSubset(&headers, map[string]bool{"Date": true, "Content-Length": true, "Connection": true, "X-Request-Trace-Id": true})
		seen.WriteString(body + strings.ReplaceAll("\n"+strings.TrimSpace(headers.String()), "\n", "\nanswer "))
	}
	return strings.FieldsFunc(seen.String(), func(c rune) bool { return c == '\r' || c == '\n' })
}
