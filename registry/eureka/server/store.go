package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

// maxStoredText bounds the text of all registrations together.
const maxStoredText = 256 << 20

var (
	errUnknown = errors.New("no such instance")
	errFull    = errors.New("the registry is full")
)

// A record is one state of one instance. It never changes once stored, so
// readers encode it outside the lock, and do so once.
type record struct {
	wire.Instance
	names   []string  // under which watchers know it
	size    int       // of its text
	renewed time.Time // the start of its lease

	fragments *[wire.Formats]atomic.Pointer[[]byte]
}

// newRecord validates an instance.
func newRecord(in *wire.Instance) (*record, error) {
	size, err := in.Validate()
	return record{Instance: *in, names: in.Names(), size: size}.edit(), err
}

// edit returns a copy, which may be changed until it is stored.
func (r record) edit() *record {
	r.fragments = new([wire.Formats]atomic.Pointer[[]byte])
	return &r
}

func (r *record) encoded(f wire.Format) []byte {
	if fragment := r.fragments[f].Load(); fragment != nil {
		return *fragment
	}
	fragment := f.Encode(&r.Instance)
	r.fragments[f].Store(&fragment)
	return fragment
}

func (r *record) renew(now time.Time) {
	r.renewed, r.Lease.Renewed = now, wire.Number(now.UnixMilli())
}

// An origin says where a write came from.
type origin uint8

const (
	fromClient origin = iota
	fromPeer          // replicated as it happened
	fromCopy          // found in a peer's registry, and of unknown age
)

// A store holds the registrations and their recent history.
type store struct {
	settings Settings
	epoch    string // names this run of the server

	mu      sync.RWMutex
	records map[wire.Key]*record
	byName  index[string, wire.Key]
	byApp   index[string, wire.Key]
	tally   wire.Tally
	text    int
	counts  Stats
	history
	waiters
}

func newStore(settings Settings) *store {
	return &store{
		settings: settings, epoch: rand.Text(),
		records: map[wire.Key]*record{}, byName: index[string, wire.Key]{}, byApp: index[string, wire.Key]{},
		tally:   wire.Tally{},
		history: history{removed: map[wire.Key]removal{}, cancelled: map[wire.Key]cancellation{}},
		waiters: waiters{byTopic: index[topic, *waiter]{}, byID: index[string, *waiter]{}},
	}
}

// An index maps each key to a set that is never empty.
type index[K, V comparable] map[K]map[V]struct{}

func (x index[K, V]) add(key K, value V) {
	if x[key] == nil {
		x[key] = map[V]struct{}{}
	}
	x[key][value] = struct{}{}
}

func (x index[K, V]) remove(key K, value V) {
	delete(x[key], value)
	if len(x[key]) == 0 {
		delete(x, key)
	}
}

// register stores r, and takes ownership of it.
func (s *store) register(r *record, from origin) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	millis := wire.Number(now.UnixMilli())
	old, cancelled := s.records[r.Key()], s.cancelled[r.Key()].dirty
	if r.Dirty <= 0 {
		r.Dirty = wire.Stamp(millis)
		if old != nil {
			r.Dirty = max(r.Dirty, old.Dirty)
		}
	}
	if r.Dirty <= cancelled {
		if from != fromClient {
			return nil // overtaken by the cancellation
		}
		r.Dirty = cancelled + 1 // otherwise the peers would treat it as cancelled
	}
	switch {
	case from == fromCopy && old != nil && old.Dirty >= r.Dirty:
		return nil
	case old != nil && old.Dirty > r.Dirty:
		r = old.edit()
	}
	if err := s.admit(old, r); err != nil {
		return err
	}

	if from == fromClient || r.Lease.Registered <= 0 {
		r.Lease.Registered = millis
	}
	r.Lease.Evicted, r.Lease.ServiceUp = 0, 0
	if old != nil {
		r.Lease.ServiceUp = old.Lease.ServiceUp
		if old.Override != wire.Unknown {
			r.Override = old.Override
		}
	}
	r.Status = effectiveStatus(r, old, from)
	r.renew(now)
	s.counts.Registrations++
	s.put(old, r, wire.Added, now)
	return nil
}

// effectiveStatus applies Eureka's rules, in its order.
func effectiveStatus(r, old *record, from origin) string {
	serving := func(status string) bool { return status == wire.Up || status == wire.OutOfService }
	switch {
	case !serving(r.Status):
		return r.Status
	case r.Override != wire.Unknown:
		return r.Override
	case from == fromClient && old != nil && serving(old.Status):
		return old.Status
	}
	return r.Status
}

