package lb

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/names"
)

// A Rule names a way of choosing among the instances that ejection, metadata,
// the zone and earlier attempts have left.
type Rule string

const (
	// PeakEWMA compares two instances by failures, latency and calls in flight.
	// Instances that do equally well take turns by weight.
	PeakEWMA Rule = "peak-ewma"
	// RoundRobin takes turns by weight, starting with the first instance listed.
	RoundRobin Rule = "round-robin"
	// Random draws by weight.
	Random Rule = "random"
	// AvailabilityFiltering is RoundRobin that skips instances that keep
	// failing or have reached ActiveLimit, unless all do.
	AvailabilityFiltering Rule = "availability-filtering"
	// BestAvailable takes the fewest calls in flight for the weight.
	BestAvailable Rule = "best-available"
	// WeightedResponseTime draws in proportion to the sum of all latencies minus
	// the instance's own.
	WeightedResponseTime Rule = "weighted-response-time"
	// ZoneAvoidance is AvailabilityFiltering that also skips the busiest
	// zone, once that has one call in flight for every five instances.
	ZoneAvoidance Rule = "zone-avoidance"
	// ConsistentHash sends requests with the same Key to the same instance, from
	// every caller. A change of instances moves only the keys it must. A request
	// without a Key is placed by PeakEWMA.
	ConsistentHash Rule = "consistent-hash"
	// SameInstance keeps to one instance, chosen at random, for as long as it works.
	SameInstance Rule = "same-instance"
)

// A chooser is given a pool of at least two members.
type chooser func(p *pool, s *Settings, key string, now time.Duration) *member

var rules = []struct {
	name    Rule
	choose  chooser
	aliases []string
}{
	{PeakEWMA, choosePeakEWMA, []string{"default", "p2c"}},
	// RetryRule repeats a round-robin pick until it finds a live server, and the
	// weighted supplier feeds Spring Cloud LoadBalancer's round robin.
	{RoundRobin, chooseRoundRobin, []string{"Retry", "ClientConfigEnabledRoundRobin", "weighted", "WeightedServiceInstanceListSupplier"}},
	{Random, chooseRandom, nil},
	{AvailabilityFiltering, chooseAvailable, nil},
	{BestAvailable, chooseLeastBusy, nil},
	{WeightedResponseTime, chooseByResponseTime, []string{"ResponseTimeWeighted"}},
	{ZoneAvoidance, chooseAvoidingZone, []string{"zone-aware"}},
	{ConsistentHash, chooseByHash, nil},
	{SameInstance, chooseSame, nil},
}

// ParseRule finds a rule by its name here, in any case and with or without
// dashes, or by the name of its class in Ribbon or Spring Cloud LoadBalancer,
// such as com.netflix.loadbalancer.RandomRule or RoundRobinLoadBalancer. A class
// of any other package is not guessed at.
func ParseRule(name string) (Rule, error) {
	short := strings.TrimSpace(name)
	short = strings.TrimPrefix(short, "com.netflix.loadbalancer.")
	short = strings.TrimPrefix(short, "org.springframework.cloud.loadbalancer.core.")
	short = strings.TrimSuffix(strings.TrimSuffix(names.Fold(short), "rule"), "loadbalancer")
	matches := func(s string) bool { return names.Fold(s) == short }
	for _, r := range rules {
		if matches(string(r.name)) || slices.ContainsFunc(r.aliases, matches) {
			return r.name, nil
		}
	}
	return "", unknownRule(name)
}

func unknownRule(name string) error {
	known := make([]string, len(rules))
	for i, r := range rules {
		known[i] = string(r.name)
	}
	return fmt.Errorf("lb: unknown rule %q; the rules are %s", name, strings.Join(known, ", "))
}

func (r Rule) chooser() chooser {
	for _, known := range rules {
		if known.name == r {
			return known.choose
		}
	}
	return nil
}

