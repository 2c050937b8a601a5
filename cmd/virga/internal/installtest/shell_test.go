package installtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

const (
	owner  = "github.com/virga"
	module = owner + "/virga"

	// maxWait bounds a wait that may include a build on a busy machine.
	maxWait = 5 * time.Minute
)

// A shell is a user's terminal, with its folder and environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
	bin string // where virga is installed
}

// newShell opens a terminal in an empty folder. Its tests run one at a time,
// since side by side each would compile the same packages.
func newShell(t *testing.T) *shell {
	t.Helper()
	testkit.Slow(t, "builds virga and several services")
	s := &shell{t: t, dir: t.TempDir(), bin: t.TempDir()}
	s.env = append(os.Environ(),
		// These are the flags of a release and of the Dockerfile. With them the
		// build cache serves every copy of a package, in whatever folder.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false", "GOWORK=off", "GOBIN="+s.bin,
		// No proxy is asked for virga or for the services, and git uses no network.
		"GOPRIVATE="+owner+",example.com", "GONOPROXY="+owner+",example.com", "GONOSUMDB=*",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+filepath.Join(s.bin, "gitconfig"),
	)
	s.configureGit("[user]\nname = test\nemail = test@example.com\n")
	return s
}

func (s *shell) configureGit(text string) {
	s.t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		return
	}
	path := filepath.Join(s.bin, "gitconfig")
	before, _ := os.ReadFile(path) // there is none at first
	s.check(os.WriteFile(path, append(before, text...), 0o600))
}

func needGit(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
}

func (s *shell) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shell) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.dir, name)
}

// in returns another terminal, in dir and with more variables.
func (s *shell) in(dir string, env ...string) *shell {
	return &shell{t: s.t, dir: s.path(dir), env: slices.Concat(s.env, env), bin: s.bin}
}

// checkout returns a terminal in the repository's root.
func (s *shell) checkout() *shell {
	root, err := filepath.Abs(filepath.Join("..", "..", "..", ".."))
	s.check(err)
	return s.in(root)
}

func (s *shell) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.path(name))
	s.check(err)
	return string(text)
}

func (s *shell) write(name, text string) {
	s.t.Helper()
	s.check(os.MkdirAll(filepath.Dir(s.path(name)), 0o777))
	s.check(os.WriteFile(s.path(name), []byte(text), 0o644))
}

// command returns line, split at spaces, with args after it as they are.
func (s *shell) command(ctx context.Context, line string, args ...string) *exec.Cmd {
	words := append(strings.Fields(line), args...)
	if installed, err := exec.LookPath(filepath.Join(s.bin, words[0])); err == nil {
		words[0] = installed
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env = s.dir, append(slices.Clip(s.env), "PWD="+s.dir)
	return cmd
}

// run returns what a command prints, and ends the test if it fails.
func (s *shell) run(line string, args ...string) string {
	s.t.Helper()
	began := time.Now()
	out, err := s.command(s.t.Context(), line, args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s %s: %v\n%s", line, strings.Join(args, " "), err, out)
	}
	s.t.Logf("%5.1fs  %s", time.Since(began).Seconds(), line)
	return string(out)
}

// A job is a command that runs until it is stopped.
type job struct {
	// stop presses Ctrl-C, and fails the test unless the job ends cleanly.
	stop func()

	testkit.Log
}

// start runs a command until the test ends.
func (s *shell) start(line string, args ...string) *job {
	s.t.Helper()
	ctx, interrupt := context.WithCancel(context.Background())
	j, cmd := &job{}, s.command(ctx, line, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = j, j, 2*testkit.MaxWait
	signals := runtime.GOOS != "windows"
	if signals {
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	}
	j.stop = sync.OnceFunc(func() {
		interrupt()
		_ = cmd.Wait() // it reports the interruption, however the job ended
		if signals && cmd.ProcessState.ExitCode() != 0 || s.t.Failed() {
			s.t.Errorf("%s: %v\n%s", line, cmd.ProcessState, j.String())
		}
	})
	s.t.Cleanup(j.stop)
	s.check(cmd.Start())
	return j
}

// await polls until what look returns shows want.
func (s *shell) await(want string, look func() string) {
	s.t.Helper()
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(maxWait); ; <-tick.C {
		got := look()
		if shows(got, want) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("waited for:\n%s\nbut got:\n%s", want, got)
		}
	}
}

// curl returns a function that gets address and returns the body or the error.
func curl(address string) func() string {
	client := http.Client{Timeout: testkit.MaxWait, Transport: &http.Transport{DisableKeepAlives: true}}
	return func() string {
		resp, err := client.Get("http://" + address)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			return err.Error()
		}
		return string(body)
	}
}

// freePort returns a loopback address on which nothing listens, and the flag
// that makes a service take it.
func (s *shell) freePort() (address, flag string) {
	port := testkit.FreePort(s.t)
	return fmt.Sprint("127.0.0.1:", port), fmt.Sprint("--server.port=", port)
}
