package socket

import (
	"context"
	"net"
	"net/http"
	"syscall"
)

type connKey struct{}

// A plainConn gives a TCP connection the Control method of a [Conn].
type plainConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

func (c plainConn) Control(f func(fd uintptr)) error { return c.raw.Control(f) }

// Remember is an [http.Server.ConnContext] that makes [HungUp] and [ResetOnClose] work.
func Remember(ctx context.Context, conn net.Conn) context.Context {
	switch c := belowTLS(conn).(type) {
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
func ResetOnClose(ctx context.Context, reset bool) { resetOnClose(ctx.Value(connKey{}), reset) }

// Reset closes conn with a TCP reset. It bypasses TLS, whose Close would tell the
// peer that everything has been sent.
func Reset(conn net.Conn) {
	conn = belowTLS(conn)
	resetOnClose(conn, true)
	_ = conn.Close()
}

func resetOnClose(conn any, reset bool) {
	seconds := -1
	if reset {
		seconds = 0
	}
	if tcp, ok := conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(seconds) // fails only if it is closed
	}
}

func belowTLS(conn net.Conn) net.Conn {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn()
	}
	return conn
}

// HungUp asks the kernel whether the client of r has closed its connection. The
// request's context ends only after the body has been read and another goroutine has
// run. ok is false where the kernel cannot know, as in HTTP/2, whose clients cancel by
// resetting a stream.
func HungUp(r *http.Request) (gone, ok bool) {
	c, ok := r.Context().Value(connKey{}).(interface{ Control(func(fd uintptr)) error })
	ok = ok && Supported && r.ProtoMajor == 1
	if ok && c.Control(func(fd uintptr) { gone = hungUp(fd) }) != nil {
		gone = true
	}
	return gone, ok
}
