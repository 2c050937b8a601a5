package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/http1"
	"github.com/virga/virga/internal/transport/socket"
)

// The default times of a graceful shutdown.
const (
	// A service lingers until no request has arrived for a quiet period, which is
	// longer if callers find it through a registry.
	registeredQuiet, directQuiet = time.Second, 250 * time.Millisecond
	// minLinger is the least for a service that other machines call. It covers the
	// time that Kubernetes takes to remove an endpoint from every node.
	minLinger = 5 * time.Second
	// maxLinger is the most, and directLinger the most if no caller has to be told.
	maxLinger, directLinger = 15 * time.Second, time.Second
	// stopTimeout bounds the whole shutdown, to fit in Kubernetes' 30 s. After
	// maxLinger, it leaves the 14 s that a call may take by default.
	stopTimeout = 29 * time.Second
	// drainTimeout is Spring's, and follows a linger that the user has set.
	drainTimeout = 30 * time.Second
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

	s.extensions.freeze()
	s.cors, _ = handler.(corsHandler)

	drained := append([]boundServer{{s.newServer(s.limitBodies(s.route(handler))), s.listener}}, s.extensions.servers...)
	servers := slices.Clip(drained)
	if s.managementListener != nil { // it serves until the others have drained
		servers = append(servers, boundServer{s.newServer(s.management), s.managementListener})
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
	began := time.Now()
	notice := deregister()
	s.linger(began, notice, s.deployed() && !interrupted(ctx))
	return errors.Join(err, s.drain(drained, began))
}

func (s *Service) newServer(handler http.Handler) *http1.Server {
	c := s.server
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(c.HTTP2 == nil || *c.HTTP2)
	protocols.SetUnencryptedHTTP2(c.HTTP2 != nil && *c.HTTP2)
	// A stream's deadline cannot end a write to a connection that nobody reads.
	http2 := &http.HTTP2Config{WriteByteTimeout: timing.MaxStall(c.ClientTimeout)}
	base := httpapi.WithErrorHook(s.life, httpapi.LogErrors(s.log))
	server := http1.NewServer(&http.Server{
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
	server.Bypass = !c.FastPath
	return server
}

// deployed reports whether other machines may be calling the service. In a pod
// they can reach even a loopback listener, through a sidecar.
func (s *Service) deployed() bool {
	inPod := slices.ContainsFunc(s.opts.environ, func(entry string) bool { return strings.HasPrefix(entry, "KUBERNETES_SERVICE_HOST=") })
	return inPod || !tcpAddr(s.listener).IP.IsLoopback()
}

// interrupted reports whether Ctrl-C ended ctx. The cause that
// signal.NotifyContext gives names the signal only in its text.
func interrupted(ctx context.Context) bool {
	cause := context.Cause(ctx)
	return cause != nil && strings.HasPrefix(cause.Error(), os.Interrupt.String()+" signal")
}

// linger serves until callers have gone elsewhere. notice is how long they take
// to notice the deregistration, or zero if there was none. With remoteCallers,
// being idle is no evidence that they have noticed.
func (s *Service) linger(began time.Time, notice time.Duration, remoteCallers bool) {
	if s.app.Role != "" {
		notice = 0
	}
	quiet, spent := max(notice, registeredQuiet), time.Since(began)
	switch set := s.settings.Get().management.Linger; {
	case set != nil:
		s.traffic.linger(*set, 0, *set)
	case remoteCallers:
		s.traffic.linger(max(notice, minLinger), quiet, maxLinger-spent)
	case notice > 0:
		s.traffic.linger(0, quiet, maxLinger-spent)
	default:
		s.traffic.linger(0, directQuiet, directLinger)
	}
}

// drain takes no more requests and finishes those in flight.
func (s *Service) drain(servers []boundServer, began time.Time) error {
	_ = s.listener.Close()
	s.traffic.settle()
	s.stopServing()
	s.onDrain.run()

	timeout := drainTimeout
	if c := s.settings.Get().management; c.DrainTimeout != nil {
		timeout = *c.DrainTimeout
	} else if c.Linger == nil {
		timeout = (stopTimeout - time.Since(began)).Round(time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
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
