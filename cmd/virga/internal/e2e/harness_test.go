package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/test/testkit"
)

// bin holds virga, shop-business and shop-user-center, built once for the run.
var bin string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	flag.Parse()
	if testing.Short() {
		return m.Run() // command skips every test, so the programs are not needed
	}
	var err error
	if bin, err = os.MkdirTemp("", "virga-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(bin)
	build := exec.Command("go", "build", "-o", bin, "./cmd/virga", "./examples/shop-business", "./examples/shop-user-center")
	build.Dir = filepath.Join("..", "..", "..", "..")
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "%v\n%s", err, out)
		return 1
	}
	return m.Run()
}

// command returns a line such as "virga config serve", to be run in an empty
// folder.
func command(t *testing.T, line string, args ...string) *exec.Cmd {
	testkit.Slow(t, "builds and runs programs")
	words := strings.Fields(line)
	cmd := exec.Command(filepath.Join(bin, words[0]), append(words[1:], args...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

// run runs a command to its end.
func run(t *testing.T, line string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errs strings.Builder
	cmd := command(t, line, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// A server is a process that the test owns.
type server struct {
	*proc.Process
	mu  sync.Mutex
	log []string
}

// start runs a server on a free port, unless args name one, until the test
// ends. Its log is shown if the test fails.
func start(t *testing.T, line string, args ...string) *server {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
	defer cancel()
	s := &server{}
	cmd := command(t, line, append([]string{proc.JSONLog, "--server.port=0"}, args...)...)
	p, err := proc.Start(ctx, line, cmd, func(l proc.Line) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.log = append(s.log, l.Raw)
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Process = p
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() || s.logged("DATA RACE") > 0 {
			t.Errorf("log of %s at %s:\n%s", line, p.Addr, strings.Join(s.log[max(0, len(s.log)-60):], "\n"))
		}
	})
	return s
}

// logged counts the lines of the log that contain text.
func (s *server) logged(text string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range s.log {
		if strings.Contains(line, text) {
			n++
		}
	}
	return n
}

// request sends a request without a body, with headers given as name and value
// in turn. If it gets no answer, the status is zero and the body is the error.
func request(t *testing.T, method, url string, headers ...string) (status int, body string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	return testkit.Answer(http.DefaultClient.Do(req))
}

// awaitBody polls url until its answer contains text.
func awaitBody(t *testing.T, url, text string) {
	t.Helper()
	testkit.Eventually(t, url+" to show "+text, func() bool {
		_, body := request(t, http.MethodGet, url)
		return strings.Contains(body, text)
	})
}
