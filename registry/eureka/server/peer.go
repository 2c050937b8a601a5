package server

import (
	"container/list"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry/eureka/internal/restart"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	peerTimeout = 5 * time.Second
	// Changes are sent at once. Heartbeats wait up to batchDelay to be sent in a batch.
	batchDelay    = 500 * time.Millisecond
	maxBatchItems = 250
	maxBatchText  = 1 << 20
	// retryDelay is short because a peer that returns is stale until it passes.
	retryDelay = 200 * time.Millisecond
	// closeTimeout is how long a closing server keeps sending.
	closeTimeout = time.Second
)

var errSelf = errors.New("the peer is this server")

// A peer is another registry, to which this one passes on its clients' writes.
type peer struct {
	server    *Server
	endpoint  wire.Endpoint
	transport http.RoundTripper
	queue     queue
	urgent    chan struct{} // has room for one
	isSelf    atomic.Bool

	mu  sync.Mutex
	err error
}

func newPeer(s *Server, endpoint wire.Endpoint, transport http.RoundTripper) *peer {
	return &peer{
		server: s, endpoint: endpoint, transport: transport, urgent: make(chan struct{}, 1),
		queue: queue{limit: 4 * s.store.settings.MaxInstances, byID: map[taskID]*list.Element{}},
	}
}

// join starts the exchange with every peer. The server is ready once it has
// copied one of them, or failed with all.
func (s *Server) join() {
	ready := sync.OnceFunc(func() { close(s.ready) })
	if len(s.peers) == 0 {
		ready()
	}
	var failed atomic.Int64
	for _, p := range s.peers {
		s.running.Go(p.send)
		s.running.Go(func() {
			err := p.copyRegistry()
			if err == nil || failed.Add(1) == int64(len(s.peers)) {
				ready()
			}
			// A peer that is unreachable now may still hold the only copy.
			for err != nil && !errors.Is(err, errSelf) && timing.Sleep(s.closing, time.Second) {
				err = p.copyRegistry()
			}
		})
	}
}

// replicate passes a client's write on to every peer.
func (s *Server) replicate(from origin, t task) {
	if from != fromClient {
		return
	}
	for _, p := range s.peers {
		p.push(t)
	}
}

func (p *peer) push(t task) {
	if p.isSelf.Load() {
		return
	}
	p.queue.push(t)
	if t.action != actionHeartbeat {
		select {
		case p.urgent <- struct{}{}:
		default:
		}
	}
}

