package socket_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/socket"
)

func pair(t *testing.T) (accepted, dialed *socket.Conn) {
	t.Helper()
	if !socket.Supported {
		t.Skip("sockets are left to package net on this system")
	}
	ln := socket.Listener(testkit.Listen(t))
	out, err := new(net.Dialer).DialContext(t.Context(), "tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	in, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	return in.(*socket.Conn), socket.Wrap(out.(*net.TCPConn))
}

func TestConnKeepsTheContractOfNetConn(t *testing.T) {
	if !socket.Supported {
		t.Skip("sockets are left to package net on this system")
	}
	nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
		c1, c2 = pair(t)
		return c1, c2, func() { _, _ = c1.Close(), c2.Close() }, nil
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

func TestADeadlineThatIsMovedLaterHoldsAtItsNewTime(t *testing.T) {
	for name, wait := range map[string]func(*socket.Conn) (int64, error){
		"read":  func(c *socket.Conn) (int64, error) { return io.Copy(io.Discard, c) },
		"write": func(c *socket.Conn) (int64, error) { return io.CopyN(struct{ io.Writer }{c}, zeros{}, 1<<30) },
		"buffers": func(c *socket.Conn) (int64, error) {
			return new(net.Buffers(slices.Repeat([][]byte{make([]byte, 1<<20)}, 1<<10))).WriteTo(c)
		},
		"read from": func(c *socket.Conn) (int64, error) { return io.CopyN(c, zeros{}, 1<<30) },
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := pair(t)
			later := time.Now().Add(100 * time.Millisecond)
			_ = c.SetDeadline(time.Now().Add(10 * time.Millisecond))
			_ = c.SetDeadline(time.Time{})
			_ = c.SetDeadline(later)
			if _, err := wait(c); !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().Before(later) {
				t.Errorf("got %v with %v to go", err, time.Until(later))
			}
		})
	}
}

func TestWhatIsUnreadComesFirst(t *testing.T) {
	c, peer := pair(t)
	c.Unread([]byte("one "))
	_, _ = io.WriteString(peer, "two")
	_ = peer.Close()
	var got strings.Builder
	if _, err := io.Copy(&got, c); err != nil || got.String() != "one two" {
		t.Errorf("got %q, %v", &got, err)
	}
}

func TestAHangUpIsSeenAtOnce(t *testing.T) {
	c, peer := pair(t)
	r := httptest.NewRequestWithContext(socket.Remember(t.Context(), c), http.MethodPost, "/", nil)
	if runtime.GOOS == "linux" {
		_, _ = io.WriteString(peer, "a body that nobody has read")
	}
	if gone, ok := socket.HungUp(r); gone || !ok {
		t.Fatalf("got %t, %t for a caller who is still there", gone, ok)
	}
	_ = peer.Close()
	testkit.Eventually(t, "the hang-up", func() bool {
		gone, _ := socket.HungUp(r)
		return gone
	})
	r.ProtoMajor = 2
	if _, ok := socket.HungUp(r); ok {
		t.Error("the connection was taken to speak for one of its streams")
	}
}
