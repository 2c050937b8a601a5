package eureka

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// removalMemory is how long a removal is remembered, in case a peer has not
// received it yet. By then the lease has expired there too.
const removalMemory = 3 * time.Minute

// A mirror is the client's copy of one server's registry, or of a part of it.
// Only the fetch loop uses it.
type mirror struct {
	entries map[wire.Key]*entry
	byName  map[string]map[wire.Key]*entry
	tally   wire.Tally

	// ahead holds the changes that an earlier server reported and this one has not
	// received yet. Callers see them in place of entries.
	ahead   map[wire.Key]remembered
	removed map[wire.Key]remembered

	touched map[string]bool // names whose instances may have changed
}

// A remembered is an instance's state, or its removal if gone is set, that is kept
// for a limited time.
type remembered struct {
	*entry
	gone  bool
	until time.Time
}

// precedes reports whether a server that has e has not yet received the change in m.
func (e *entry) precedes(m remembered) bool {
	if m.gone {
		// If it has renewed since, it was evicted by a server that had lost contact with
		// it.
		return e.dirty <= m.dirty && e.lease.Renewed <= m.lease.Evicted
	}
	return e.dirty < m.dirty
}

func newMirror() *mirror {
	return &mirror{
		entries: map[wire.Key]*entry{}, byName: map[string]map[wire.Key]*entry{}, tally: wire.Tally{},
		ahead: map[wire.Key]remembered{}, removed: map[wire.Key]remembered{}, touched: map[string]bool{},
	}
}

func (m *mirror) touch(e *entry) {
	for _, name := range e.names {
		m.touched[name] = true
	}
}

func (m *mirror) drop(key wire.Key) {
	e := m.entries[key]
	if e == nil {
		return
	}
	delete(m.entries, key)
	m.tally[e.status]--
	for _, name := range e.names {
		delete(m.byName[name], key)
		if len(m.byName[name]) == 0 {
			delete(m.byName, name)
		}
	}
	m.touch(e)
}

func (m *mirror) add(e *entry) {
	m.entries[e.key] = e
	m.tally[e.status]++
	for _, name := range e.names {
		if m.byName[name] == nil {
			m.byName[name] = map[wire.Key]*entry{}
		}
		m.byName[name][e.key] = e
	}
	m.touch(e)
}

// apply updates the mirror from a delta.
func (m *mirror) apply(delta *wire.Applications) {
	for _, app := range delta.Apps {
		for i := range app.Instances {
			e, gone := newEntry(&app.Instances[i]), app.Instances[i].Action == wire.Deleted
			m.drop(e.key)
			if gone {
				m.removed[e.key] = remembered{e, true, time.Now().Add(removalMemory)}
			} else {
				delete(m.removed, e.key)
				m.add(e)
			}
			// A removal settles it, unless it is of an earlier run of the instance.
			if known, ok := m.ahead[e.key]; ok && (!e.precedes(known) || gone && known.gone) {
				delete(m.ahead, e.key)
				m.touch(known.entry)
			}
		}
	}
}

// replace applies a full answer. If that comes from another server, the changes
// that it lacks are kept until heartbeats have had time to update it. lost counts
// the instances that are missing with no record of their removal.
func (m *mirror) replace(full *wire.Applications, moved bool) (lost int) {
	if moved {
		remember := func(e *entry, gone bool) {
			if _, ok := m.ahead[e.key]; !ok {
				m.ahead[e.key] = remembered{e, gone, time.Now().Add(min(e.lease.Interval()*3/2, removalMemory))}
			}
		}
		for _, e := range m.entries {
			remember(e, false)
		}
		for _, removal := range m.removed {
			remember(removal.entry, true)
		}
	}
	before := slices.Collect(maps.Keys(m.entries))
	for _, key := range before {
		m.drop(key)
	}
	m.apply(full)
	for _, key := range before {
		if m.entries[key] == nil && !m.removed[key].gone {
			lost++
		}
	}
	return lost
}

// keepOnly drops the instances that have none of the followed names, since no more
// updates arrive for them.
func (m *mirror) keepOnly(followed func(name string) bool) {
	for name := range m.byName {
		if followed(name) {
			continue
		}
		for key, e := range m.byName[name] {
			if !slices.ContainsFunc(e.names, followed) {
				m.drop(key)
			}
		}
	}
}

// expire forgets what is too old, and returns how long until it has more to do.
func (m *mirror) expire() time.Duration {
	now, next := time.Now(), removalMemory
	maps.DeleteFunc(m.removed, func(_ wire.Key, r remembered) bool { return !now.Before(r.until) })
	for key, known := range m.ahead {
		if left := known.until.Sub(now); left > 0 {
			next = min(next, left)
			continue
		}
		delete(m.ahead, key)
		m.touch(known.entry)
		if e := m.entries[key]; e != nil {
			m.touch(e)
		}
	}
	return next
}

// instances returns a service as callers see it, in order of id.
func (m *mirror) instances(service string) []registry.Instance {
	var found []*entry
	for key, e := range m.byName[service] {
		if _, superseded := m.ahead[key]; !superseded {
			found = append(found, e)
		}
	}
	for _, known := range m.ahead {
		if !known.gone && slices.Contains(known.names, service) {
			found = append(found, known.entry)
		}
	}
	hasVIP := func(e *entry) bool { return slices.Contains(e.vips, service) }
	if slices.ContainsFunc(found, hasVIP) {
		found = slices.DeleteFunc(found, func(e *entry) bool { return len(e.vips) > 0 && !hasVIP(e) })
	}
	slices.SortFunc(found, func(a, b *entry) int { return a.key.Compare(b.key) })

	instances := make([]registry.Instance, 0, len(found))
	for _, e := range found {
		if !e.callable() {
			continue
		}
		inst := e.instance
		inst.Service = service
		// Ids are unique within an application, and a service may span several.
		if !strings.EqualFold(e.key.App, service) && found[0].key.App != found[len(found)-1].key.App {
			inst.ID = e.key.App + "/" + inst.ID
		}
		instances = append(instances, inst)
	}
	return instances
}

// applications returns the sorted names of the applications in the mirror.
func (m *mirror) applications() []string {
	apps := map[string]bool{}
	for key := range m.entries {
		apps[key.App] = true
	}
	return sortedNames(apps)
}

// listed returns the sorted names of the applications that an answer lists by
// name alone.
func listed(answer *wire.Applications) []string {
	apps := map[string]bool{}
	for _, app := range answer.Apps {
		if len(app.Instances) == 0 {
			apps[app.Name] = true
		}
	}
	return sortedNames(apps)
}

func sortedNames(apps map[string]bool) []string {
	names := make([]string, 0, len(apps))
	for app := range apps {
		names = append(names, strings.ToLower(app))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