// A Chooser is a rule of your own. It returns the index of a candidate; any
// other number fails the pick with ErrNoInstance. It is called concurrently,
// with no lock held, and must not keep its arguments.
type Chooser func(Request, Candidates) int

// Candidates are the instances that a Chooser may choose from, in the order
// they were listed. There is at least one.
type Candidates struct {
	members []*member
	now     time.Duration
}

// Len returns the number of candidates.
func (c Candidates) Len() int { return len(c.members) }

// At describes candidate i.
func (c Candidates) At(i int) InstanceStats {
	return c.members[i].stats(c.now, c.members[i].instance)
}

func chooseRoundRobin(p *pool, _ *Settings, _ string, _ time.Duration) *member { return p.next(0) }

func chooseRandom(p *pool, _ *Settings, _ string, _ time.Duration) *member { return p.random() }

// chooseSame takes the working member that got the latest first attempt.
func chooseSame(p *pool, _ *Settings, _ string, _ time.Duration) *member {
	best := p.random()
	for _, m := range p.members {
		if m.works() && (!best.works() || m.chosen.get() > best.chosen.get()) {
			best = m
		}
	}
	return best
}

func chooseAvailable(p *pool, s *Settings, _ string, _ time.Duration) *member {
	return nextWhere(p, func(m *member) bool { return m.available(s) })
}

func (m *member) available(s *Settings) bool {
	return m.works() && (s.ActiveLimit == 0 || int(m.active.Load()) < s.ActiveLimit)
}

// nextWhere advances the rotation to a member that is ok. If none is, it returns
// the member whose turn came first.
func nextWhere(p *pool, ok func(*member) bool) *member {
	first := p.next(0)
	if ok(first) {
		return first
	}
	spare := slices.IndexFunc(p.members, ok)
	if spare < 0 {
		return first
	}
	for range p.slots {
		if m := p.next(0); ok(m) {
			return m
		}
	}
	return p.members[spare] // other callers took the good turns
}

// chooseLeastBusy gives a tie to the member whose turn it is. Ribbon gives it to
// the first listed, which then gets all of a light load.
func chooseLeastBusy(p *pool, _ *Settings, _ string, _ time.Duration) *member {
	best := nextWhere(p, (*member).works)
	least := float64(best.active.Load()) / best.weight
	start := rand.IntN(len(p.members))
	for i := 0; i < len(p.members) && least > 0; i++ {
		m := p.members[(start+i)%len(p.members)]
		if load := float64(m.active.Load()) / m.weight; load < least && m.works() {
			best, least = m, load
		}
	}
	return best
}

func chooseByResponseTime(p *pool, _ *Settings, _ string, _ time.Duration) *member {
	var sum time.Duration
	for _, m := range p.members {
		estimate := m.estimate.get()
		if estimate == 0 {
			return p.next(0)
		}
		sum += estimate
	}
	// A draw is kept with the probability that the rule asks for. All members
	// but the slowest keep at least half of theirs.
	for range 16 {
		if m := p.random(); rand.N(sum) >= m.estimate.get() {
			return m
		}
	}
	return p.random()
}

func chooseAvoidingZone(p *pool, s *Settings, key string, now time.Duration) *member {
	var busiest *member
	var highest, second float64
	for _, zone := range p.zones() {
		var active int32
		for _, m := range zone {
			active += m.active.Load()
		}
		if load := float64(active) / float64(len(zone)); load > highest {
			busiest, highest, second = zone[0], load, highest
		} else {
			second = max(second, load)
		}
	}
	if highest >= 0.2 && highest > second {
		elsewhere := func(m *member) bool {
			return m.available(s) && !strings.EqualFold(m.instance.Zone, busiest.instance.Zone)
		}
		if slices.ContainsFunc(p.members, elsewhere) {
			return nextWhere(p, elsewhere)
		}
	}
	return chooseAvailable(p, s, key, now)
}
