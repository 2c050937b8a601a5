package lb

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// turns are the positions of a route's rotations. Those of the plain route
// outlive views, so that a change of instances does not start them again.
type turns struct {
	stable, canary, split atomic.Uint64
	// offset keeps callers that start together from moving in step.
	offset uint64
	// Retries have their own rotation. If they took turns from first attempts, the
	// instance that has just failed would get the next call too.
	retry   atomic.Uint64
	scratch sync.Pool
}

func (t *turns) getScratch() *pool {
	if p, ok := t.scratch.Get().(*pool); ok {
		return p
	}
	return &pool{turn: &t.retry}
}

func (t *turns) putScratch(p *pool) { t.scratch.Put(p) }

// A pool is the instances among which a rule chooses. It is never empty.
type pool struct {
	members []*member
	// slots is one round of a rotation, in which each member appears in
	// proportion to its weight.
	slots  []*member
	turn   *atomic.Uint64
	offset uint64
	// ejected holds the instances that would be members if they were not ejected. It
	// is set only under PeakEWMA.
	ejected []*member

	zonesOnce sync.Once
	zoneList  [][]*member
}

func newPool(members []*member, turn *atomic.Uint64, offset uint64) *pool {
	return &pool{members: members, slots: schedule(members), turn: turn, offset: offset}
}

// next takes a turn in the rotation.
func (p *pool) next(offset uint64) *member {
	return p.slots[(p.turn.Add(1)-1+offset)%uint64(len(p.slots))]
}

func (p *pool) random() *member { return p.slots[rand.IntN(len(p.slots))] }

// randomExcept draws a member other than a and b, which may be the same. There
// must be one.
func (p *pool) randomExcept(a, b *member) *member {
	for {
		if m := p.members[rand.IntN(len(p.members))]; m != a && m != b {
			return m
		}
	}
}

// zones groups the members by zone.
func (p *pool) zones() [][]*member {
	p.zonesOnce.Do(func() {
		index := make(map[string]int)
		for _, m := range p.members {
			zone := strings.ToLower(m.instance.Zone)
			i, ok := index[zone]
			if !ok {
				i = len(p.zoneList)
				index[zone] = i
				p.zoneList = append(p.zoneList, nil)
			}
			p.zoneList[i] = append(p.zoneList[i], m)
		}
	})
	return p.zoneList
}

// untried fills scratch with what remains of the best tier that has an untried
// member. With none left, a retry avoids at least the instance tried last.
func untried(tiers []*pool, tried []string, scratch *pool, now time.Duration) *pool {
	for _, avoid := range [][]string{tried, tried[len(tried)-1:]} {
		for _, tier := range tiers {
			left, least := scratch.members[:0], math.MaxInt
			for _, m := range tier.members {
				if slices.Contains(avoid, m.addr) {
					continue
				}
				// A call has few attempts, so it spends none on an instance that has
				// stalled or whose last call failed, while there is another.
				switch risk := m.risk(now); {
				case risk < least:
					left, least = append(left[:0], m), risk
				case risk == least:
					left = append(left, m)
				}
			}
			if len(left) > 0 {
				scratch.members, scratch.slots = left, left
				scratch.zonesOnce.Do(func() {}) // its members change, so it has no zones
				return scratch
			}
		}
	}
	return tiers[0]
}

// risk ranks an instance for a retry. Lower is better.
func (n *node) risk(now time.Duration) int {
	switch {
	case n.unresponsive(now):
		return 2
	case n.errors.Load() > 0:
		return 1
	}
	return 0
}

// schedule spreads each member's turns evenly over one round, which begins with
// the members in their order. Weights that would make the round very long are
// scaled down, to no less than one turn each.
func schedule(members []*member) []*member {
	var total float64
	divisor := 0
	for _, m := range members {
		total += m.weight
		for w := max(m.instance.Weight, 1); w != 0; {
			divisor, w = w, divisor%w
		}
	}
	if total == float64(divisor)*float64(len(members)) {
		return members
	}
	perTurn := max(float64(divisor), total/float64(max(1024, 16*len(members))))
	type slot struct {
		*member
		at float64
	}
	var round []slot
	for _, m := range members {
		count := max(1, int(m.weight/perTurn+0.5))
		for i := range count {
			round = append(round, slot{m, float64(i) / float64(count)})
		}
	}
	slices.SortStableFunc(round, func(a, b slot) int { return cmp.Compare(a.at, b.at) })
	slots := make([]*member, len(round))
	for i, s := range round {
		slots[i] = s.member
	}
	return slots
}
