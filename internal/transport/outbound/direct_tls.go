package outbound

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"sync/atomic"

	"github.com/virga/virga/internal/transport/socket"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

// errOnlyHTTP2 means that an instance will not speak HTTP/1.1 over TLS.
var errOnlyHTTP2 = errors.New("the instance speaks only HTTP/2")

// A tlsDialer makes TLS connections for HTTP/1.1, which costs less than HTTP/2 on both
// sides.
type tlsDialer struct {
	base  *tls.Config
	files *tlsfiles.Files

	material atomic.Pointer[tlsfiles.Material]
	// offerBoth means that the last handshake to succeed offered HTTP/2 as well.
	offerBoth atomic.Bool
}

// renew reports whether the files have changed since it was last called.
func (d *tlsDialer) renew() bool {
	if d.files == nil {
		return false
	}
	old, current := d.material.Load(), d.files.Current()
	return old != current && d.material.CompareAndSwap(old, current) && old != nil
}

// dial returns a connection to an instance that has agreed to HTTP/1.1, or knows no other
// protocol.
//
// A server that is offered both protocols usually chooses HTTP/2. One that is offered only
// HTTP/1.1 and chooses nothing may be without ALPN, as Tomcat is by default, or may speak only
// HTTP/2. So each offer can leave a doubt, which the other one settles.
func (d *tlsDialer) dial(ctx context.Context, to endpoint) (*tlsStream, error) {
	first := d.offerBoth.Load()
	for _, both := range [...]bool{first, !first} {
		sock, err := dialSocket(ctx, to.addr)
		if err != nil {
			return nil, err
		}
		s := &tlsStream{records: records{Conn: sock}}
		s.Conn = tls.Client(&s.records, d.config(to.serverName, both))
		err = s.HandshakeContext(ctx)
		s.state = s.ConnectionState()
		if chosen := s.state.NegotiatedProtocol; err == nil && (chosen == "http/1.1" || both && chosen == "") {
			d.offerBoth.Store(both)
			return s, nil
		}
		_ = s.Close()
		if err != nil && both {
			return nil, err
		}
	}
	return nil, errOnlyHTTP2
}

func (d *tlsDialer) config(serverName string, both bool) *tls.Config {
	config := cmp.Or(d.material.Load(), &tlsfiles.Material{}).Client(d.base)
	config.ServerName, config.NextProtos = cmp.Or(config.ServerName, serverName), []string{"http/1.1"}
	if both {
		config.NextProtos = append(config.NextProtos, "h2")
	}
	return config
}

// A tlsStream is a TLS connection that can be used without waiting for its socket.
type tlsStream struct {
	*tls.Conn
	state   tls.ConnectionState
	records records
}

// seal encrypts p into out, which the caller must send next.
func (s *tlsStream) seal(out *bytes.Buffer, p []byte) error {
	s.records.held = out
	_, err := s.Write(p)
	s.records.held = nil
	return err
}

// drained reports whether everything that TLS has taken from the socket has been read.
func (s *tlsStream) drained() bool {
	var b [1]byte
	s.records.dry = true
	_, err := s.Read(b[:])
	s.records.dry = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// records is the socket as crypto/tls sees it.
type records struct {
	*socket.Conn
	held *bytes.Buffer // if set, takes what is written
	dry  bool          // if set, reads time out at once, which TLS survives
}

func (r *records) Write(p []byte) (int, error) {
	if r.held != nil {
		return r.held.Write(p)
	}
	return r.Conn.Write(p)
}

func (r *records) Read(p []byte) (int, error) {
	if r.dry {
		return 0, os.ErrDeadlineExceeded
	}
	return r.Conn.Read(p)
}
