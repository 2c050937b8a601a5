// Package gateway compares virga's gateway with Spring Cloud Gateway.
package gateway

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/gateway/redislimit"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/test/redistest"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
	"github.com/virga/virga/service"
)

// A rig is Spring Cloud Gateway's JVM, and the servers that both gateways use.
type rig struct {
	generation spring.Generation
	jvm        *spring.Process
	files      io.Writer // the gateway starts anew on each line
	common     string    // YAML
	url        string    // of the backend that is no service
	registry   *static.Registry
}

var services = []string{"orders", "stock"}

const quiet = `
server: {address: 127.0.0.1, port: 0, shutdown: immediate}
spring.main.banner-mode: "off"
spring.cloud.inetutils.ignored-interfaces: .*
spring.cloud.compatibility-verifier.enabled: false
logging.level.root: error
`

func newRig(t *testing.T, g spring.Generation, dir string) *rig {
	r := &rig{generation: g, registry: static.New(), url: startBackend(t, "url").URL}
	r.common = quiet + fmt.Sprintf(`
spring.data.redis: {host: 127.0.0.1, port: %d, timeout: 30s}
resilience4j.timelimiter.configs.default.timeout-duration: 60s
virga.gateway.key-resolvers.customer: header:X-Customer
`, redistest.Start(t).Port)
	for _, name := range services {
		backend := startBackend(t, name)
		port := backend.Listener.Addr().(*net.TCPAddr).Port
		r.registry.Set(name, []registry.Instance{{Service: name, ID: name, Host: "127.0.0.1", Port: port, Status: registry.Up}})
		r.common += fmt.Sprintf("spring.cloud.discovery.client.simple.instances.%s[0].uri: %s\n", name, backend.URL)
	}
	cmd := g.Command(t, dir)
	var err error
	if r.files, err = cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	r.jvm = spring.Run(t, cmd, "ready")
	return r
}

