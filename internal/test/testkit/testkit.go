// Package testkit holds what the tests of several packages share.
package testkit

import (
	"net"
	"testing"
	"time"
)

// MaxWait bounds every wait in a test. It is long because the race detector
// on a busy machine is slow; a passing test never uses it up.
const MaxWait = 30 * time.Second

// Slow skips the test under "go test -short", which should take less than a
// minute in all. reason says what takes the time, such as "builds programs".
func Slow(t testing.TB, reason string) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow test: " + reason)
	}
}

// Eventually polls until done reports true, and fails the test if that takes
// longer than MaxWait. what completes the sentence "timed out waiting for".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(MaxWait); !done(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// Listen opens a free loopback port, which is closed when the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ln.Close() })
	return ln
}

// FreePort returns a loopback port on which nothing listens. Another process
// can take it at any time, so prefer Listen or port 0 where possible.
func FreePort(t testing.TB) int {
	t.Helper()
	ln := Listen(t)
	defer ln.Close()
	return ln.Addr().(*net.TCPAddr).Port
}
