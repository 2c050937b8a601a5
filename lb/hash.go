package lb

import (
	"math"
	"slices"
	"time"
)

// golden is 2⁶⁴ divided by the golden ratio.
const golden = 0x9e3779b97f4a7c15

// chooseByHash is rendezvous hashing: the key goes to the instance that scores
// highest with it. Unlike a ring it has no table to rebuild, spreads keys
// evenly over few instances, and gives a retry the key's own second choice.
func chooseByHash(p *pool, s *Settings, key string, now time.Duration) *member {
	if key == "" {
		return choosePeakEWMA(p, s, key, now)
	}
	h := hashString(key)
	best := p.members[0]
	bestDraw := mix(h ^ best.hash)
	for _, m := range p.members[1:] {
		draw := mix(h ^ m.hash)
		wins := draw > bestDraw
		if m.weight != best.weight {
			wins = math.Log(unit(draw))*best.weight > math.Log(unit(bestDraw))*m.weight
		}
		if wins {
			best, bestDraw = m, draw
		}
	}
	return best
}

// of returns a test for the members of the subset, which must be smaller than
// members. They too are chosen by rendezvous hashing, so that a change of instances
// replaces as few as it must.
func (s Subset) of(members []*member) func(*member) bool {
	h := hashString(s.Key)
	draws := make([]uint64, len(members))
	for i, m := range members {
		draws[i] = mix(h ^ m.hash)
	}
	slices.Sort(draws)
	return func(m *member) bool { return mix(h^m.hash) < draws[s.Size] }
}

// hashString is FNV-1a, mixed. It has no seed, because every caller of a
// service has to send a key to the same instance.
func hashString(s string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 1099511628211
	}
	return mix(h)
}

// hashMetadata does not depend on the order of the entries.
func hashMetadata(metadata map[string]string) (h uint64) {
	for k, v := range metadata {
		h += mix(hashString(k) + golden*hashString(v))
	}
	return h
}

// mix is the finalizer of SplitMix64.
func mix(h uint64) uint64 {
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// unit maps a hash onto [0, 1).
func unit(h uint64) float64 { return float64(h>>11) / (1 << 53) }
