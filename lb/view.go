package lb

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// maxRoutes bounds the routes a view remembers, since the metadata that a
// request asks for may come from outside.
const maxRoutes = 1024

// A view is the settings and the instances, arranged for picking. It is
// replaced whenever either changes or an ejection starts or ends.
type view struct {
	settings Settings
	choose   chooser
	members  []*member
	plain    *route // for requests that ask for no metadata
	expires  time.Duration
	renewing atomic.Bool

	mu     sync.RWMutex
	routes map[uint64]*route
}

func newView(s Settings, members []*member, t *turns, now time.Duration) (*view, []event) {
	events, expires := eject(members, s.Ejection, now)
	v := &view{settings: s, choose: s.Rule.chooser(), members: members, expires: expires}
	v.plain = v.newRoute(nil, nil, t)
	return v, events
}

// A route holds the instances for requests that ask for the same metadata.
// Each side is a list of tiers, each tier wider and less wanted than the last.
type route struct {
	require, prefer map[string]string
	stable, canary  []*pool
	turns           *turns
	err             error
}

func (v *view) route(require, prefer map[string]string) *route {
	if len(require) == 0 && len(prefer) == 0 {
		return v.plain
	}
	key := mix(hashMetadata(require)+1) + hashMetadata(prefer)
	v.mu.RLock()
	r := v.routes[key]
	v.mu.RUnlock()
	if r != nil && maps.Equal(r.require, require) && maps.Equal(r.prefer, prefer) {
		return r
	}
	// Turns of its own keep a route's rotation even, whatever else is called.
	t := &turns{offset: rand.Uint64N(1 << 32)}
	r = v.newRoute(maps.Clone(require), maps.Clone(prefer), t)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.routes == nil || len(v.routes) >= maxRoutes {
		v.routes = make(map[uint64]*route)
	}
	v.routes[key] = r
	return r
}

func (v *view) newRoute(require, prefer map[string]string, t *turns) *route {
	s := &v.settings
	r := &route{require: require, prefer: prefer, turns: t}
	inZone := func(m *member) bool { return s.Zone == "" || strings.EqualFold(m.instance.Zone, s.Zone) }
	allowed := filter(v.members, func(m *member) bool {
		return m.has(s.Require) && m.has(require) && (!s.ZoneOnly || inZone(m))
	})
	if len(allowed) == 0 {
		r.err = v.noInstanceError(require)
		return r
	}
	side := func(turn *atomic.Uint64, belongs func(*member) bool) []*pool {
		tiers := []*pool{newPool(allowed, turn, t.offset)}
		narrow := func(keep func(*member) bool, enough func(*member) bool) bool {
			wider := tiers[0].members
			kept := filter(wider, keep)
			met := slices.ContainsFunc(kept, enough)
			if met && len(kept) < len(wider) {
				tiers = slices.Insert(tiers, 0, newPool(kept, turn, t.offset))
			}
			return met
		}
		admitted := func(m *member) bool { return !m.ejected.Load() }
		var ejected []*member
		if narrow(admitted, admitted) && s.Rule == PeakEWMA && len(tiers) > 1 {
			ejected = filter(allowed, func(m *member) bool { return !admitted(m) })
		}
		for _, wanted := range []func(*member) bool{func(m *member) bool { return m.has(prefer) }, belongs, inZone} {
			if narrow(wanted, (*member).works) {
				ejected = filter(ejected, wanted)
			}
		}
		if size := s.Subset.Size; size > 0 && size < len(tiers[0].members) {
			narrow(s.Subset.of(tiers[0].members), (*member).works)
		}
		tiers[0].ejected = ejected
		return tiers
	}
	split := len(s.Canary.Metadata) > 0
	isCanary := func(m *member) bool { return split && m.has(s.Canary.Metadata) }
	r.stable = side(&t.stable, func(m *member) bool { return !isCanary(m) })
	if split {
		r.canary = side(&t.canary, isCanary)
	}
	return r
}

func (v *view) noInstanceError(require map[string]string) error {
	if len(v.members) == 0 {
		return ErrNoInstance
	}
	var needs []string
	for _, metadata := range []map[string]string{v.settings.Require, require} {
		for _, k := range slices.Sorted(maps.Keys(metadata)) {
			needs = append(needs, fmt.Sprintf("%q=%q", k, metadata[k]))
		}
	}
	if v.settings.ZoneOnly {
		needs = append(needs, fmt.Sprintf("zone %q", v.settings.Zone))
	}
	return fmt.Errorf("%w: %d up, but none with %s", ErrNoInstance, len(v.members), strings.Join(needs, " and "))
}

// side returns the tiers of the side of the canary split that gets a request.
func (r *route) side(key string, percent float64) []*pool {
	if percent == 0 {
		return r.stable
	}
	var point uint64
	if key != "" {
		point = mix(hashString(key))
	} else {
		// Steps of the golden ratio give the exact share even over few calls.
		point = r.turns.split.Add(golden)
	}
	if unit(point)*100 < percent {
		return r.canary
	}
	return r.stable
}

// find returns the allowed instance with the given ID, or nil if it is failing or
// has been tried.
func (r *route) find(id string, tried []string) *member {
	for _, m := range r.stable[len(r.stable)-1].members {
		if m.instance.ID == id && m.works() && !slices.Contains(tried, m.addr) {
			return m
		}
	}
	return nil
}

func (m *member) works() bool { return m.tripped.get() == 0 }

func (m *member) has(metadata map[string]string) bool {
	for k, want := range metadata {
		if got, ok := m.instance.Metadata[k]; !ok || got != want {
			return false
		}
	}
	return true
}

// filter returns the members to keep. It may share memory with its argument.
func filter(members []*member, keep func(*member) bool) []*member {
	drop := func(m *member) bool { return !keep(m) }
	if !slices.ContainsFunc(members, drop) {
		return members
	}
	return slices.DeleteFunc(slices.Clone(members), drop)
}
