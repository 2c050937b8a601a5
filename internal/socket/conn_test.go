package socket_test

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/virga/virga/internal/socket"
	"github.com/virga/virga/internal/testkit"
)

func TestConnKeepsTheContractOfNetConn(t *testing.T) {
	if !socket.Supported {
		t.Skip("sockets are left to package net on this system")
	}
	ln := socket.Listener(testkit.Listen(t))
	nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
		if c2, err = new(net.Dialer).DialContext(t.Context(), "tcp", ln.Addr().String()); err != nil {
			return nil, nil, nil, err
		}
		c1, err = ln.Accept()
		return c1, socket.Wrap(c2.(*net.TCPConn)), func() { _, _ = c1.Close(), c2.Close() }, err
	})
}
