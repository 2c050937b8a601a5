package server

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

// Limits of one long poll.
const (
	maxWait        = time.Minute
	maxWatchHeader = 16 << 10
)

// A topic is something to wait for: a service, or one of the two below.
type topic struct {
	service   string
	all, apps bool
}

// A waiter is one long poll.
type waiter struct {
	id     string
	topics []topic
	woken  chan struct{} // has room for one
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// waiters are indexed so that a change costs nothing to those it does not
// concern. The store's lock guards them.
type waiters struct {
	byTopic index[topic, *waiter]
	byID    index[string, *waiter]
	waiting int
}

func (ws *waiters) wake(services []string, appsChanged bool) {
	wake := func(t topic) {
		for w := range ws.byTopic[t] {
			w.wake()
		}
	}
	wake(topic{all: true})
	if appsChanged {
		wake(topic{apps: true})
	}
	for _, service := range services {
		wake(topic{service: service})
	}
}

// addWaiter returns a waiter that the next change in the watch's scope wakes.
func (s *store) addWaiter(watch wire.Watch) *waiter {
	w := &waiter{id: watch.ID, woken: make(chan struct{}, 1)}
	for _, service := range watch.Follow.Services {
		w.topics = append(w.topics, topic{service: service})
	}
	if watch.Follow.All {
		w.topics = append(w.topics, topic{all: true})
	}
	if watch.Follow.Names {
		w.topics = append(w.topics, topic{apps: true})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range w.topics {
		s.byTopic.add(t, w)
	}
	s.byID.add(w.id, w)
	s.waiting++
	return w
}

func (s *store) removeWaiter(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range w.topics {
		s.byTopic.remove(t, w)
	}
	s.byID.remove(w.id, w)
	s.waiting--
}

// release ends the wait of a client that has more to ask.
func (s *store) release(id string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for w := range s.byID[id] {
		w.wake()
	}
}

// news answers a watch from the current state. found is false if there is nothing
// to report except the new cursor.
func (s *store) news(w wire.Watch) (v view, n wire.News, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	v = view{version: int64(s.revision), hash: s.tally.Hash()}
	n.Cursor = wire.Cursor{Epoch: s.epoch, Revision: s.revision}
	n.Full = w.Since.Epoch != s.epoch || w.Since.Revision < s.floor() || w.Since.Revision > s.revision
	n.Names = w.Load.Names || w.Follow.Names && (n.Full || s.appsRevision > w.Since.Revision)

	v.records = s.appendScope(nil, w.Load)
	followed := matcher(w.Follow)
	if n.Full {
		v.records = s.appendScope(v.records, w.Follow)
		// A client that comes from another peer can then tell an instance that
		// has left from one that this server has not received yet.
		if !w.Follow.Empty() {
			for _, gone := range s.removed {
				if followed(gone.record.names) {
					v.records = append(v.records, gone.record)
				}
			}
		}
	} else {
		for _, c := range s.after(w.Since.Revision) {
			if followed(c.names) {
				v.records = append(v.records, s.latest(c.key))
			}
		}
	}
	if n.Names {
		v.apps = slices.Collect(maps.Keys(s.byApp))
	}
	return v, n, n.Full || n.Names || len(v.records) > 0 || !w.Load.Empty()
}

func (s *store) appendScope(records []*record, scope wire.Scope) []*record {
	if scope.All {
		return slices.AppendSeq(records, maps.Values(s.records))
	}
	for _, service := range slices.Compact(slices.Sorted(slices.Values(scope.Services))) {
		records = s.appendRecords(records, s.byName[service])
	}
	return records
}

// matcher returns a test of whether the scope covers any of some names.
func matcher(scope wire.Scope) func(names []string) bool {
	services := make(map[string]bool, len(scope.Services))
	for _, service := range scope.Services {
		services[service] = true
	}
	return func(names []string) bool {
		return scope.All || slices.ContainsFunc(names, func(name string) bool { return services[name] })
	}
}

// await answers a watch once something has changed, or its wait is over.
func (s *Server) await(ctx context.Context, watch wire.Watch) (view, wire.News, bool) {
	// Add the waiter first, so that no change is missed between the read and the wait.
	w := s.store.addWaiter(watch)
	defer s.store.removeWaiter(w)
	v, news, found := s.store.news(watch)
	if found {
		return v, news, true
	}
	watch.Since = news.Cursor
	select {
	case <-w.woken:
	case <-time.After(min(watch.Wait, maxWait)):
	case <-ctx.Done():
	case <-s.closing.Done():
	}
	return s.store.news(watch)
}

func (s *Server) serveWatch(w http.ResponseWriter, r *http.Request, header string) {
	if len(header) > maxWatchHeader {
		http.Error(w, wire.WatchHeader+" names too many services", http.StatusRequestHeaderFieldsTooLarge)
		return
	}
	watch, err := wire.ParseWatch(header)
	if err != nil {
		http.Error(w, wire.WatchHeader+" is malformed", http.StatusBadRequest)
		return
	}
	s.noteEpoch(watch.Since.Epoch)
	v, news, found := s.await(r.Context(), watch)
	if !found && s.closing.Err() != nil {
		refuse(w, errClosing)
		return
	}
	news.Set(w.Header())
	s.refill.describe(w.Header()) // as it is after the wait
	if !found {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	writeView(w, r, v)
}