func writeConfig(t testing.TB, yaml string) string {
	file := filepath.Join(t.TempDir(), "application.yml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// A pair holds the addresses of the two gateways.
type pair struct{ java, virga string }

// start runs both gateways on one file. In yaml, BACKEND stands for the URL of a backend.
func (r *rig) start(t *testing.T, yaml string) pair {
	file := writeConfig(t, r.common+strings.ReplaceAll(yaml, "BACKEND", r.url))
	fmt.Fprintln(r.files, file)
	app := zuul.App(nil)
	app.Modules = []service.Module{redislimit.Module(), {Name: "static", Registry: func(service.Env) (*service.Registry, error) {
		return &service.Registry{Watcher: r.registry}, nil
	}}}
	virga, err := platform.Start(t.Context(), app, []string{"--spring.config.location=" + file, "--server.port=0"}, io.Discard, service.WithCircuitPrefix(rand.Text()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(virga.Kill)
	return pair{awaitPort(t, r.jvm, file), virga.Addr()}
}

// awaitPort returns the address of the gateway that runs on file.
func awaitPort(t testing.TB, jvm *spring.Process, file string) string {
	outcome := regexp.MustCompile(regexp.QuoteMeta(file) + ` port (\d+)\n|Exception in thread "main"`)
	for deadline := time.Now().Add(4 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if m := outcome.FindStringSubmatch(jvm.Log.String()); m != nil && m[1] != "" {
			return "127.0.0.1:" + m[1]
		} else if m != nil {
			break
		}
	}
	t.Fatal("Spring Cloud Gateway did not start")
	return ""
}

// compare sends req to both gateways. It returns virga's result, and whether Spring's is the same.
func (p pair) compare(t *testing.T, req request) (got result, same bool) {
	t.Helper()
	want, got := send(t, p.java, req), send(t, p.virga, req)
	if same = slices.Equal(want, got); !same {
		t.Errorf("%q\nonly Spring: %q\nonly virga:  %q", req, want.without(got), got.without(want))
	}
	return got, same
}

// startBackend starts a server that describes each request in its answer. Headers of
// the request choose the status and further headers of the answer.
func startBackend(t *testing.T, name string) *httptest.Server {
	var mu sync.Mutex
	calls := map[string]int{}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		maps.Copy(w.Header(), http.Header{
			"X-Backend": {name}, "Content-Type": {"text/plain"},
			"X-A": {"one", "two", "one"}, "X-B": {"/42?user=ford&password=omg&flag=true"},
		})
		for _, line := range r.Header["X-Answer"] {
			name, value, _ := strings.Cut(line, "=")
			w.Header().Set(name, value)
		}
		if key := r.Header.Get("X-Count"); key != "" { // for each gateway
			mu.Lock()
			key += fmt.Sprint(r.Header["X-Request-Timeout-Ms"] == nil)
			calls[key]++
			w.Header().Set("X-Calls", strconv.Itoa(calls[key]))
			mu.Unlock()
		}
		if r.URL.Path == "/slow" {
			<-r.Context().Done()
			return
		}
		if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil && !strings.HasPrefix(r.URL.Path, "/fallback") {
			w.WriteHeader(status)
		}
		if w.Header().Get("Content-Type") == "application/json" {
			_, _ = w.Write(body)
			return
		}
		if r.Host != r.Context().Value(http.LocalAddrContextKey).(net.Addr).String() {
			r.Header.Set("Host", r.Host)
		}
		path, query, _ := strings.Cut(r.RequestURI, "?")
		if r.Header["X-Decode-Query"] != nil { // a departure: Spring encodes the whole query again
			values, _ := url.ParseQuery(query)
			query = values.Encode()
		}
		if r.Header["X-Skip-Prefix"] != nil { // a departure: Spring lists a prefix for each path filter
			r.Header.Del("X-Forwarded-Prefix")
		}
		if prefix := r.Header["X-Forwarded-Prefix"]; prefix != nil { // a departure: Spring decodes it
			prefix[0], _ = url.PathUnescape(prefix[0])
		}
		if path == "/fallback" { // a departure: Spring forgets the client's URL
			for _, name := range []string{"Host", "Port", "Proto"} {
				r.Header.Del("X-Forwarded-" + name)
			}
		}
		fmt.Fprintf(w, "%s %s\nquery %s\nbody %q\n", r.Method, path, query, body)
		// These are about the connection, or are departures.
		_ = r.Header.WriteSubset(w, map[string]bool{
			"X-Request-Trace-Id": true,
			"Connection":         true, "Content-Length": true, "X-Request-Timeout-Ms": true, "Forwarded": true,
			"Execution-Exception-Message": true, "Root-Cause-Exception-Message": true,
		})
	}))
	t.Cleanup(backend.Close)
	return backend
}

// A request is sent byte for byte.
type request struct {
	method, host, target string
	headers              []string
	body                 string
}

func get(target string, headers ...string) request {
	return request{method: "GET", target: target, headers: headers}
}

// A result describes, line by line, what a backend and the caller have seen of a
// request. It leaves out the body of a gateway's own answer.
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
	_ = conn.SetDeadline(time.Now().Add(4 * testkit.MaxWait))
	headers := slices.Concat([]string{"Host: " + cmp.Or(req.host, "shop.example:8000"), "User-Agent: test", "Accept: */*", fmt.Sprint("Content-Length: ", len(req.body))}, req.headers)
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\n%s\r\n\r\n%s", req.method, req.target, strings.Join(headers, "\r\n"), req.body)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatalf("%q: %v", req, err)
	}
	status, body := testkit.Answer(resp, nil)
	skipped := map[string]bool{"Date": true, "Content-Length": true, "Connection": true, "Vary": true, "X-Request-Trace-Id": true}
	if resp.Header.Get("X-Backend") == "" {
		body = ""
		for name := range resp.Header {
			skipped[name] = status >= 400 && name != "Errormessage" && !strings.HasPrefix(name, "X-Ratelimit") || skipped[name]
		}
	}
	var answer strings.Builder
	_ = resp.Header.WriteSubset(&answer, skipped)
	seen := fmt.Sprintln(status) + body + strings.ReplaceAll("\n"+strings.TrimSpace(answer.String()), "\n", "\nanswer ")
	return strings.FieldsFunc(seen, func(c rune) bool { return c == '\r' || c == '\n' })
}