// admit checks that r may take the place of old, which may be nil.
func (s *store) admit(old, r *record) error {
	text := s.text + r.size
	if old != nil {
		text -= old.size
	} else if len(s.records) >= s.settings.MaxInstances {
		return fmt.Errorf("%w: the limit is %d instances", errFull, s.settings.MaxInstances)
	}
	if text > maxStoredText {
		return fmt.Errorf("%w: the limit is %d bytes of registrations", errFull, maxStoredText)
	}
	return nil
}

// renew extends a lease, and returns the record unless the instance has to
// register again.
func (s *store) renew(key wire.Key) *record {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[key]
	if old == nil || old.Status == wire.Unknown {
		return nil
	}
	r := old.edit()
	r.renew(time.Now())
	s.records[key] = r
	s.counts.Renewals++
	return r
}

// cancel removes an instance. dirty, unless zero, is the instance's last state
// as the sender knew it; the result is the later of that and the stored one.
func (s *store) cancel(key wire.Key, dirty wire.Stamp, from origin) (wire.Stamp, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[key]
	if old == nil {
		s.noteCancellation(key, dirty)
		return dirty, errUnknown
	}
	// A peer's cancellation of an earlier run must not remove a later one.
	if from == fromPeer && dirty != 0 && dirty < old.Dirty {
		return dirty, errUnknown
	}
	gone := old.edit()
	gone.Dirty = max(dirty, old.Dirty)
	s.noteCancellation(key, gone.Dirty)
	s.counts.Cancellations++
	s.put(old, gone, wire.Deleted, time.Now())
	return gone.Dirty, nil
}

// override sets an instance's status for an operator. With remove, it removes
// the override instead, and leaves the instance in that status.
func (s *store) override(key wire.Key, status string, remove bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[key]
	if old == nil {
		return errUnknown
	}
	if remove && old.Override == wire.Unknown || !remove && old.Status == status && (status == wire.Up || old.Override == status) {
		return nil
	}
	now := time.Now()
	r := old.edit()
	r.Status, r.Override = status, status
	if remove {
		r.Override = wire.Unknown
	}
	r.renew(now)
	s.put(old, r, wire.Modified, now)
	return nil
}

// annotate merges pairs into an instance's metadata.
func (s *store) annotate(key wire.Key, pairs wire.Metadata) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[key]
	if old == nil {
		return errUnknown
	}
	r := old.edit()
	r.Metadata = wire.Metadata{}
	maps.Copy(r.Metadata, old.Metadata)
	maps.Copy(r.Metadata, pairs)
	var err error
	if r.size, err = r.Validate(); err != nil {
		return err
	}
	if err := s.admit(old, r); err != nil {
		return err
	}
	s.put(old, r, wire.Added, time.Now())
	return nil
}

// put replaces old, which may be nil, with r, and tells whoever is waiting.
func (s *store) put(old, r *record, action string, now time.Time) {
	key, apps := r.Key(), len(s.byApp)
	r.Action, r.Updated = action, wire.Stamp(now.UnixMilli())
	names := r.names
	if old != nil {
		delete(s.records, key)
		s.byApp.remove(key.App, key)
		for _, name := range old.names {
			s.byName.remove(name, key)
		}
		s.tally[old.Status]--
		s.text -= old.size
		if !slices.Equal(old.names, names) {
			names = slices.Concat(old.names, names)
		}
	}
	if action == wire.Deleted {
		r.Lease.Evicted = wire.Number(r.Updated)
		r.Strip() // it is kept for minutes, outside the limit on text
	} else {
		if r.Status == wire.Up && r.Lease.ServiceUp == 0 {
			r.Lease.ServiceUp = wire.Number(r.Updated)
		}
		s.records[key] = r
		s.byApp.add(key.App, key)
		for _, name := range r.names {
			s.byName.add(name, key)
		}
		s.tally[r.Status]++
		s.text += r.size
	}
	appsChanged := len(s.byApp) != apps
	s.note(r, names, appsChanged, now)
	s.wake(names, appsChanged)
}

func (s *store) stats() Stats {
	s.mu.RLock()
	defer s.mu.RUnlock()
	stats := s.counts
	stats.Applications, stats.Instances, stats.Watchers = len(s.byApp), len(s.records), s.waiting
	return stats
}
