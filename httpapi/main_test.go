package httpapi_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A server runs one handler on a socket and keeps what its error hook is told.
type server struct {
	*httptest.Server
	t *testing.T

	mu       sync.Mutex
	reported []error
}

func serve(t *testing.T, pattern string, h http.Handler) *server {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle(pattern, h)
	s := &server{Server: httptest.NewUnstartedServer(mux), t: t}
	s.Config.BaseContext = func(net.Listener) context.Context {
		return httpapi.WithErrorHook(context.Background(), func(_ *http.Request, _ int, err error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.reported = append(s.reported, err)
		})
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// log returns the text of every error reported so far.
func (s *server) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var b strings.Builder
	for _, err := range s.reported {
		b.WriteString(err.Error() + "\n")
	}
	return b.String()
}

// do sends a request whose headers are given as names and values in turn.
func (s *server) do(method, target string, body io.Reader, header ...string) (*http.Response, string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+target, body)
	if err != nil {
		s.t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := s.Client().Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	resp.Body = io.NopCloser(strings.NewReader(string(text)))
	return resp, strings.TrimSpace(string(text))
}

func wantError(t *testing.T, resp *http.Response, status int, message string) {
	t.Helper()
	if e := httpapi.ReadError(resp); e.Status != status || !strings.Contains(e.Message, message) {
		t.Errorf("got %d %s, want %d with %q", e.Status, e.Body, status, message)
	}
}

func echo[T any](_ context.Context, v T) (T, error) { return v, nil }

// quietRequest is a request whose errors are not logged.
func quietRequest(method, target string, body io.Reader) *http.Request {
	ctx := httpapi.WithErrorHook(context.Background(), func(*http.Request, int, error) {})
	return httptest.NewRequestWithContext(ctx, method, target, body)
}
