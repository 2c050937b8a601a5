// Package gittest makes real git repositories for tests, and serves them over
// HTTP. It needs the git program.
package gittest

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// The credentials that a [Host] demands.
const (
	Username = "deploy"
	Password = "s3cret-token"
)

// Files maps slash-separated names to content.
type Files map[string]string

// Write writes the files below dir.
func (files Files) Write(t testing.TB, dir string) {
	t.Helper()
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// A Repo is a repository with a working tree, on the branch main.
type Repo struct {
	Dir string
	t   testing.TB
}

// New makes a repository in a temporary folder, with one commit.
func New(t testing.TB, files Files) *Repo {
	t.Helper()
	return NewAt(t, filepath.Join(t.TempDir(), "config"), files)
}

// NewAt is like [New], in the given folder.
func NewAt(t testing.TB, dir string, files Files) *Repo {
	t.Helper()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	r := &Repo{Dir: dir, t: t}
	r.Git("init", "--quiet", "--initial-branch=main", "--template=")
	r.Commit(files)
	return r
}

// Git runs git in the repository, unaffected by the user's settings, and
// returns what it prints.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), "git", append([]string{
		"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false",
	}, args...)...)
	cmd.Dir = r.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes the files, commits the whole working tree and returns the hash.
func (r *Repo) Commit(files Files) string {
	r.t.Helper()
	files.Write(r.t, r.Dir)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=Change")
	return r.Head()
}

// Head returns the hash of the current commit.
func (r *Repo) Head() string {
	r.t.Helper()
	return r.Git("rev-parse", "HEAD")
}

// A Host serves the repositories in a folder through git http-backend.
type Host struct {
	URL string
	// Listings counts requests for references, and Fetches those for objects.
	Listings, Fetches atomic.Int64
	// Down makes it answer 502, and Frozen makes it never answer.
	Down, Frozen atomic.Bool

	backend cgi.Handler
}

// Serve starts a host for the repositories in root.
func Serve(t testing.TB, root string) *Host {
	t.Helper()
	git, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	h := &Host{backend: cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: t.Output(),
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"},
	}}
	srv := httptest.NewServer(h)
	t.Cleanup(srv.Close)
	h.URL = srv.URL
	return h
}

// Serve starts a host for r, and returns it with the repository's URL.
func (r *Repo) Serve() (*Host, string) {
	r.t.Helper()
	h := Serve(r.t, filepath.Dir(r.Dir))
	return h, h.URL + "/" + filepath.Base(r.Dir)
}

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		h.Fetches.Add(1)
	} else {
		h.Listings.Add(1)
	}
	switch user, password, _ := r.BasicAuth(); {
	case h.Frozen.Load():
		<-r.Context().Done()
	case h.Down.Load():
		w.WriteHeader(http.StatusBadGateway)
	case user != Username || password != Password:
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		h.backend.ServeHTTP(w, r)
	}
}
