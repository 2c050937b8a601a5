package server

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry/eureka/internal/restart"
)

const (
	// defaultRefillTime is a Java client's heartbeat period, with a margin.
	defaultRefillTime = 35 * time.Second
	// reconnectTime is how long virga's clients take to find a server that is back.
	reconnectTime = 2 * time.Second
)

// A refill tracks whether instances are still returning to a server that started
// empty. The server keeps nothing on disk, so only its clients can show whether
// this is a restart or a first start. Its list counts as incomplete for
// reconnectTime, and for the whole refill time if a client turns out to have known
// another run.
type refill struct {
	started time.Time
	limit   time.Duration

	restarted atomic.Bool // a client has known another run
	copied    atomic.Bool // from a peer whose list is complete
}

// left returns how much longer the list counts as incomplete. recent is false
// once that can no longer change.
func (r *refill) left() (left time.Duration, recent bool) {
	age, limit := time.Since(r.started), r.limit
	if r.copied.Load() || age >= limit {
		return 0, false
	}
	if !r.restarted.Load() {
		limit = min(limit, reconnectTime)
	}
	return max(0, limit-age), true
}

// describe adds the state to the headers of an answer, or of a call to a peer.
func (r *refill) describe(h http.Header) {
	if left, recent := r.left(); recent {
		restart.SetRefill(h, left)
	} else {
		h.Del(restart.RefillHeader)
	}
}

// noteRestart records evidence that the registry has run before, and tells those
// who follow the list of services.
func (s *Server) noteRestart() {
	if _, recent := s.refill.left(); !recent || !s.refill.restarted.CompareAndSwap(false, true) {
		return
	}
	s.store.mu.RLock()
	defer s.store.mu.RUnlock()
	s.store.wake(nil, true)
}

// noteEpoch records a restart if a client last talked to another run of a server.
func (s *Server) noteEpoch(epoch string) {
	if epoch != "" && epoch != s.store.epoch {
		s.noteRestart()
	}
}

// notePeer looks for a restart in the headers of a peer's request or answer, since the
// returning clients may all have gone to that peer.
func (s *Server) notePeer(h http.Header) {
	if left, _ := restart.Refill(h); left > reconnectTime {
		s.noteRestart()
	}
}
