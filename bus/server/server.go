// Package server embeds a NATS server for package bus, alone or as one node of
// a cluster.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	nats "github.com/nats-io/nats-server/v2/server"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

// Settings describe a server. The zero value is one that listens on a free
// loopback port and asks for no credentials.
type Settings struct {
	Host string // 127.0.0.1 if empty
	Port int    // a free one if zero

	// Username and Password are required of clients and of other nodes.
	Username, Password string
	// Anonymous permits listening beyond loopback with neither credentials
	// nor client certificates.
	Anonymous bool

	// CertFile and KeyFile turn TLS on, for clients and between nodes. When
	// these files or CAFile are replaced, new connections use the new ones.
	CertFile, KeyFile string
	// CAFile holds the authorities that sign the certificates of other nodes
	// and, with VerifyClients, those that clients must present.
	CAFile        string
	VerifyClients bool

	// ClusterPort is where other nodes connect: none if zero, a free one if -1.
	ClusterPort int
	// Peers are the host:port cluster addresses of other nodes. The list may
	// include this node, so that all can share one.
	Peers []string
}

// Validate reports the first error in s. It reads no file.
func (s Settings) Validate() error {
	switch {
	case s.Port < 0 || s.Port > 65535:
		return fmt.Errorf("port %d is out of range", s.Port)
	case s.ClusterPort < -1 || s.ClusterPort > 65535:
		return fmt.Errorf("cluster port %d is out of range", s.ClusterPort)
	case (s.Username == "") != (s.Password == ""):
		return errors.New("credentials need both a user name and a password")
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("TLS needs both a certificate file and a key file")
	case s.CAFile != "" && s.CertFile == "":
		return errors.New("a CA file needs a certificate file and a key file")
	case s.VerifyClients && s.CAFile == "":
		return errors.New("verifying clients needs a CA file")
	case len(s.Peers) > 0 && s.ClusterPort == 0:
		return errors.New("peers need a cluster port")
	case s.Host != "" && !access.IsLoopback(s.Host) && s.Username == "" && !s.VerifyClients && !s.Anonymous:
		return fmt.Errorf("listening on %s needs credentials, or anonymous access turned on", s.Host)
	}
	for i, peer := range s.Peers {
		if _, _, err := net.SplitHostPort(peer); err != nil || strings.ContainsAny(peer, "/@") {
			return fmt.Errorf("peer %d is not of the form host:port", i+1)
		}
	}
	return nil
}

// Options are the collaborators of a [Server].
type Options struct {
	Logger *slog.Logger // nil is silent
}

// Stats is a snapshot of a server's state.
type Stats struct {
	Clients int
	Peers   int // other nodes now connected
}

// A Server is a running NATS server. It leaves signals to the program.
type Server struct {
	nats      *nats.Server
	stop      context.CancelFunc
	reloading sync.WaitGroup
}

// Start returns once the server accepts connections.
func Start(s Settings, o Options) (*Server, error) {
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("bus server: %w", err)
	}
	files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: s.CertFile, Key: s.KeyFile, Authorities: s.CAFile}, o.Logger)
	if err != nil {
		return nil, fmt.Errorf("bus server: %w", err)
	}
	var loaded *tlsfiles.Material
	if files != nil {
		loaded = files.Current()
	}
	ns, err := nats.NewServer(s.natsOptions(files))
	if err != nil {
		return nil, fmt.Errorf("bus server: %w", err)
	}
	log := logger{cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), make(chan error, 1)}
	ns.SetLogger(log, false, false)
	ctx, stop := context.WithCancel(context.Background())
	srv := &Server{nats: ns, stop: stop}

	// Start returns no error: a failure to listen shows only in the log.
	ns.Start()
	for timeout := time.After(time.Minute); !ns.ReadyForConnections(time.Millisecond); {
		select {
		case err = <-log.fatal:
		case <-timeout:
			err = errors.New("not ready after a minute")
		case <-time.After(time.Millisecond):
			continue
		}
		srv.Close()
		return nil, fmt.Errorf("bus server: %w", err)
	}
	if files != nil && s.ClusterPort != 0 {
		srv.reloading.Go(func() { srv.reloadForPeers(ctx, s, files, loaded, log.log) })
	}
	return srv, nil
}

// reloadForPeers gives NATS new options whenever the TLS files change. It has no
// callback for the authorities with which it verifies a node that it dials.
func (s *Server) reloadForPeers(ctx context.Context, settings Settings, files *tlsfiles.Files, applied *tlsfiles.Material, log *slog.Logger) {
	for timing.Sleep(ctx, tlsfiles.CheckInterval) {
		current := files.Current()
		if current == applied {
			continue
		}
		applied = current
		if err := s.nats.ReloadOptions(settings.natsOptions(files)); err != nil {
			log.Error("cannot use the changed TLS files to connect to other nodes", "error", err)
		}
	}
}

func (s Settings) natsOptions(files *tlsfiles.Files) *nats.Options {
	o := &nats.Options{
		Host:     cmp.Or(s.Host, "127.0.0.1"),
		Port:     cmp.Or(s.Port, nats.RANDOM_PORT),
		Username: s.Username,
		Password: s.Password,
		NoSigs:   true,
	}
	if files != nil {
		base := &tls.Config{}
		if s.VerifyClients {
			base.ClientAuth = tls.RequireAndVerifyClientCert
		}
		o.TLSConfig = files.Server(base)
	}
	if s.ClusterPort == 0 {
		return o
	}
	o.Cluster = nats.ClusterOpts{
		Name: "virga", Host: o.Host, Port: s.ClusterPort,
		Username: s.Username, Password: s.Password,
	}
	// Nodes are clients of each other, and must not bypass VerifyClients.
	if files != nil {
		o.Cluster.TLSConfig = files.Current().Client(o.TLSConfig)
	}
	for _, peer := range s.Peers {
		route := &url.URL{Scheme: "nats-route", Host: peer}
		if s.Username != "" {
			route.User = url.UserPassword(s.Username, s.Password)
		}
		o.Routes = append(o.Routes, route)
	}
	return o
}

// URL returns the address for clients, without credentials.
func (s *Server) URL() string { return s.nats.ClientURL() }

// ClusterAddr returns the host:port for other nodes' Peers, or "" if the
// server has no cluster port.
func (s *Server) ClusterAddr() string {
	if addr := s.nats.ClusterAddr(); addr != nil {
		return addr.String()
	}
	return ""
}

// Stats returns the server's current state.
func (s *Server) Stats() Stats {
	return Stats{Clients: s.nats.NumClients(), Peers: s.nats.NumRemotes()}
}

// Close disconnects every client and waits for the server to stop.
func (s *Server) Close() {
	s.stop()
	s.reloading.Wait()
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// logger passes the NATS server's log on to slog.
type logger struct {
	log   *slog.Logger
	fatal chan error
}

func (l logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l logger) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (logger) Debugf(string, ...any)             {}
func (logger) Tracef(string, ...any)             {}

func (l logger) Warnf(format string, v ...any) {
	// This one advises options of NATS that Settings does not have.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn(fmt.Sprintf(format, v...))
	}
}

func (l logger) Fatalf(format string, v ...any) {
	err := fmt.Errorf(format, v...)
	for _, arg := range v {
		if cause, ok := arg.(*net.OpError); ok {
			err = cause // it names the address
		}
	}
	select {
	case l.fatal <- err:
	default:
		l.Errorf(format, v...)
	}
}
