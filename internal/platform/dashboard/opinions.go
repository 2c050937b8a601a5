package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/telemetry"
)

const (
	// A peer is slow if it takes slowFactor times as long as the fastest, plus slowSlack.
	slowFactor, slowSlack = 4, 200
	// idleAfter is how long a caller's view of a service holds after its last call.
	idleAfter = time.Minute
)

// judgePeers finds the peers that were slow, or failed with no success between, in both
// reports. A load balancer steers around such a peer at once, so it may fail too few
// calls to be ejected or to show in any rate.
func (r *report) judgePeers(before *report) {
	r.lastCalled, r.distrusts = map[string]time.Time{}, map[pair]bool{}
	earlier, wasSlow := map[pair]telemetry.Peer{}, map[pair]bool{}
	for _, called := range before.Services {
		limit := slowFrom(called.Peers)
		for _, p := range called.Peers {
			key := pair{called.Name, p.Address}
			earlier[key], wasSlow[key] = p, p.Latency > limit
		}
	}
	for i, called := range r.Services {
		if r.serviceFlows[i].calls > 0 {
			r.lastCalled[called.Name] = r.Now
		} else if _, known := r.lastCalled[called.Name]; !known {
			r.lastCalled[called.Name] = before.lastCalled[called.Name]
		}
		if r.Now.Sub(r.lastCalled[called.Name]) > idleAfter {
			continue
		}
		limit := slowFrom(called.Peers)
		for _, p := range called.Peers {
			key := pair{called.Name, p.Address}
			old := earlier[key]
			if old.Streak > 0 && p.Streak+old.Failures >= old.Streak+p.Failures || wasSlow[key] && p.Latency > limit {
				r.distrusts[key] = true
			}
		}
	}
}

// slowFrom returns the latency above which one of the peers is slow.
func slowFrom(peers []telemetry.Peer) telemetry.Millis {
	fastest := telemetry.Millis(maxMillis)
	for _, p := range peers {
		if p.Latency > 0 && p.Streak == 0 {
			fastest = min(fastest, p.Latency)
		}
	}
	return slowFactor*fastest + slowSlack
}

// An opinion is what callers make of an instance.
type opinion struct {
	ejections, estimates int
	latency              telemetry.Millis
	// critics are the services that have ejected it or distrust it, and failing means
	// that the latest call from one of them failed.
	critics []string
	failing bool
}

func opinionsOf(members []*member) map[pair]*opinion {
	opinions := make(map[pair]*opinion, len(members))
	for _, m := range members {
		opinions[pair{m.Service, m.Addr()}] = &opinion{}
	}
	for m, r := range reports(members) {
		for _, called := range r.Services {
			for _, peer := range called.Peers {
				if key := (pair{called.Name, peer.Address}); opinions[key] != nil {
					opinions[key].add(m.Service, peer, r.distrusts[key])
				}
			}
		}
	}
	return opinions
}

func (o *opinion) add(caller string, peer telemetry.Peer, distrusted bool) {
	if peer.Latency > 0 {
		o.estimates++
		o.latency += (peer.Latency - o.latency) / telemetry.Millis(o.estimates)
	}
	o.ejections += one(peer.Ejected)
	if peer.Ejected || distrusted {
		o.critics, o.failing = slices.Compact(append(o.critics, caller)), o.failing || peer.Streak > 0
	}
}

// takeOpinion records one ailment, which stays the same while ejections come and go.
func (inst *instance) takeOpinion(o *opinion) {
	if len(o.critics) == 0 {
		return
	}
	critics := strings.Join(head(o.critics, 3), ", ")
	health, detail := "Slow", fmt.Sprintf("Calls from %s take far longer than on its other instances.", critics)
	switch {
	case o.ejections > 0:
		health, detail = "Ejected", fmt.Sprintf("Left out by %s of %s after repeated failures.", plural(o.ejections, "instance"), critics)
	case o.failing:
		health, detail = "Failing calls", fmt.Sprintf("The latest calls from %s failed or timed out.", critics)
	}
	inst.ail(warn, health, ailment{one: "is slow or failing", many: "are slow or failing", detail: detail})
}
