package http1

import (
	"crypto/tls"
	"net/http"
	"time"
)

// handshake reports whether the TLS handshake succeeds, and chooses HTTP/1.
func (c *conn) handshake(secure *tls.Conn) bool {
	c.idle.Store(true)
	if c.server.closing.Load() {
		return false
	}
	if timeout := c.server.std.ReadHeaderTimeout; timeout > 0 {
		_ = c.socket.SetDeadline(time.Now().Add(timeout)) // fails only if the handshake will
	}
	err := secure.Handshake()
	_ = c.socket.SetDeadline(time.Time{})
	state := secure.ConnectionState()
	c.tls = &state
	return err == nil && (state.NegotiatedProtocol == "" || state.NegotiatedProtocol == "http/1.1")
}

// handOverTLS hands over a TLS connection from which unread has been decrypted already.
func (c *conn) handOverTLS(secure *tls.Conn, unread []byte) bool {
	taken := c.server.handOver(&replayingConn{secure, unread})
	if taken {
		c.setState(http.StateHijacked) // net/http reports it as another connection
	}
	return taken
}

// A replayingConn is a TLS connection whose first reads return unread.
type replayingConn struct {
	*tls.Conn
	unread []byte
}

func (c *replayingConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
