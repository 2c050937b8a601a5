// Package loadbalancer gives a Spring caller, with LoadBalancer and OpenFeign, and a
// virga caller the same YAML, and compares what their backends see.
package loadbalancer

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

const certificates = "../../internal/transport/tlsfiles/testdata"

// twins are the two running callers.
type twins struct {
	java, virga string // their URLs
	keys        []string
	fleet       *servicetest.Fleet
	backends    *backends
	driver      *http.Client
}

func TestCallers(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		w := twins{fleet: servicetest.New(t), backends: newBackends(t), driver: newDriver(t)}
		w.fleet.Start(service.App{Name: "registered", Build: func(*service.Service) (http.Handler, error) {
			return w.backends.handler("r"), nil
		}})
		w.keys = []string{"spring.config.import=file:" + absolute(t, "application.yml"), "tls=" + absolute(t, certificates)}
		for name, url := range w.backends.urls {
			w.keys = append(w.keys, name+"="+url)
		}
		java := g.Start(t, "app", append(w.keys, "eureka.client.register-with-eureka=false",
			"eureka.client.service-url.defaultZone="+w.fleet.Registry().URL()+"/eureka/")...)
		w.java, w.virga = strings.Replace(java.URL, "http:", "https:", 1), w.fleet.Start(callerApp(), w.keys...).URL()

		w.compareCalls(t)
		t.Run("mutual TLS", w.compareTLS)
	})
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// newDriver returns a client that both callers accept.
func newDriver(t *testing.T) *http.Client {
	t.Helper()
	files, err := tlsfiles.Load(tlsfiles.Sources{
		Certificate: certificates + "/client.pem", Key: certificates + "/client.key", Authorities: certificates + "/root.pem",
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	driver := &http.Client{Transport: files.Transport(&http.Transport{ForceAttemptHTTP2: true})}
	t.Cleanup(driver.CloseIdleConnections)
	return driver
}

// A call is what a caller is asked to do: a POST if it has a body, and else a GET.
type call struct {
	Service string            `json:"service"`
	Path    string            `json:"path"`
	Header  map[string]string `json:"header"`
	Body    string            `json:"body"`
	Raw     bool              `json:"raw"` // with RestTemplate or http.Client, not a declarative client
}

// ask returns the body that the caller got, or "failed".
func (w twins) ask(t *testing.T, caller string, c call) string {
	t.Helper()
	request, _ := json.Marshal(c)
	status, body := testkit.Answer(w.driver.Post(caller+"/call", "application/json", bytes.NewReader(request)))
	if status != http.StatusOK {
		t.Fatalf("%s: %d %s", caller, status, body)
	}
	return body
}

// callerApp is the twin of Caller.java.
func callerApp() service.App {
	return service.App{Name: "caller", Build: func(svc *service.Service) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var c call
			_ = json.NewDecoder(r.Body).Decode(&c)
			body, err := c.make(r.Context(), svc.Client())
			if err != nil {
				body = "failed"
			}
			_, _ = io.WriteString(w, body)
		}), nil
	}}
}

func (c call) make(ctx context.Context, calls *client.Client) (string, error) {
	if c.Raw {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Service+"/"+c.Path, nil)
		if err != nil {
			return "", err
		}
		for name, value := range c.Header {
			req.Header.Set(name, value)
		}
		resp, err := calls.RoundTrip(req)
		_, body := testkit.Answer(resp, err)
		return body, err
	}
	verb := http.MethodGet
	if c.Body != "" {
		verb = http.MethodPost
	}
	return client.NewMethod[call, string](client.NewAPI(calls, c.Service, c.Service), verb, verb+" /"+c.Path, func(r *client.Request, c call) {
		for name, value := range c.Header {
			r.Header(name, value)
		}
		if c.Body != "" {
			r.JSON(json.RawMessage(c.Body))
		}
	}).Call(ctx, c)
}

// backends record the requests that they get, other than health checks.
type backends struct {
	urls map[string]string

	mu   sync.Mutex
	seen []request
}

type request struct {
	*http.Request
	backend, body string
}

func newBackends(t *testing.T) *backends {
	b := &backends{urls: map[string]string{}}
	for _, name := range []string{"a", "b", "c"} {
		server := httptest.NewServer(b.handler(name))
		t.Cleanup(server.Close)
		b.urls[name] = server.URL
	}
	return b
}

// handler does what the path says: a status, or a redirect such as 302-here.
func (b *backends) handler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if healthy, isCheck := map[string]string{"/actuator/health": "b", "/ready": "c"}[r.URL.Path]; isCheck {
			if name != healthy {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return
		}
		b.record(name, r)
		code, target, redirects := strings.Cut(r.URL.Path[1:], "-")
		status, _ := strconv.Atoi(code)
		switch {
		case redirects:
			w.Header().Set("Location", b.urls[target]+"/200")
			w.WriteHeader(status)
		case code == "slow":
			<-r.Context().Done()
		case strings.Contains(r.Header.Get("Accept-Encoding"), "gzip"):
			w.Header().Set("Content-Type", "text/plain")
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(status)
			zipped := gzip.NewWriter(w)
			_, _ = io.WriteString(zipped, "ok")
			_ = zipped.Close()
		default:
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "ok")
		}
	}
}

func (b *backends) record(name string, r *http.Request) {
	var content io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if unzipped, err := gzip.NewReader(r.Body); err == nil {
			content = unzipped
		}
	}
	body, _ := io.ReadAll(content)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seen = append(b.seen, request{r.Clone(context.Background()), name, string(body)})
}

// take returns the requests since it was last called.
func (b *backends) take() []request {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := b.seen
	b.seen = nil
	return seen
}
