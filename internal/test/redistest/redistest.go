// Package redistest runs a real Redis on loopback for a test.
package redistest

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// A Server is a redis-server process that keeps nothing on disk.
type Server struct {
	Port int

	t    testing.TB
	args []string
	cmd  *exec.Cmd
}

// Start runs a server with further arguments until the test ends. If there is no
// redis-server, it skips the test, or fails it in CI.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("redis-server is not on the PATH")
	}
	s := &Server{Port: testkit.FreePort(t), t: t}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--save", "", "--dir", t.TempDir()}, args...)
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

// Restart starts a stopped server again, empty and on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.cmd = exec.CommandContext(s.t.Context(), "redis-server", s.args...)
	if err := s.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	for deadline := time.Now().Add(testkit.MaxWait); ; time.Sleep(10 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.Addr())
		if err == nil {
			_ = conn.Close()
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("Redis did not start: %v", err)
		}
	}
}

// Stop kills the server, if it is running.
func (s *Server) Stop() {
	if s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}
