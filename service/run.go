package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/http1"
	"github.com/virga/virga/internal/pace"
	"github.com/virga/virga/internal/socket"
)

// How long a stopping service goes on serving. One that callers find through a
// registry waits for them to notice, within what is left of Kubernetes' thirty
// seconds; any other only winds its connections down.
const (
	registeredQuiet, registeredLinger = time.Second, 20 * time.Second
	directQuiet, directLinger         = 250 * time.Millisecond, time.Second
)

// Run serves handler and keeps the service registered until ctx ends. It then
// stops without losing a call: it deregisters, serves until callers have
// noticed, finishes the requests in hand and closes the service. After such a
// stop it returns nil, and after [Service.Close] [http.ErrServerClosed]. It may
// be called once.
//
// Requests reach handler with the caller's deadline and a
// [resilience.WithRequestScope] in their context.
func (s *Service) Run(ctx context.Context, handler http.Handler) error {
	defer s.Close()
	s.reportKeys()

	var running sync.WaitGroup
	defer running.Wait()
	failed := make(chan error, 2)
	serve := func(ln net.Listener, handler http.Handler) *http1.Server {
		server := s.newServer(handler)
		s.connections.add(func() { _ = server.Close() })
		running.Go(func() { failed <- server.Serve(ln) })
		return server
	}
	server := serve(s.listener, s.route(handler))
	if s.managementListener != nil {
		defer serve(s.managementListener, s.management).Close()
		s.log.Info("management listening", "address", s.managementListener.Addr().String())
	}
	s.log.Info("listening", "address", s.Addr(), "url", s.URL())
	deregister := s.register()

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
		err = fmt.Errorf("serve: %w", err)
	}
	if s.closed.Load() {
		_ = server.Close() // Close may still be at it, and must not be overtaken
		return http.ErrServerClosed
	}
	s.log.Info("stopping")
	s.stopping.Store(true)
	s.linger(deregister())
	return errors.Join(err, s.drain(server))
}

func (s *Service) newServer(handler http.Handler) *http1.Server {
	c := s.server
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(c.HTTP2 == nil || *c.HTTP2)
	protocols.SetUnencryptedHTTP2(c.HTTP2 != nil && *c.HTTP2)
	// A stream's deadline cannot end a write to a connection that nobody reads.
	http2 := &http.HTTP2Config{WriteByteTimeout: pace.MaxStall(c.ClientTimeout)}
	base := httpapi.WithErrorHook(s.life, httpapi.LogErrors(s.log))
	return http1.NewServer(&http.Server{
		Handler:           limitClients(recoverPanics(handler), c.ClientTimeout),
		TLSConfig:         s.tls.Clone(),
		Protocols:         &protocols,
		HTTP2:             http2,
		MaxHeaderBytes:    int(c.MaxHeaderBytes),
		ReadHeaderTimeout: c.HeaderTimeout,
		IdleTimeout:       c.IdleTimeout,
		ConnState:         s.traffic.connState,
		ConnContext:       socket.Remember,
		BaseContext:       func(net.Listener) context.Context { return base },
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	})
}

// linger serves until callers have gone elsewhere. notice is how long they take
// to hear of a deregistration, or zero if there was none.
func (s *Service) linger(notice time.Duration) {
	quiet, limit := directQuiet, directLinger
	if notice > 0 && s.app.Role == "" {
		quiet, limit = max(notice, registeredQuiet), registeredLinger
	}
	if set := s.settings.Get().management.Linger; set != nil {
		quiet, limit = max(quiet, registeredQuiet), *set
	}
	s.traffic.linger(quiet, limit)
}

// drain takes no more requests and finishes those in hand.
func (s *Service) drain(server *http1.Server) error {
	_ = s.listener.Close()
	s.traffic.settle()
	s.stopServing()
	s.onDrain.run()

	timeout := s.settings.Get().management.DrainTimeout
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := server.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
		_ = server.Close()
		return fmt.Errorf("requests still running after %v were cut off (spring.lifecycle.timeout-per-shutdown-phase)", timeout)
	}
	s.log.Info("stopped")
	return nil
}
