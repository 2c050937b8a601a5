package kitsd

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-kit/kit/sd"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

// A Watcher is a [registry.Watcher] over go-kit instancers. Each of their
// strings must be a host:port or an http or https URL. Others are skipped, and
// are an error only when there is nothing else.
type Watcher struct {
	open    func(service string) (sd.Instancer, error)
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	feeds map[string]*feed
}

// NewWatcher returns a Watcher that calls open the first time a service is asked
// for, and again only if that failed. It owns the instancers until Close.
func NewWatcher(open func(service string) (sd.Instancer, error)) *Watcher {
	ctx, cancel := context.WithCancel(context.Background())
	return &Watcher{open: open, ctx: ctx, cancel: cancel, feeds: map[string]*feed{}}
}

// Close stops every instancer and waits for them.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.running.Wait()
}

// Watch implements [registry.Watcher].
func (w *Watcher) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	f := w.feed(service)
	for f != nil {
		s := f.Load()
		if s.failure != nil && (s.failedAt == s.version || (since != 0 && s.failedAt > since)) {
			return nil, 0, fmt.Errorf("go-kit instancer of %s: %w", service, s.failure)
		}
		if s.version > since {
			return s.instances, s.version, nil
		}
		select {
		case <-s.superseded:
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case <-w.ctx.Done():
			f = nil
		}
	}
	return nil, 0, registry.ErrClosed
}

// feed returns nil once the Watcher is closed.
func (w *Watcher) feed(service string) *feed {
	key := strings.ToLower(service)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return nil
	}
	f := w.feeds[key]
	if f == nil {
		f = new(feed)
		f.Store(&state{superseded: make(chan struct{})})
		w.feeds[key] = f
		w.running.Go(func() {
			if err := w.follow(service, f); err != nil {
				w.mu.Lock()
				delete(w.feeds, key)
				w.mu.Unlock()
				f.publish(nil, err)
			}
		})
	}
	return f
}

func (w *Watcher) follow(service string, f *feed) error {
	instancer, err := w.open(service)
	if err != nil {
		return err
	}
	events := make(chan sd.Event)
	w.running.Go(func() {
		for event := range events {
			f.publish(parse(service, event))
		}
	})
	instancer.Register(events)
	<-w.ctx.Done()
	instancer.Deregister(events)
	instancer.Stop()
	close(events)
	return nil
}

// A feed is the latest state from one instancer.
type feed struct{ atomic.Pointer[state] }

type state struct {
	instances  []registry.Instance
	version    registry.Version
	failedAt   registry.Version // the last version that was a failure
	failure    error
	superseded chan struct{}
}

func (f *feed) publish(instances []registry.Instance, err error) {
	old := f.Load()
	next := *old
	next.instances, next.version, next.superseded = instances, old.version+1, make(chan struct{})
	if err != nil {
		next.failedAt, next.failure = next.version, err
	}
	f.Store(&next)
	close(old.superseded)
}

func parse(service string, event sd.Event) ([]registry.Instance, error) {
	if event.Err != nil {
		return nil, event.Err
	}
	var instances []registry.Instance
	var firstErr error
	for _, s := range event.Instances {
		// go-kit's Consul instancer writes IPv6 addresses without brackets.
		if i := strings.LastIndexByte(s, ':'); i > 0 {
			if _, err := netip.ParseAddr(s[:i]); err == nil {
				s = net.JoinHostPort(s[:i], s[i+1:])
			}
		}
		parsed, err := static.Parse(service, s)
		instances, firstErr = append(instances, parsed...), cmp.Or(firstErr, err)
	}
	if len(instances) == 0 {
		return nil, firstErr
	}
	slices.SortFunc(instances, func(a, b registry.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(instances, func(a, b registry.Instance) bool { return a.ID == b.ID }), nil
}
