package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/http1"
	"github.com/virga/virga/internal/transport/response"
	"github.com/virga/virga/internal/transport/socket"
)

// Run serves handler and keeps the service registered until ctx ends. It then
// stops without losing a call: it deregisters, serves until callers have
// noticed, finishes the requests in flight and closes the service. After such a
// stop it returns nil, and after [Service.Close] [http.ErrServerClosed]. It may
// be called once.
//
// Requests reach handler with the caller's deadline and a
// [resilience.WithRequestScope] in their context.
func (s *Service) Run(ctx context.Context, handler http.Handler) error {
	defer s.Close()
	if err := s.checkKeys(); err != nil {
		return err
	}

	s.warnOfMissingMembers()
	s.extensions.freeze()
	s.cors, _ = handler.(corsHandler)

	drained := append([]boundServer{{s.newServer(s.route(handler), s.tls, s.extensions.divert), s.listener}}, s.extensions.servers...)
	servers := slices.Clip(drained)
	if s.managementListener != nil { // it serves until the others have drained
		servers = append(servers, boundServer{s.newServer(s.routeManagement(), s.managementTLS, nil), s.managementListener})
		s.log.Info("management listening", "address", s.managementListener.Addr().String())
	}
	var running sync.WaitGroup
	defer running.Wait()
	failed := make(chan error, len(servers))
	for _, server := range servers {
		defer server.Close() // a concurrent Service.Close may not have reached it yet
		s.connections.add(func() { _ = server.Close() })
		running.Go(func() { failed <- cmp.Or(server.Serve(server.listener), http.ErrServerClosed) })
	}
	s.log.Info("listening", "address", s.Addr(), "url", s.URL())
	for _, fn := range s.extensions.onStart {
		fn()
	}
	deregister := s.register()

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
		err = fmt.Errorf("serve: %w", err)
	}
	if s.closed.Load() {
		return http.ErrServerClosed
	}
	s.log.Info("stopping")
	s.stopping.Store(true)
	s.traffic.leaving.Store(true)
	deadline := s.newShutdown(ctx, deregister).wait(s.life, &s.traffic, s.log)
	if s.closed.Load() {
		return http.ErrServerClosed
	}
	return errors.Join(err, s.drain(drained, deadline))
}

func (s *Service) newServer(handler http.Handler, secure *tls.Config, divert func(http.ResponseWriter, *http.Request) bool) *http1.Server {
	c := s.server
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(c.HTTP2 == nil || *c.HTTP2)
	protocols.SetUnencryptedHTTP2(c.HTTP2 != nil && *c.HTTP2)
	// A stream's deadline cannot end a write to a connection that nobody reads.
	http2 := &http.HTTP2Config{WriteByteTimeout: timing.MaxStall(c.ClientTimeout)}
	if divert != nil {
		http2.MaxConcurrentStreams = 10_000 // a gRPC client waits at the limit, and opens no second connection
	}
	base := httpapi.WithErrorHook(s.life, httpapi.LogErrors(s.log))
	base = response.WithServing(httpapi.WithErrorFormat(base, s.errorFormat()), s.serving)
	handler = limitClients(recoverPanics(handler), c.ClientTimeout)
	if c.Compression != nil {
		handler = c.Compression.Handler(handler)
	}
	server := http1.NewServer(&http.Server{
		Handler:           diverting(divert, handler),
		TLSConfig:         secure.Clone(),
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
	server.Bypass = !c.FastPath
	return server
}

// drain takes no more requests and finishes those in flight, by deadline unless
// a key sets a timeout.
func (s *Service) drain(servers []boundServer, deadline time.Time) error {
	_ = s.listener.Close()
	s.traffic.settle()
	s.stopServing()

	timeout := time.Until(deadline).Round(time.Millisecond)
	if set := s.settings.Get().management.DrainTimeout; set != nil {
		timeout = *set
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	ran := make(chan error, 1)
	go func() { // it is abandoned only when the process is about to exit
		ran <- recovering(func() error { s.onDrain.run(); return nil })
	}()
	select {
	case err := <-ran:
		if err != nil {
			s.log.Error("an OnDrain function failed", "error", err)
		}
	case <-time.After(max(timeout, time.Second)): // a timeout of zero must still let them run
		return fmt.Errorf("an OnDrain function was still running after %v (spring.lifecycle.timeout-per-shutdown-phase)", timeout)
	}
	var draining errgroup.Group
	for _, server := range servers {
		draining.Go(func() error {
			if err := server.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			return nil // other errors come from closing a listener twice
		})
	}
	if err := draining.Wait(); err != nil {
		return fmt.Errorf("requests still running after %v were cut off (spring.lifecycle.timeout-per-shutdown-phase)", timeout)
	}
	s.log.Info("stopped")
	return nil
}
