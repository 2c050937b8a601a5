package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// Tool returns the path of a program, or skips the benchmark.
func Tool(b *testing.B, name string) string {
	b.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		b.Skipf("%s is not on PATH", name)
	}
	return path
}

// File writes a file in a new directory, and returns its path.
func File(b *testing.B, name, text string) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}

// Start runs cmd for as long as the benchmark, and returns its process id once
// url answers 200, or asks for a token.
func Start(b testing.TB, cmd *exec.Cmd, url string) int {
	b.Helper()
	log, err := os.Create(filepath.Join(b.TempDir(), "output"))
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.TempDir(), log, log
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	running, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_ = cmd.Wait()
	}()
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-running.Done()
	})
	probe := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: unverified()}, Timeout: testkit.MaxWait}
	for deadline := time.Now().Add(testkit.MaxWait); running.Err() == nil && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if resp, err := probe.Get(url); err == nil { //nolint:noctx // the client has a timeout
			_ = resp.Body.Close()
			if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusUnauthorized {
				return cmd.Process.Pid
			}
		}
	}
	output, _ := os.ReadFile(log.Name())
	b.Fatalf("%s does not serve %s:\n%s", cmd.Path, url, output)
	return 0
}

// Nginx starts nginx, as one process, with the given directives for its http
// block and its one server.
func Nginx(b *testing.B, httpBlock, server string) (addr string, pid int) {
	b.Helper()
	addr = testkit.FreeAddr(b)
	// Run by root, nginx looks up a group "nobody", which Debian lacks.
	group, err := user.LookupGroupId(strconv.Itoa(os.Getgid()))
	if err != nil {
		b.Fatal(err)
	}
	conf := File(b, "nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; user nobody %s;
events { worker_connections 4096; }
http {
	access_log off; keepalive_requests 1000000000;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	%s
	server { listen %s; %s }
}`, group.Name, httpBlock, addr, server))
	cmd := exec.CommandContext(b.Context(), Tool(b, "nginx"), "-p", filepath.Dir(conf), "-c", conf, "-e", "stderr")
	return addr, Start(b, cmd, "http://"+addr+"/users/get/11")
}

// User is what [Upstream] answers.
const User = `{"id":11,"name":"Ada"}`

// Upstream starts an nginx that answers every request with [User].
func Upstream(b *testing.B) (addr string) {
	b.Helper()
	addr, _ = Nginx(b, "", answerUser)
	return addr
}

// ChunkingUpstream is an [Upstream] that states no length, as Spring MVC does not.
func ChunkingUpstream(b *testing.B) (addr string) {
	b.Helper()
	addr, _ = Nginx(b, "ssi on; ssi_types application/json;", answerUser)
	return addr
}

// SecureUpstream is an [Upstream] over TLS, which offers HTTP/2. If mutual, it requires the
// same certificate from its clients.
func SecureUpstream(b *testing.B, c Certificate, mutual bool) (addr string) {
	b.Helper()
	addr = testkit.FreeAddr(b)
	server := fmt.Sprintf("listen %s ssl; http2 on; ssl_certificate %s; ssl_certificate_key %s;", addr, c.File, c.KeyFile)
	if mutual {
		server += "ssl_verify_client on; ssl_client_certificate " + c.File + ";"
	}
	Nginx(b, "", server+answerUser)
	return addr
}

// Collector starts a server that takes traces and drops them. The benchmark fails if none come.
func Collector(b *testing.B) (url string) {
	b.Helper()
	var received atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
	b.Cleanup(func() {
		if server.Close(); received.Load() == 0 && !b.Skipped() {
			b.Error("no trace was exported")
		}
	})
	return server.URL + "/v1/traces"
}

// Traefik starts Traefik on addr, with dynamic configuration, and returns once url answers.
// It has no log or metrics, and calls nobody.
func Traefik(b *testing.B, addr, url, dynamic string, flags ...string) (pid int) {
	b.Helper()
	return Start(b, exec.CommandContext(b.Context(), Tool(b, "traefik"), append([]string{
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.web.address=" + addr, "--providers.file.filename=" + File(b, "routes.yml", dynamic),
	}, flags...)...), url)
}

const answerUser = "default_type application/json; return 200 '" + User + "';"

const childVariable = "VIRGA_BENCH_CHILD"

// Child returns a command that runs the test binary as one of the programs given
// to [Main].
func Child(b testing.TB, name string, args ...string) *exec.Cmd {
	b.Helper()
	self, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	cmd := exec.CommandContext(b.Context(), self, args...)
	cmd.Env = append(os.Environ(), childVariable+"="+name)
	return cmd
}

// Main is a TestMain that runs one of programs in a [Child], and otherwise the
// benchmarks.
func Main(m *testing.M, programs map[string]func(args []string) error) {
	program := programs[os.Getenv(childVariable)]
	if program == nil {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, program(os.Args[1:]))
	os.Exit(1)
}