// copyRegistry registers whatever the peer has that is new here.
func (p *peer) copyRegistry() error {
	s := p.server
	answer, err := p.call(s.closing, http.MethodGet, "apps/", nil)
	if err != nil {
		return err
	}
	apps, err := wire.DecodeApplications(answer.Body)
	if err != nil {
		p.report(err)
		return err
	}
	// Leases are measured with the peer's clock, which need not agree with ours.
	now, err := http.ParseTime(answer.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	copied := 0
	for _, app := range apps.Apps {
		for i := range app.Instances {
			in := &app.Instances[i]
			if in.Lease.Renewed > 0 && now.Sub(time.UnixMilli(int64(in.Lease.Renewed))) > in.Lease.Duration()+zipLife {
				continue
			}
			r, err := newRecord(in)
			if err == nil {
				err = s.store.register(r, fromCopy)
			}
			if err != nil {
				s.log.Warn("refused a peer's registration", "app", fmt.Sprintf("%.80s", in.App), "error", err)
				continue
			}
			copied++
		}
	}
	if _, recent := restart.Refill(answer.Header); !recent {
		s.refill.copied.Store(true)
	}
	s.log.Info("caught up with a peer", "peer", p.endpoint.String(), "instances", copied)
	return nil
}

// send empties the queue into the peer until the server closes.
func (p *peer) send() {
	closing := p.server.closing
	ctx, cancel := context.WithCancel(context.WithoutCancel(closing))
	defer cancel()
	defer context.AfterFunc(closing, func() { time.AfterFunc(closeTimeout, cancel) })()
	for closing.Err() == nil && !p.isSelf.Load() {
		select {
		case <-p.urgent:
		case <-time.After(batchDelay):
		case <-closing.Done():
		}
		for p.flush(ctx) != nil && !p.isSelf.Load() && timing.Sleep(closing, retryDelay) {
			continue
		}
	}
}

func (p *peer) flush(ctx context.Context) error {
	for {
		tasks := p.queue.peek(maxBatchItems)
		if len(tasks) == 0 {
			return nil
		}
		items, taken := p.describe(tasks)
		if err := p.sendBatch(ctx, items); err != nil {
			return err
		}
		p.queue.done(tasks[:taken])
	}
}

// describe makes a batch of as many tasks as fit in one.
func (p *peer) describe(tasks []*task) (items []batchItem, taken int) {
	for text := 0; taken < len(tasks) && text < maxBatchText; taken++ {
		t := tasks[taken]
		item := batchItem{App: t.key.App, ID: t.key.ID, Action: t.action, Dirty: wire.Number(t.dirty), Status: t.status}
		if t.action != actionCancel {
			r := p.server.store.instance(t.key)
			if r == nil {
				continue
			}
			item.Dirty = wire.Number(r.Dirty)
			switch t.action {
			case actionRegister:
				item.Status, item.Instance = r.Status, r.encoded(wire.JSON)
			case actionHeartbeat:
				item.Status, item.Override = r.Status, r.Override
			}
		}
		items, text = append(items, item), text+len(item.Instance)
	}
	return items, taken
}

func (p *peer) sendBatch(ctx context.Context, items []batchItem) error {
	if len(items) == 0 {
		return nil
	}
	body, err := json.Marshal(batch{items})
	if err != nil {
		return err
	}
	answer, err := p.call(ctx, http.MethodPost, "peerreplication/batch/", body)
	if answer.Status == http.StatusBadRequest || answer.Status == http.StatusRequestEntityTooLarge {
		return nil // sending it again would only block the rest
	} else if err != nil {
		return err
	}
	var reply batchReply
	if json.Unmarshal(answer.Body, &reply) != nil || len(reply.Results) != len(items) {
		err := errors.New("the answer is not one of Eureka's batch protocol")
		p.report(err)
		return err
	}
	for i, result := range reply.Results {
		switch item := items[i]; {
		case result.Status == http.StatusNotFound && item.Action != actionCancel && item.Action != actionRegister:
			p.push(task{key: wire.Key{App: item.App, ID: item.ID}, action: actionRegister})
		case result.Status == http.StatusConflict:
			_ = p.server.adopt(item.App, result.Instance) // which logs a refusal
		}
	}
	return nil
}

// call makes one request, and fails unless it is answered 200.
func (p *peer) call(ctx context.Context, method, path string, body []byte) (wire.Answer, error) {
	header := http.Header{replicationHeader: {"true"}, peerHeader: {p.server.store.epoch}}
	p.server.refill.describe(header)
	answer, err := p.endpoint.Call(ctx, p.transport, wire.Request{Method: method, Path: path, Body: body, ReadTimeout: peerTimeout, Header: header})
	if answer.Status == http.StatusLoopDetected {
		p.isSelf.Store(true)
		return answer, errSelf
	}
	if err == nil && answer.Status != http.StatusOK {
		err = answer.Err()
	}
	switch callers := answer.Header.Get(wire.CallersHeader); {
	case callers == wire.Polling:
		p.server.polledAtPeer.Store(time.Now().UnixMilli())
	case callers == "" && err == nil:
		p.server.stockPeerAnswered.Store(time.Now().UnixMilli())
	}
	p.server.notePeer(answer.Header)
	p.report(err)
	return answer, err
}

// report records how a call went, and logs when calls start or stop failing.
func (p *peer) report(err error) {
	p.mu.Lock()
	before := p.err
	p.err = err
	p.mu.Unlock()
	switch s := p.server; {
	case s.closing.Err() != nil:
	case err != nil && before == nil:
		s.log.Warn("cannot reach a peer; will keep trying", "peer", p.endpoint.String(), "error", err)
	case err == nil && before != nil:
		s.log.Info("a peer answers again", "peer", p.endpoint.String())
	}
}

func (p *peer) stats() PeerStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return PeerStats{URL: p.endpoint.String(), Pending: p.queue.len(), Err: p.err}
}
