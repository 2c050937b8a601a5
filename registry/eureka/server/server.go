// Package server is a service registry that speaks Eureka's REST protocol, in
// JSON and XML, to Java and Go clients alike.
//
// A [Server] is an http.Handler. It serves the protocol under /eureka/ and
// /eureka/v2/, and a page for people at /. Clients of package eureka learn of
// each change at once, through a long poll; any other client polls as usual.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// Settings tune a Server. The zero value is a stand-alone registry.
type Settings struct {
	// Peers are the service URLs of the cluster's registries, such as
	// http://user:password@peer2:8761/eureka/. The server's own may be among
	// them, under any name.
	Peers []string
	// EvictionInterval is how often expired leases are looked for. Zero means a
	// second.
	EvictionInterval time.Duration
	// DisableSelfPreservation evicts expired leases however many there are.
	// Otherwise, while more than five instances are late with their heartbeats
	// and the share on time is below RenewalThreshold, the network is suspected
	// and leases last 15 minutes longer.
	DisableSelfPreservation bool
	// RenewalThreshold is from 0 to 1. Zero means 0.85.
	RenewalThreshold float64
	// MaxInstances is how many instances may be registered. Zero means 100,000.
	MaxInstances int
	// RefillTime is how long instances may take to register again after a restart
	// that left no peer to copy. Until then, virga's gateways answer 503 rather
	// than 404 for a service that is not listed. Zero means 35 s. Make it negative
	// for a registry that cannot have run before, as in a test.
	RefillTime time.Duration
}

// Validate reports the first setting that New would refuse.
func (s Settings) Validate() error {
	switch _, err := wire.ParseEndpoints(s.Peers); {
	case err != nil:
		return fmt.Errorf("peer %w", err)
	case s.EvictionInterval < 0:
		return errors.New("the eviction interval is negative")
	case !(s.RenewalThreshold >= 0 && s.RenewalThreshold <= 1):
		return errors.New("the renewal threshold is not from 0 to 1")
	case s.MaxInstances < 0:
		return errors.New("the limit of instances is negative")
	}
	return nil
}

// Options are a Server's optional collaborators. The zero value works.
type Options struct {
	// Access says who may use the registry. The zero Policy admits callers on
	// this machine only.
	Access access.Policy
	// Transport carries calls to peers. Nil means one of the server's own.
	Transport http.RoundTripper
	// Logger logs registrations, evictions and the state of peers. If it is nil,
	// nothing is logged.
	Logger *slog.Logger
}

// A Server is a registry. It is safe for concurrent use.
type Server struct {
	store   *store
	log     *slog.Logger
	policy  atomic.Pointer[access.Policy]
	zipped  zipCache
	peers   []*peer
	started time.Time
	refill  refill

	ready chan struct{} // closed once the server has caught up
	// When a client last polled, here and at a peer, in Unix
	// milliseconds.
	polledHere, polledAtPeer atomic.Int64
	// When a stock peer last answered. It does not say whether it has clients.
	stockPeerAnswered atomic.Int64

	closing   context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	closeIdle func()
}

// New starts a registry. With peers, it copies their registrations in the
// background and answers no fetch until it has; see [Server.Ready]. The caller
// must Close it.
func New(settings Settings, opts Options) (*Server, error) {
	if err := settings.Validate(); err != nil {
		return nil, fmt.Errorf("eureka server: %w", err)
	}
	settings.EvictionInterval = cmp.Or(settings.EvictionInterval, time.Second)
	settings.RenewalThreshold = cmp.Or(settings.RenewalThreshold, 0.85)
	settings.MaxInstances = cmp.Or(settings.MaxInstances, 100_000)
	s := &Server{
		store:     newStore(settings),
		log:       cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		started:   time.Now(),
		refill:    refill{started: time.Now(), limit: cmp.Or(settings.RefillTime, defaultRefillTime)},
		ready:     make(chan struct{}),
		closeIdle: func() {},
	}
	s.SetAccess(opts.Access)
	s.closing, s.stop = context.WithCancel(context.Background())
	if opts.Transport == nil {
		own := wire.NewTransport(peerTimeout)
		opts.Transport, s.closeIdle = own, own.CloseIdleConnections
	}
	endpoints, _ := wire.ParseEndpoints(settings.Peers)
	for _, endpoint := range endpoints {
		s.peers = append(s.peers, newPeer(s, endpoint, opts.Transport))
	}
	s.join()
	s.running.Go(func() { s.evict(settings.EvictionInterval) })
	return s, nil
}

// SetAccess replaces Options.Access for the requests that follow.
func (s *Server) SetAccess(policy access.Policy) { s.policy.Store(&policy) }

// Ready returns a channel that is closed once the server answers fetches: when
// it has copied a peer's registry, or found none to copy. The server must be
// listening by then if its own URL is among the peers.
func (s *Server) Ready() <-chan struct{} { return s.ready }

func (s *Server) isReady() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}

// Close ends the long polls, sends pending changes to the peers, and stops
// the server's goroutines. Later requests are answered 503, so that clients
// move on. Call it before http.Server.Shutdown, which waits for long polls.
func (s *Server) Close() {
	s.stop()
	s.running.Wait()
	s.closeIdle()
}

// evict removes expired leases until the server closes.
func (s *Server) evict(interval time.Duration) {
	preserving := false
	for {
		due := time.Now().Add(interval)
		if !timing.Sleep(s.closing, interval) {
			return
		}
		evicted, now := s.store.sweep(time.Since(due))
		for _, key := range evicted {
			s.log.Warn("evicted an instance whose lease ran out", "app", key.App, "instance", key.ID)
		}
		if now && !preserving {
			s.log.Warn("too many instances are late at once; keeping them, in case the network is at fault")
		} else if preserving && !now {
			s.log.Info("self-preservation has ended")
		}
		preserving = now
	}
}

// Stats is a Server's state at one moment.
type Stats struct {
	Applications, Instances int
	// Watchers is how many long polls are waiting.
	Watchers int
	// Preserving reports that self-preservation is holding evictions back.
	Preserving bool
	// The counts are since the start, and include what peers passed on.
	Registrations, Renewals, Cancellations, Evictions uint64
	// Peers leaves out the server itself.
	Peers []PeerStats
}

// PeerStats describes replication to one peer.
type PeerStats struct {
	// URL has no credentials.
	URL string
	// Pending is how many changes and heartbeats the peer has not received yet.
	Pending int
	// Err is why the last call to the peer failed, or nil.
	Err error
}

// Stats returns the server's current state.
func (s *Server) Stats() Stats {
	stats := s.store.stats()
	for _, p := range s.peers {
		if !p.isSelf.Load() {
			stats.Peers = append(stats.Peers, p.stats())
		}
	}
	return stats
}
