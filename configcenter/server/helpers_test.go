package server_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type files = gittest.Files

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

type site struct {
	*server.Server
	t testing.TB

	mu        sync.Mutex
	refreshed []string
}

func start(t testing.TB, s server.Settings) *site {
	t.Helper()
	st := &site{t: t}
	var err error
	st.Server, err = server.New(t.Context(), s, server.Options{Refresh: func(_ context.Context, app string) error {
		st.mu.Lock()
		defer st.mu.Unlock()
		st.refreshed = append(st.refreshed, app)
		return nil
	}})
	must(t, err)
	t.Cleanup(st.Close)
	return st
}

func fromFolder(t testing.TB, s server.Settings, f files) *site {
	t.Helper()
	s.Folders = []string{t.TempDir()}
	f.Write(t, s.Folders[0])
	return start(t, s)
}

func fromGit(t testing.TB, s server.Settings, f files) (*site, *gittest.Repo) {
	t.Helper()
	repo := gittest.New(t, f)
	s.Git.URI = repo.Dir
	return start(t, s), repo
}

func remote(uri string) server.Git {
	return server.Git{URI: uri, Username: gittest.Username, Password: gittest.Password, Timeout: testkit.MaxWait}
}

// request is one from a program on this machine.
func request(method, target, body string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:50000"
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func (s *site) serve(r *http.Request) (int, string) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func (s *site) ok(method, target, body string, headers ...string) string {
	s.t.Helper()
	status, answer := s.serve(request(method, target, body, headers...))
	if status != http.StatusOK {
		s.t.Fatalf("%s %s: %d %s", method, target, status, answer)
	}
	return answer
}

func (s *site) get(target string, headers ...string) string {
	s.t.Helper()
	return s.ok(http.MethodGet, target, "", headers...)
}

func (s *site) refuses(target string, status int, text string) {
	s.t.Helper()
	if got, body := s.serve(request(http.MethodGet, target, "")); got != status || !strings.Contains(body, text) {
		s.t.Errorf("GET %s: %d %s; want %d and %q", target, got, body, status, text)
	}
}

// order returns the base names of the sources, highest first.
func (s *site) order(target string) string {
	s.t.Helper()
	var env struct{ PropertySources []struct{ Name string } }
	must(s.t, json.Unmarshal([]byte(s.get(target)), &env))
	var names []string
	for _, src := range env.PropertySources {
		names = append(names, path.Base(src.Name))
	}
	return strings.Join(names, " ")
}

// announced returns whom the server has asked to refresh since the last call.
func (s *site) announced() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := strings.Join(s.refreshed, " ")
	s.refreshed = nil
	return names
}
