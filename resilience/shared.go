package resilience

import (
	"cmp"
	"maps"
	"slices"
)

// A shareKey says which commands share a bulkhead, a rate limit or a retry budget.
type shareKey struct {
	name  string
	owner circuitKey // if there is no name
}

// shared holds state that commands share by name. The Set's lock guards it.
type shared[T any] map[shareKey]*T

// get returns the state of the given name, or with no name that of owner.
func (s shared[T]) get(name string, owner circuitKey, create func(name string) *T) *T {
	key := shareKey{name: name}
	if name == "" {
		key.owner = owner
	}
	if s[key] == nil {
		s[key] = create(cmp.Or(name, owner.name, owner.group))
	}
	return s[key]
}

// prune drops and returns the state that no command uses.
func (s shared[T]) prune(circuits map[circuitKey]*Circuit, of func(*plan) *T) (dropped []*T) {
	if len(s) == 0 {
		return nil
	}
	used := map[*T]bool{}
	for _, c := range circuits {
		used[of(c.plan.Load())] = true
	}
	for key, state := range s {
		if !used[state] {
			delete(s, key)
			dropped = append(dropped, state)
		}
	}
	return dropped
}

func (s shared[T]) sorted() (all []*T) {
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b shareKey) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.owner.group, b.owner.group), cmp.Compare(a.owner.name, b.owner.name))
	}) {
		all = append(all, s[key])
	}
	return all
}

// share gives a command's plan its bulkhead, rate limiter and retry budget.
func (s *Set) share(owner circuitKey, p *plan) {
	if r := p.Retry; r != nil {
		p.retries = s.retries.get(r.Name, owner, newRetryState)
	}
	if r := p.RateLimit; r != nil {
		p.limiter = s.limiters.get(r.Name, owner, func(name string) *limiter { return &limiter{name: name} })
		p.limiter.configure(*r)
	}
	if b := p.Bulkhead; b != nil {
		if b.PerGroup {
			owner.name = ""
		}
		p.pool = s.bulkheads.get(b.Name, owner, s.newPool)
		p.pool.configure(b.pool())
	}
}

func (s *Set) pruneShared() {
	s.retries.prune(s.circuits, func(p *plan) *retryState { return p.retries })
	s.limiters.prune(s.circuits, func(p *plan) *limiter { return p.limiter })
	for _, p := range s.bulkheads.prune(s.circuits, func(p *plan) *pool { return p.pool }) {
		p.close()
	}
}
