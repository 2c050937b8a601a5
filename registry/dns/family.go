package dns

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// A family is tested by connecting to up to maxProbes of its addresses at once.
	maxProbes     = 4
	probeTimeout  = time.Second
	probeInterval = 10 * time.Second
)

// A familyChooser picks IPv4 or IPv6 for a name that has both. Using both would count
// each server twice, and send calls to addresses on which nothing listens.
type familyChooser struct {
	ipv6      bool
	confirmed time.Time // when the family last accepted a connection
}

// choose returns the endpoints of one family. It keeps to a family for as long as that
// accepts connections, and returns none until one has.
func (f *familyChooser) choose(ctx context.Context, found []endpoint) []endpoint {
	split := slices.IndexFunc(found, func(e endpoint) bool { return e.addr.Addr().Is6() }) // IPv4 sorts first
	if split <= 0 {
		return found
	}
	family := map[bool][]endpoint{false: found[:split], true: found[split:]}
	if time.Since(f.confirmed) >= probeInterval {
		switch {
		case accepts(ctx, family[f.ipv6]):
			f.confirmed = time.Now()
		case accepts(ctx, family[!f.ipv6]):
			f.ipv6, f.confirmed = !f.ipv6, time.Now()
		case f.confirmed.IsZero():
			return nil
		}
	}
	return family[f.ipv6]
}

// accepts reports whether one of the first endpoints accepts a connection.
func accepts(ctx context.Context, endpoints []endpoint) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	accepted := make([]bool, min(len(endpoints), maxProbes))
	var probes sync.WaitGroup
	for i := range accepted {
		probes.Go(func() {
			if conn, err := new(net.Dialer).DialContext(ctx, "tcp", endpoints[i].addr.String()); err == nil {
				accepted[i] = true
				cancel()
				_ = conn.Close()
			}
		})
	}
	probes.Wait()
	return slices.Contains(accepted, true)
}
