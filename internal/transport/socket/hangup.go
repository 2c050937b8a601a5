package socket

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"syscall"
)

type connKey struct{}

// A remembered is the part of a TCP connection that a request's context holds.
type remembered interface {
	SetLinger(seconds int) error
	Control(f func(fd uintptr)) error
}

// A plainConn is a remembered that is not a [Conn].
type plainConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

func (c plainConn) Control(f func(fd uintptr)) error { return c.raw.Control(f) }

// Remember is an [http.Server.ConnContext] that makes [HungUp] and [ResetOnClose] work.
func Remember(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	switch c := conn.(type) {
	case *Conn:
		return context.WithValue(ctx, connKey{}, c)
	case *net.TCPConn:
		raw, _ := c.SyscallConn() // fails only for a zero TCPConn
		return context.WithValue(ctx, connKey{}, plainConn{c, raw})
	}
	return ctx
}

// ResetOnClose sets whether closing the connection of ctx, a request's context,
// sends a TCP reset and drops what is unsent.
func ResetOnClose(ctx context.Context, reset bool) {
	seconds := -1
	if reset {
		seconds = 0
	}
	if c, ok := ctx.Value(connKey{}).(remembered); ok {
		_ = c.SetLinger(seconds) // fails only if it is closed
	}
}

// HungUp asks the kernel whether the caller of r has closed its connection. The
// request's context learns of that only once the body has been read, and a
// goroutine has had its turn. ok is false where the kernel would not know, as in
// HTTP/2, whose callers leave by resetting a stream.
func HungUp(r *http.Request) (gone, ok bool) {
	c, ok := r.Context().Value(connKey{}).(remembered)
	ok = ok && Supported && r.ProtoMajor == 1
	if ok && c.Control(func(fd uintptr) { gone = hungUp(fd) }) != nil {
		gone = true
	}
	return gone, ok
}
