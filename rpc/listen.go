package rpc

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

// listen serves gRPC on a port of its own.
func (s *Server) listen(c springkeys.GRPCServer, opts []grpc.ServerOption) error {
	secure := s.host.TLS()
	if c.TLS != nil {
		files, err := tlsfiles.Load(c.TLS.Sources, s.log)
		if err != nil {
			return fmt.Errorf("spring.grpc.server.ssl: %w", err)
		}
		secure = nil
		if files != nil {
			secure = files.Server(c.TLS.Config())
		}
	}
	ln, err := s.host.Listen(c.Address, *c.Port, springkeys.KeyGRPCPort)
	if err != nil {
		return err
	}
	if secure != nil {
		opts = append(opts, grpc.Creds(credentials.NewTLS(secure)))
	}
	if (secure != nil) != (s.host.TLS() != nil) {
		s.host.Advertise(grpcwire.SecureKey, strconv.FormatBool(secure != nil))
	}
	s.serve(ln, ln.Addr().(*net.TCPAddr).Port, opts)
	return nil
}

// shareListener serves gRPC on the service's port. Where the HTTP server speaks HTTP/2, it
// passes calls on one by one. Elsewhere it gives up each connection that starts as HTTP/2.
func (s *Server) shareListener(opts []grpc.ServerOption) {
	ln := &handover{addr: address(s.svc.Addr()), conns: make(chan net.Conn), closed: make(chan struct{})}
	s.shared = grpc.NewServer(opts...)
	s.svc.OnClose(s.shared.Stop)
	s.host.Divert(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Method == "PRI" && r.RequestURI == "*" && r.TLS == nil:
			ln.take(w)
		case grpcwire.HasContentType(r.Header):
			s.shared.ServeHTTP(w, r)
		default:
			return false
		}
		return true
	})
	s.serve(ln, s.host.RegisteredPort(), opts)
}

func (s *Server) serve(ln net.Listener, advertised int, opts []grpc.ServerOption) {
	s.native, s.addr = newNative(opts), ln.Addr().String()
	s.svc.OnClose(s.native.Stop) // for a service that is never run
	s.svc.AddServer(ln, lifecycle{s.native})
	s.host.Advertise(grpcwire.PortKey, strconv.Itoa(advertised))
	s.svc.OnStart(func() { s.log.Info("gRPC listening", "address", s.addr) })
}

// lifecycle is a gRPC server as a [service.Server].
type lifecycle struct{ *grpc.Server }

// Shutdown tells clients to go elsewhere, serves the calls that they send before they
// have heard, and waits for all to end.
func (l lifecycle) Shutdown(ctx context.Context) error {
	stopped := make(chan struct{})
	go func() { // after a timeout, it ends with the last handler
		defer close(stopped)
		l.GracefulStop()
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lifecycle) Close() error {
	l.Stop()
	return nil
}

// A handover is a listener for the connections that the HTTP server gives up.
type handover struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// prefaceHead is the part of HTTP/2's preface that net/http reads as a request.
const prefaceHead = "PRI * HTTP/2.0\r\n\r\n"

// take takes over the connection of a request that was HTTP/2's preface.
func (h *handover) take(w http.ResponseWriter) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		w.WriteHeader(http.StatusHTTPVersionNotSupported)
		return
	}
	read, _ := buffered.Peek(buffered.Reader.Buffered())
	select {
	case h.conns <- &rewound{conn, bytes.NewReader(append([]byte(prefaceHead), read...))}:
	case <-h.closed:
		_ = conn.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return h.addr }

// A rewound is a connection with what has been read from it put back.
type rewound struct {
	net.Conn
	unread *bytes.Reader
}

func (c *rewound) Read(p []byte) (int, error) {
	if c.unread.Len() > 0 {
		return c.unread.Read(p)
	}
	return c.Conn.Read(p)
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }
