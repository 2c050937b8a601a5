package http1

import (
	"cmp"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/virga/virga/internal/transport/socket"
)

// A Server serves ordinary requests itself, as its [http.Server] would. At the first
// other request, it hands the connection over to the http.Server permanently.
//
// A client's disconnect is noticed only once its request is a few milliseconds old.
// Changes that a handler makes to the http.Server affect only the connections that were
// handed over.
type Server struct {
	// Bypass leaves every connection to the http.Server. Set it before Serve.
	Bypass bool

	std     *http.Server
	tls     *tls.Config // nil without TLS
	log     *log.Logger
	closing atomic.Bool
	poller  poller

	readers, outputs sync.Pool

	mu      sync.Mutex
	conns   map[*conn]struct{}
	drained chan struct{} // closed once the server is closing and has no conn
}

// NewServer returns a server with the settings of std. std must have a Handler, must
// have neither a ReadTimeout nor a WriteTimeout, and must allow keep-alives. Its
// ConnState and ConnContext see a connection that is handed over as new again.
//
// The Server takes std's TLSConfig, if any, and uses it as it is. It must list its NextProtos.
func NewServer(std *http.Server) *Server {
	secure := std.TLSConfig
	std.TLSConfig = nil // so that Serve is ready for HTTP/2
	return &Server{
		std: std, tls: secure, log: cmp.Or(std.ErrorLog, log.Default()),
		conns: map[*conn]struct{}{}, drained: make(chan struct{}),
	}
}

// Serve is [http.Server.Serve], over TLS if there is a TLSConfig.
func (s *Server) Serve(ln net.Listener) error {
	if !s.Bypass {
		ln = socket.Listener(ln) // fastListener takes only the connections that this wraps
	}
	base := context.Background()
	if s.std.BaseContext != nil {
		base = s.std.BaseContext(ln)
	}
	return s.std.Serve(&fastListener{ln, s, context.WithValue(base, http.ServerContextKey, s.std)})
}

// A fastListener serves the connections that the Server supports, and returns only the
// others from Accept. net/http handles its errors and closes it.
type fastListener struct {
	net.Listener
	server *Server
	base   context.Context
}

func (k *fastListener) Accept() (net.Conn, error) {
	for {
		accepted, err := k.Listener.Accept()
		if err != nil {
			return nil, err
		}
		sock, ok := accepted.(*socket.Conn)
		if k.server.tls != nil {
			accepted = tls.Server(accepted, k.server.tls)
		}
		if !ok {
			return accepted, nil
		}
		if c := newConn(k.base, k.server, sock, accepted.(socket.Stream)); k.server.add(c) {
			c.setState(http.StateNew)
			go c.serve()
		} else {
			_ = sock.Close()
		}
	}
}

// handOver has net/http serve conn from now on, unless the server is closing.
func (s *Server) handOver(conn net.Conn) bool {
	ln := &singleListener{conn: conn}
	_ = s.std.Serve(ln) // ends at the second Accept
	return ln.taken
}

// A singleListener is a listener with one connection.
type singleListener struct {
	conn  net.Conn
	taken bool
}

func (l *singleListener) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *singleListener) Addr() net.Addr { return l.conn.LocalAddr() }
func (*singleListener) Close() error     { return nil }

func (s *Server) add(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return false
	}
	s.conns[c] = struct{}{}
	return true
}

func (s *Server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.conns[c]; !ok {
		return
	}
	delete(s.conns, c)
	if len(s.conns) == 0 && s.closing.Load() {
		close(s.drained)
	}
}

// Shutdown is [http.Server.Shutdown].
func (s *Server) Shutdown(ctx context.Context) error {
	s.closeConns(func(c *conn) bool { return c.idle.CompareAndSwap(true, false) })
	err := s.std.Shutdown(ctx) // a listener that fails to close does not end the wait
	select {
	case <-s.drained:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close is [http.Server.Close].
func (s *Server) Close() error {
	s.closeConns(func(*conn) bool { return true })
	return s.std.Close()
}

// closeConns stops accepting connections, and closes the chosen ones.
func (s *Server) closeConns(chosen func(*conn) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing.Swap(true) && len(s.conns) == 0 {
		close(s.drained)
	}
	for c := range s.conns {
		if chosen(c) {
			_ = c.stream.Close()
		}
	}
}
