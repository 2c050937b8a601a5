//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A fault is one way to break one part.
type fault struct {
	name string
	// victim is the part of which one member gets the fault. about is the part that the
	// fault concerns: the other end for a link, and none for a push.
	victim, about part
	// fatal faults end a process, and with it whatever it has leaked.
	fatal  bool
	impact impact
	// apply returns once the fault is in place. heal waits for the fault's duration, and
	// returns once the fault is removed.
	apply func(context.Context, *fleet, step) (heal func() error, err error)
}

// A step is a fault with what the seed has decided about it.
type step struct {
	fault
	hold time.Duration
	// index selects the victim, and moved the user centre that changes its address.
	index, moved int
}

func catalogue() (faults []fault) {
	for _, p := range slices.Backward(parts) {
		name := " " + string(p)
		faults = append(faults,
			fault{"kill" + name, p, p, true, broken, kill}, fault{"freeze" + name, p, p, false, broken, freeze},
			fault{"slow" + name, p, p, false, slowed, slow}, fault{"restart" + name, p, p, true, stopped, restart})
	}
	for _, l := range []struct {
		name     string
		from, to part
	}{
		{"link to shop-business", shop, shop}, {"link to shop-user-center", users, users},
		{"link from gateway to registry", gateway, registry}, {"link from shop-business to registry", shop, registry},
		{peerLinks, registry, registry},
		{"link to config-server", shop, config}, {"link from config-server to bus", config, bus}, {"link to bus", shop, bus},
	} {
		faults = append(faults,
			fault{"cut " + l.name, l.from, l.to, false, broken, breakLinks(cut)},
			fault{"black-hole " + l.name, l.from, l.to, false, broken, breakLinks(blackHole)})
	}
	return append(faults,
		fault{name: "push a good configuration", victim: config, apply: pushConfig("")},
		fault{name: "push a bad value", victim: config, apply: pushConfig("ribbon.ReadTimeout: soon\n")},
		fault{name: "push broken YAML", victim: config, apply: pushConfig("shop: [\n")})
}

// peerLinks are Eureka's alone: Consul's servers tell each other their own
// addresses, so no proxy can stand between them.
const peerLinks = "links of a registry to its peers"

// chosen returns the faults that match any pattern, or with none all of them.
func chosen(patterns []string) []fault {
	return slices.DeleteFunc(catalogue(), func(f fault) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, f.name)
			return matches
		})
	})
}

// round returns each fault once. So that a leak has time to show, some member
// of each part lives through nearly all of it: fatal faults share one victim,
// and come first for a part that has no other member.
func round(o options, random *rand.Rand) (steps []step) {
	fatalVictims := map[part]int{}
	for _, p := range parts {
		fatalVictims[p] = random.IntN(sizes[p])
	}
	for _, f := range chosen(o.only) {
		s := step{fault: f, hold: o.hold + time.Duration(random.Float64()*float64(o.hold/3)), index: random.IntN(sizes[f.victim])}
		s.moved = fatalVictims[users]
		if f.fatal {
			s.index = fatalVictims[f.victim]
		}
		if o.registry == eureka || !strings.HasSuffix(f.name, peerLinks) {
			steps = append(steps, s)
		}
	}
	random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	rank := func(s step) int {
		if s.fatal && sizes[s.victim] == 1 {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(steps, func(a, b step) int { return rank(a) - rank(b) })
	return steps
}

func (s step) member(f *fleet) *member { return f.members[s.victim][s.index] }

// after returns a heal function that waits for the fault's duration and then calls
// repair.
func (s step) after(ctx context.Context, repair func() error) func() error {
	return func() error {
		if err := sleep(ctx, s.hold); err != nil {
			return err
		}
		return repair()
	}
}

// kill heals as a supervisor does, with a new process at the same address.
func kill(ctx context.Context, f *fleet, s step) (func() error, error) {
	m := s.member(f)
	m.kill()
	return s.after(ctx, func() error { return m.start(ctx) }), nil
}

func restart(ctx context.Context, f *fleet, s step) (func() error, error) {
	m := s.member(f)
	return func() error { return m.start(ctx) }, m.stop(ctx)
}

func freeze(ctx context.Context, f *fleet, s step) (func() error, error) {
	m := s.member(f)
	return s.after(ctx, func() error { return m.signal(syscall.SIGCONT) }), m.signal(syscall.SIGSTOP)
}

// slow lets the process run a tenth of the time, as a starved CPU quota does.
func slow(ctx context.Context, f *fleet, s step) (func() error, error) {
	const stopped, running = 450 * time.Millisecond, 50 * time.Millisecond
	m := s.member(f)
	return func() (err error) {
		for end := time.Now().Add(s.hold); err == nil && time.Now().Before(end); {
			err = errors.Join(m.signal(syscall.SIGSTOP), sleep(ctx, stopped), m.signal(syscall.SIGCONT), sleep(ctx, running))
		}
		return err
	}, nil
}

// breakLinks breaks all of a member's links to a part, and for a peer of the
// registry also those from the others to it.
func breakLinks(c condition) func(context.Context, *fleet, step) (func() error, error) {
	return func(ctx context.Context, f *fleet, s step) (func() error, error) {
		m := s.member(f)
		links := slices.Clone(m.links[s.about])
		if m.part == registry {
			for _, peer := range f.members[registry] {
				links = append(links, slices.DeleteFunc(slices.Clone(peer.links[registry]), func(l *link) bool { return l.target != m.addr })...)
			}
		}
		set := func(c condition) (err error) {
			for _, l := range links {
				err = errors.Join(err, l.set(c))
			}
			return err
		}
		return s.after(ctx, func() error { return set(healthy) }), set(c)
	}
}

// pushConfig pushes a commit with the mistake, if there is one. The check that follows
// requires that a bad commit is refused, and a good commit then replaces it.
func pushConfig(mistake string) func(context.Context, *fleet, step) (func() error, error) {
	return func(ctx context.Context, f *fleet, _ step) (func() error, error) {
		return func() error { return nil }, f.push(ctx, mistake)
	}
}

// changeDuringFault makes a change that a fault of the platform could lose. A user
// centre moves to a new address during a fault of the registry, and the configuration
// changes during a fault of the config server or the bus.
func (f *fleet) changeDuringFault(ctx context.Context, s step) error {
	switch {
	case s.about == config || s.about == bus:
		return f.push(ctx, "")
	case s.about != registry:
		return nil
	}
	m := f.members[users][s.moved]
	if m.agent == s.member(f) { // it could not deregister, and Consul would keep it for good
		m = from(f.members[users], s.moved)[1]
	}
	defer f.ledger.beginOutage(m, stopped)()
	if err := m.stop(ctx); err != nil {
		return err
	}
	f.place(m)
	return m.start(ctx)
}
