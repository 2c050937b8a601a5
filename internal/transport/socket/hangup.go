package socket

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

type connKey struct{}

// Remember is an [http.Server.ConnContext] that makes [HungUp] and [ResetOnClose] work.
func Remember(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if c, ok := conn.(*Conn); ok {
		return context.WithValue(ctx, connKey{}, c)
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
	if c, ok := ctx.Value(connKey{}).(*Conn); ok {
		_ = c.SetLinger(seconds) // fails only if it is closed
	}
}

// HungUp asks the kernel whether the caller of r has closed its connection. The
// request's context learns of that only once the body has been read, and a
// goroutine has had its turn. ok is false where the kernel would not know, as in
// HTTP/2, whose callers leave by resetting a stream.
func HungUp(r *http.Request) (gone, ok bool) {
	c, ok := r.Context().Value(connKey{}).(*Conn)
	ok = ok && r.ProtoMajor == 1
	if ok && c.Control(func(fd uintptr) { gone = hungUp(fd) }) != nil {
		gone = true
	}
	return gone, ok
}
