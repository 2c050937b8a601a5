// Package dns turns the names in a list of servers into the instances behind them,
// and follows them as they change.
//
// A name with several A or AAAA records, such as a headless Service in Kubernetes or
// a scaled service in Compose, is one instance for each address. A name of the form
// _service._proto.domain is looked up as SRV records, which also give the ports and
// weights. Package client does this for every service that has a list.
package dns

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry"
)

// DefaultInterval lets a change in DNS reach callers within a second.
const DefaultInterval = 750 * time.Millisecond

// firstAnswerTimeout is how long a slow name may delay the first update.
const firstAnswerTimeout = time.Second

// Options tune [Follow]. The zero value works.
type Options struct {
	// Interval is the longest pause between two lookups of a name. Zero means DefaultInterval.
	Interval time.Duration
	// Logger logs when a name cannot be looked up, and when it can again. If it is
	// nil, nothing is logged.
	Logger *slog.Logger
}

// HasName reports whether [Follow] looks up the host of inst. It does so for every
// host but an IP address and localhost.
func HasName(inst registry.Instance) bool {
	_, err := netip.ParseAddr(inst.Host)
	last := strings.TrimSuffix(inst.Host, ".")
	last = last[strings.LastIndexByte(last, '.')+1:]
	return err != nil && !strings.EqualFold(last, "localhost")
}

// Follow calls update with the instances that listed stands for, once they are known
// and after every change, until ctx ends. The calls come from the calling goroutine.
//
// An instance that was found has an IP address as its Host, the name as its
// ServerName, and the other fields of its entry in listed. While DNS fails, a name
// keeps its last answer. A name without addresses stays as it is listed, so that
// connecting to it reports the cause; an SRV name without records is left out.
//
// Names are looked up as [net.DefaultResolver] does it.
func Follow(ctx context.Context, listed []registry.Instance, o Options, update func([]registry.Instance)) {
	type answer struct {
		index int
		found []endpoint
	}
	var (
		answers    = make(chan answer)
		found      = make([][]endpoint, len(listed))
		unanswered = map[int]bool{}
		lookups    sync.WaitGroup
	)
	defer lookups.Wait()
	for i, inst := range listed {
		if !HasName(inst) {
			continue
		}
		unanswered[i] = true
		lookups.Go(func() {
			poll(ctx, inst, o, func(found []endpoint) {
				select {
				case answers <- answer{i, found}:
				case <-ctx.Done():
				}
			})
		})
	}

	timeout, overdue := time.After(firstAnswerTimeout), false
	for {
		if instances := expand(listed, found); len(unanswered) == 0 || overdue && len(instances) > 0 {
			timeout = nil
			update(instances)
		}
		select {
		case a := <-answers:
			found[a.index] = a.found
			delete(unanswered, a.index)
		case <-timeout:
			overdue = true
		case <-ctx.Done():
			return
		}
	}
}

// poll reports the endpoints of one entry after the first lookup, even if that fails,
// and then whenever they change.
func poll(ctx context.Context, inst registry.Instance, o Options, report func([]endpoint)) {
	log := cmp.Or(o.Logger, slog.New(slog.DiscardHandler)).With("name", inst.Host)
	var (
		resolver = newResolver()
		family   familyChooser
		last     []endpoint
		failing  bool
	)
	for first := true; ; first = false {
		found, err := lookup(ctx, resolver, inst)
		if err == nil {
			found = family.choose(ctx, found)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if !failing {
				log.Warn("cannot look up a server; keeping its last addresses", "addresses", len(last), "error", err)
			}
			found = last
		case failing:
			log.Info("DNS answers again")
		}
		if first || !slices.Equal(found, last) {
			report(found)
		}
		last, failing = found, err != nil
		if !timing.Sleep(ctx, timing.Jitter(cmp.Or(o.Interval, DefaultInterval), -0.2)) {
			return
		}
	}
}

// expand replaces each entry of listed by the endpoints found for it.
func expand(listed []registry.Instance, found [][]endpoint) (instances []registry.Instance) {
	taken := map[netip.AddrPort]bool{}
	for i, entry := range listed {
		name, isSRV := cutSRV(entry.Host)
		before := len(instances)
		for _, e := range found[i] {
			if taken[e.addr] {
				continue
			}
			taken[e.addr] = true
			inst := entry
			inst.Host, inst.Port, inst.ServerName = e.addr.Addr().String(), int(e.addr.Port()), name
			inst.Weight = cmp.Or(e.weight, entry.Weight)
			if len(found[i]) > 1 {
				inst.ID = inst.Addr()
			}
			instances = append(instances, inst)
		}
		// An instance is known by its address, so a name that shares its addresses with an
		// earlier one, as virtual hosts do, also stays as it is.
		if len(instances) == before && !isSRV {
			instances = append(instances, entry)
		}
	}
	return instances
}
