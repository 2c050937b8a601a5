package eureka

import (
	"context"
	"net/http"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

// fetchDelta polls a stock Eureka. done is false if a full fetch must follow.
func (f *fetcher) fetchDelta(ctx context.Context, timeout time.Duration) (done bool, err error) {
	if len(f.mirror.entries) == 0 {
		return false, nil
	}
	answer, err := f.endpoints[f.server].Call(ctx, f.transport, wire.Request{Method: http.MethodGet, Path: "apps/delta", ReadTimeout: timeout})
	if err != nil {
		return false, err
	}
	// Deltas may be disabled, or virga's server may have taken the old one's place.
	if answer.Status == http.StatusForbidden || answer.Status == http.StatusNotFound || answer.Header.Get(wire.CallersHeader) != "" {
		return false, nil
	}
	delta, err := decode(answer)
	if err != nil {
		return false, err
	}
	f.mirror.apply(delta)
	f.names = f.mirror.applications()
	return f.mirror.tally.Hash() == delta.Hash, nil
}

// acceptWhole applies a stock Eureka's registry.
func (f *fetcher) acceptWhole(server int, apps *wire.Applications, wanted map[subject]bool) {
	before, moved := len(f.mirror.entries), f.server >= 0 && server != f.server
	// It gives no other sign of a restart between two polls.
	if lost := f.mirror.replace(apps, moved); !moved && 2*lost > before {
		f.fail(errReset, wanted)
	}
	f.setNames(f.mirror.applications(), moved, wanted)
	f.server, f.stock, f.cursor, f.followed, f.all = server, true, wire.Cursor{}, nil, false
}
