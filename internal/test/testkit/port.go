package testkit

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Tests take their ports from below the ephemeral range, so the kernel never
// gives one to a client, or to a server on port 0.
const firstPort, portPairs = 10_000, 11_000

// Listen opens a loopback port, which is closed when the test ends. Until then
// the port is reserved for the test, even if the test closes the listener.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listen := func(port int) (net.Listener, error) {
		return new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+strconv.Itoa(port))
	}
	var err error
	for range 100 {
		// Holding the odd port of a pair keeps all other test processes off the even one.
		port := firstPort + 2*rand.N(portPairs) //nolint:gosec // not a secret
		var lock, ln net.Listener
		if lock, err = listen(port + 1); err != nil {
			continue
		}
		if ln, err = listen(port); err != nil {
			_ = lock.Close()
			continue
		}
		t.Cleanup(func() { _, _ = ln.Close(), lock.Close() })
		return ln
	}
	t.Fatal("found no free port: ", err)
	return nil
}

// FreePort returns a loopback port on which nothing listens, and which is
// reserved for the test.
func FreePort(t testing.TB) int {
	t.Helper()
	ln := Listen(t)
	defer ln.Close()
	return ln.Addr().(*net.TCPAddr).Port
}

// FreeAddr returns the host:port of a FreePort.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return "127.0.0.1:" + strconv.Itoa(FreePort(t))
}
