package socket

import (
	"context"
	"crypto/tls"
	"net"
)

type connKey struct{}

// Remember is an [net/http.Server.ConnContext] that makes [HungUp] work.
func Remember(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if c, ok := conn.(*Conn); ok && seesHangUps {
		return context.WithValue(ctx, connKey{}, c)
	}
	return ctx
}

// HungUp asks the kernel whether the caller of the request with ctx has closed its
// connection. The context itself learns of that only once the body has been read,
// and a goroutine has had its turn. ok is false where there is no asking.
func HungUp(ctx context.Context) (gone, ok bool) {
	c, ok := ctx.Value(connKey{}).(*Conn)
	if ok && c.Control(func(fd uintptr) { gone = hungUp(fd) }) != nil {
		gone = true
	}
	return gone, ok
}
