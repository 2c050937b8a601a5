package registry

import (
	"sync"
	"time"

	"github.com/virga/virga/internal/telemetry/causes"
)

// outages decides which failures and recoveries of a cache's feeds are logged.
// Feeds that fail with no answer in between share one outage. A feed that keeps
// failing while others are answered, for example because its service is forbidden,
// has an outage of its own, so that it does not hide a later one.
type outages struct {
	mu     sync.Mutex
	latest *outage
}

type outage struct {
	answered time.Time // when any feed first got an answer after it began
	over     bool      // a feed that failed in it has recovered
	causes   causes.Seen
}

// covers reports whether o explains the failure of a request made at that time.
func (o *outage) covers(asked time.Time) bool {
	return o != nil && (o.answered.IsZero() || asked.Before(o.answered))
}

// A part is one feed's place in an outage. It is zero while the feed is answered.
type part struct {
	*outage
	first bool // the outage was reported with this feed's error
}

// failed reports whether to log the failure of a request: if it begins an outage, or gives
// a new cause for one in which nothing has been answered.
func (all *outages) failed(p *part, asked time.Time, err error) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if p.covers(asked) || p.first && !p.over {
		return p.first && p.covers(asked) && p.causes.Add(err)
	}
	first := !all.latest.covers(asked)
	if first {
		all.latest = new(outage)
	}
	*p = part{all.latest, first}
	return first && p.causes.Add(err)
}

// answered reports whether an answer ends an outage.
func (all *outages) answered(p *part) (ends bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if o := all.latest; o != nil && o.answered.IsZero() {
		o.answered = time.Now()
	}
	if p.outage != nil {
		ends, p.over = !p.over, true
	}
	*p = part{}
	return ends
}
