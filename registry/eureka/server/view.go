package server

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

// A view is some records, as they stood at one moment.
type view struct {
	records []*record // in no order, and perhaps repeated
	apps    []string  // to be listed again, with no instances
	version int64
	hash    string
}

// sorted returns the records once each, in the order of their keys.
func (v view) sorted() []*record {
	slices.SortFunc(v.records, func(a, b *record) int { return a.Key().Compare(b.Key()) })
	return slices.Compact(v.records)
}

func (v view) groups(f wire.Format) []wire.Group {
	var groups []wire.Group
	for _, r := range v.sorted() {
		if len(groups) == 0 || groups[len(groups)-1].Name != r.App {
			groups = append(groups, wire.Group{Name: r.App})
		}
		last := &groups[len(groups)-1]
		last.Instances = append(last.Instances, r.encoded(f))
	}
	for _, app := range v.apps {
		groups = append(groups, wire.Group{Name: app})
	}
	return groups
}

func (v view) write(w io.Writer, f wire.Format) {
	f.WriteApplications(w, v.version, v.hash, v.groups(f))
}

// all returns the whole registry.
func (s *store) all() view {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return view{records: slices.Collect(maps.Values(s.records)), version: 1, hash: s.tally.Hash()}
}

// delta returns Eureka's delta: whatever changed lately, for any client.
func (s *store) delta() view {
	s.mu.RLock()
	defer s.mu.RUnlock()
	v := view{version: int64(s.revision), hash: s.tally.Hash()}
	for _, c := range s.changes {
		v.records = append(v.records, s.latest(c.key))
	}
	return v
}

// latest returns the last record of an instance in the history.
func (s *store) latest(key wire.Key) *record {
	if r := s.records[key]; r != nil {
		return r
	}
	return s.removed[key].record
}

func (s *store) currentRevision() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision
}

func (s *store) application(app string) view {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return view{records: s.appendRecords(nil, s.byApp[app])}
}

// vip returns the instances that list exactly this virtual address.
func (s *store) vip(vip string, secure bool) view {
	s.mu.RLock()
	defer s.mu.RUnlock()
	v, tally := view{version: -1}, wire.Tally{}
	for _, r := range s.appendRecords(nil, s.byName[strings.ToLower(vip)]) {
		list := r.VIP
		if secure {
			list = r.SecureVIP
		}
		if slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return strings.TrimSpace(item) == vip }) {
			v.records = append(v.records, r)
			tally[r.Status]++
		}
	}
	v.hash = tally.Hash()
	return v
}

func (s *store) appendRecords(records []*record, keys map[wire.Key]struct{}) []*record {
	for key := range keys {
		records = append(records, s.records[key])
	}
	return records
}

func (s *store) instance(key wire.Key) *record {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.records[key]
}

// find looks for an id in every application.
func (s *store) find(id string) *record {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found *record
	for app := range s.byApp {
		if r := s.records[wire.Key{App: app, ID: id}]; r != nil && (found == nil || app < found.App) {
			found = r
		}
	}
	return found
}
