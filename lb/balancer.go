// Package lb chooses the instance of a service that gets a call.
//
// A [Balancer] is told which instances exist and how each call went. From that
// it steers calls away from slow, overloaded and failing instances, and back once
// they recover. It does no I/O and starts no goroutine, so it needs no closing
// and fits any protocol.
package lb

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
)

// ErrNoInstance is what Pick returns, or wraps, when no instance is up or none
// meets the requirements.
var ErrNoInstance = errors.New("no instance available")

// A Balancer spreads calls over the instances of one service. It is safe for
// concurrent use.
type Balancer struct {
	options Options
	epoch   time.Time
	view    atomic.Pointer[view]
	turns   turns

	mu       sync.Mutex // held to build the next view
	settings Settings
	members  []*member
	nodes    map[string]*node
}

// New returns a Balancer with no instances, or the error of s.Validate.
func New(s Settings, o Options) (*Balancer, error) {
	b := &Balancer{options: o, epoch: time.Now()}
	b.turns.offset = rand.Uint64N(1 << 32)
	if err := b.Update(s); err != nil {
		return nil, err
	}
	return b, nil
}

// Update replaces the settings, unless they are invalid. Statistics are kept.
func (b *Balancer) Update(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	s.Subset.Key = cmp.Or(s.Subset.Key, strconv.FormatUint(b.turns.offset, 10))
	b.change(func(time.Duration) { b.settings = s.resolved() })
	return nil
}

// SetInstances replaces the set of instances. Only those that are Up are
// picked. An instance is known by its address: it keeps its statistics for as
// long as that is listed, and an address listed twice counts once. When an
// instance comes back Up, its earlier latency and failures are forgotten.
func (b *Balancer) SetInstances(instances []registry.Instance) {
	b.change(func(now time.Duration) {
		wasUp := make(map[*node]bool, len(b.members))
		for _, m := range b.members {
			wasUp[m.node] = true
		}
		nodes := make(map[string]*node, len(instances))
		members := make([]*member, 0, len(instances))
		for _, inst := range instances {
			addr := inst.Addr()
			if inst.Status != registry.Up || nodes[addr] != nil {
				continue
			}
			n := b.nodes[addr]
			if n == nil {
				n = &node{addr: addr, hash: hashString(addr)}
			}
			if !wasUp[n] {
				n.join(now)
			}
			nodes[addr] = n
			members = append(members, &member{node: n, instance: inst, weight: float64(max(inst.Weight, 1))})
		}
		for _, inst := range instances {
			if inst.Status != registry.Up {
				if n := b.nodes[inst.Addr()]; n != nil {
					nodes[n.addr] = n
				}
			}
		}
		b.nodes, b.members = nodes, members
	})
}

// A Request is what a Balancer knows of one attempt. The zero value is valid.
// Pick neither keeps nor modifies its fields.
type Request struct {
	// Tried holds the addresses, from [Pick.Addr], that this call has already
	// used. They are avoided while any other instance remains.
	Tried []string
	// Key, such as a user's id, keeps related calls together: on one instance
	// under ConsistentHash, and on one side of a Canary under any rule.
	Key string
	// Require limits the call to the instances with all of this metadata.
	Require map[string]string
	// Prefer is like Require, but applies only while such an instance works. It takes
	// precedence over the Canary split, which takes precedence over the Zone.
	Prefer map[string]string
	// Instance is the ID of an instance to pick if it meets the requirements, works
	// and has not been tried. It takes precedence over Prefer and the rule.
	Instance string
}

// Pick chooses an instance and counts a call in flight on it, until the
// result is released. It does not wait.
func (b *Balancer) Pick(r Request) (Pick, error) {
	now := b.now()
	v := b.current(now)
	rt := v.route(r.Require, r.Prefer)
	if rt.err != nil {
		return Pick{}, rt.err
	}
	if r.Instance != "" {
		if m := rt.find(r.Instance, r.Tried); m != nil {
			return b.begin(m, now, len(r.Tried) > 0), nil
		}
	}
	tiers := rt.side(r.Key, v.settings.Canary.Percent)
	p := tiers[0]
	if len(r.Tried) > 0 {
		scratch := b.turns.getScratch()
		defer b.turns.putScratch(scratch)
		p = untried(tiers, r.Tried, scratch, now)
	}

	var m *member
	switch custom := v.settings.Custom; {
	case custom != nil:
		i := custom(r, Candidates{p.members, now})
		if i < 0 || i >= len(p.members) {
			return Pick{}, fmt.Errorf("%w: the custom rule chose none of %d", ErrNoInstance, len(p.members))
		}
		m = p.members[i]
	case len(p.members) == 1:
		m = p.orEjected(p.members[0], now)
	default:
		m = v.choose(p, &v.settings, r.Key, now)
	}
	return b.begin(m, now, len(r.Tried) > 0), nil
}

// InstanceStats describe one instance at one moment.
type InstanceStats struct {
	Instance registry.Instance
	// Active counts the picks that are not yet released.
	Active int
	// Latency is the current estimate of the time to an answer, or zero if there
	// is none yet.
	Latency time.Duration
	// Picks and Failures are totals since the instance was first listed.
	Picks, Failures uint64
	// Streak counts the latest failures in a row, which lead to ejection.
	Streak  int
	Ejected bool
}

// Stats describes the instances that are up, in the order they were listed.
func (b *Balancer) Stats() []InstanceStats {
	now := b.now()
	all := Candidates{b.current(now).members, now}
	stats := slices.Grow([]InstanceStats(nil), all.Len())
	for i := range all.Len() {
		stats = append(stats, all.At(i))
	}
	return stats
}

// now is never zero, so that zero can stand for "never".
func (b *Balancer) now() time.Duration { return time.Since(b.epoch) + 1 }

// current returns the view to pick from. With no timer to end an ejection, the
// first caller to come after its end does so.
func (b *Balancer) current(now time.Duration) *view {
	v := b.view.Load()
	if now >= v.expires && v.renewing.CompareAndSwap(false, true) {
		b.change(nil)
		return b.view.Load()
	}
	return v
}

// change applies edit, which may be nil, and publishes a view of the result.
func (b *Balancer) change(edit func(now time.Duration)) {
	b.mu.Lock()
	now := b.now()
	if edit != nil {
		edit(now)
	}
	v, events := newView(b.settings, b.members, &b.turns, now)
	b.view.Store(v)
	b.mu.Unlock()
	for _, e := range events {
		b.announce(e)
	}
}
