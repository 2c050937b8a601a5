package consul

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/registry"
)

const (
	// After a change that names no service, the waiters query again, this far apart.
	sweepPace = 20 * time.Millisecond
	// An answer about a whole datacenter is followed by a pause that grows with
	// its size, so that a large, often changing cluster is not downloaded continuously.
	minPause     = 10 * time.Millisecond
	pausePerItem = 100 * time.Microsecond
	// idlePause follows an answer that came with no change.
	idlePause = 250 * time.Millisecond
)

// A sharedWatch tells any number of services when to look again, over three
// blocking queries for each datacenter. One follows all health checks, which
// shows at once whose instances came, went or changed health. The others follow
// the catalog's services and its nodes, and show only that something changed.
// They cover the rest, such as new metadata, an instance without checks, or a
// new address for the node that an instance takes its own from.
type sharedWatch struct {
	client  *Client
	ctx     context.Context // ends with close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	sessions map[string]*session // by datacenter
}

// A session is one unbroken run of the queries. The first error ends it.
type session struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	ready chan struct{} // closed once all have a first answer

	// Guarded by sharedWatch.mu.
	waiters  map[*waiter]bool
	lastLeft time.Time
}

// A waiter is one Watch call.
type waiter struct {
	watch   *sharedWatch
	session *session
	service string
	changed chan struct{}      // its checks changed
	sweep   chan time.Duration // something changed: look again after this long
}

func newSharedWatch(c *Client) *sharedWatch {
	ctx, cancel := context.WithCancel(context.Background())
	return &sharedWatch{client: c, ctx: ctx, cancel: cancel, sessions: map[string]*session{}}
}

func (w *sharedWatch) close() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.running.Wait()
}

func serviceKey(service string) string { return strings.ToLower(Name(service)) }

// join returns a waiter that is notified of every change from now on.
func (w *sharedWatch) join(ctx context.Context, datacenter, service string) (*waiter, error) {
	w.mu.Lock()
	if w.ctx.Err() != nil {
		w.mu.Unlock()
		return nil, registry.ErrClosed
	}
	s := w.sessions[datacenter]
	if s == nil || s.ctx.Err() != nil {
		s = &session{ready: make(chan struct{}), waiters: map[*waiter]bool{}}
		s.ctx, s.end = context.WithCancelCause(w.ctx)
		w.sessions[datacenter] = s
		w.running.Go(func() { s.end(w.run(s, datacenter)) })
	}
	me := &waiter{w, s, serviceKey(service), make(chan struct{}, 1), make(chan time.Duration, 1)}
	s.waiters[me] = true
	w.mu.Unlock()

	var err error
	select {
	case <-s.ready:
		return me, nil
	case <-s.ctx.Done():
		err = context.Cause(s.ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	me.leave()
	return nil, err
}

func (me *waiter) leave() {
	me.watch.mu.Lock()
	defer me.watch.mu.Unlock()
	delete(me.session.waiters, me)
	me.session.lastLeft = time.Now()
}

// recheckInterval is how long a waiter goes without a notification before it
// queries anyway, in case a stale server hid a change. Each waiter adds a random
// delay of up to the same length.
func (w *sharedWatch) recheckInterval() time.Duration { return 4 * w.client.consul.WaitTime }

// wait blocks until the service may have changed.
func (me *waiter) wait(ctx context.Context) error {
	interval := me.watch.recheckInterval()
	timer := time.NewTimer(interval + rand.N(interval))
	defer timer.Stop()
	for sweep := me.sweep; ; {
		select {
		case delay := <-sweep:
			timer.Reset(delay)
			sweep = nil
		case <-timer.C:
			return nil
		case <-me.changed:
			return nil
		case <-me.session.ctx.Done():
			return context.Cause(me.session.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// run makes a session's queries until one fails or nobody is waiting.
func (w *sharedWatch) run(s *session, datacenter string) error {
	digests, checksIndex, _, err := w.checks(s.ctx, datacenter, 0)
	if err != nil {
		return err
	}
	services := func(since uint64) (uint64, int, error) {
		catalog, index, err := w.client.catalog(s.ctx, datacenter, since)
		return index, len(catalog), err
	}
	nodes := func(since uint64) (uint64, int, error) {
		nodes, index, err := w.client.nodes(s.ctx, datacenter, since)
		return index, len(nodes), err
	}
	for _, query := range []func(uint64) (uint64, int, error){services, nodes} {
		first, _, err := query(0)
		if err != nil {
			return err
		}
		w.running.Go(func() {
			s.end(w.follow(s, first, func(since uint64) (uint64, int, error) {
				index, size, err := query(since)
				if err == nil && index != since {
					w.notify(s, true, nil, nil)
				}
				return index, size, err
			}))
		})
	}
	close(s.ready)

	return w.follow(s, checksIndex, func(since uint64) (uint64, int, error) {
		next, index, size, err := w.checks(s.ctx, datacenter, since)
		if err == nil {
			w.notify(s, digests[""] != next[""], digests, next)
			digests = next
		}
		return index, size, err
	})
}

// follow repeats a blocking query, which returns its index and its size.
func (w *sharedWatch) follow(s *session, since uint64, query func(since uint64) (uint64, int, error)) error {
	for {
		index, size, err := query(since)
		if err != nil {
			return err
		}
		pause := minPause + time.Duration(size)*pausePerItem
		if index == since {
			pause = max(pause, idlePause)
		}
		since = index

		w.mu.Lock()
		if len(s.waiters) == 0 && time.Since(s.lastLeft) > w.client.consul.WaitTime {
			s.end(nil) // under the lock, so that nobody joins it meanwhile
		}
		w.mu.Unlock()
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
			return nil
		}
	}
}

// notify wakes the waiters whose digests differ. With sweep, the others follow
// one by one.
func (w *sharedWatch) notify(s *session, sweep bool, before, after map[string]uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var delay time.Duration
	for me := range s.waiters {
		if before[me.service] != after[me.service] {
			offer(me.changed, struct{}{})
		} else if sweep {
			offer(me.sweep, delay)
			delay += sweepPace
		}
	}
}

func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

var digestSeed = maphash.MakeSeed()

// checks digests the state of all health checks by service. Those of nodes go
// under the empty name, and into the digest of each service they affect.
func (w *sharedWatch) checks(ctx context.Context, datacenter string, since uint64) (digests map[string]uint64, index uint64, size int, err error) {
	checks, index, err := get(ctx, w.client, "watch health checks", datacenter, since, func(q *api.QueryOptions) (api.HealthChecks, *api.QueryMeta, error) {
		return w.client.consul.Health().State(api.HealthAny, q)
	})
	digest := func(c *api.HealthCheck) uint64 {
		return maphash.Comparable(digestSeed, [...]string{c.Node, c.CheckID, c.Status, c.Notes})
	}
	digests, nodes := map[string]uint64{}, map[string]uint64{}
	for _, c := range checks {
		if c != nil && c.ServiceName == "" {
			nodes[c.Node] += digest(c)
			digests[""] += digest(c)
		}
	}
	for _, c := range checks {
		if c != nil && c.ServiceName != "" {
			digests[serviceKey(c.ServiceName)] += digest(c) + nodes[c.Node]
		}
	}
	return digests, index, len(checks), err
}
