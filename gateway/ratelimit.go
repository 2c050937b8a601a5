package gateway

import (
	"cmp"
	"errors"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxBuckets bounds the limiter's memory to about 13 MB. Past it, the client
// that has been idle for longest is forgotten, and starts with a full allowance.
const maxBuckets = 100_000

func (l RateLimit) validate() error {
	if l.PerClient < 0 || l.Total < 0 || l.Period < 0 {
		return errors.New("a limit or period must not be negative")
	}
	if l.Period > 366*24*time.Hour {
		return errors.New("the period must be at most a year")
	}
	return nil
}

// A limiter holds the token buckets of all routes, so that they outlive a change of
// settings. Each is stored as the time at which it will be full again.
type limiter struct {
	seed  maphash.Seed
	start time.Time

	mu      sync.Mutex
	buckets *simplelru.LRU[uint64, time.Duration]
}

// A bucket identifies one token bucket. Only its hash is kept, so that a long subject
// takes no more room than a short one.
type bucket struct {
	route   string
	amount  int
	period  time.Duration
	subject string
	network netip.Prefix
	kind    uint8
}

const (
	totalBucket = iota
	clientBucket
	failureBucket // counts wrong credentials
)

func newLimiter() *limiter {
	buckets, _ := simplelru.NewLRU[uint64, time.Duration](maxBuckets, nil) // fails only for a size below one
	return &limiter{seed: maphash.MakeSeed(), start: time.Now(), buckets: buckets}
}

// take spends one request from each of up to two buckets, or from none if any
// is empty, and in that case returns how long the client must wait.
func (l *limiter) take(buckets ...bucket) (wait time.Duration) {
	var keys [2]uint64
	var fullAt [2]time.Duration
	for i, b := range buckets {
		keys[i] = maphash.Comparable(l.seed, b)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Since(l.start)
	for i, b := range buckets {
		if b.amount > 0 {
			was, _ := l.buckets.Get(keys[i])
			fullAt[i] = max(was, now) + b.cost()
			wait = max(wait, fullAt[i]-now-b.period)
		}
	}
	for i, b := range buckets {
		if wait == 0 && b.amount > 0 {
			l.buckets.Add(keys[i], fullAt[i])
		}
	}
	return wait
}

// peek returns what take would, and spends nothing.
func (l *limiter) peek(b bucket) (wait time.Duration) {
	if b.amount == 0 {
		return 0
	}
	key := maphash.Comparable(l.seed, b)
	l.mu.Lock()
	defer l.mu.Unlock()
	was, _ := l.buckets.Get(key)
	return max(0, was+b.cost()-time.Since(l.start)-b.period)
}

func (b bucket) cost() time.Duration { return b.period / time.Duration(b.amount) }

func (x *Exchange) bucket(kind uint8) bucket {
	limit := x.route.limit
	b := bucket{route: x.route.name, kind: kind, amount: limit.PerClient, period: cmp.Or(limit.Period, time.Second)}
	switch {
	case kind == totalBucket:
		b.amount = limit.Total
	case kind == clientBucket && x.Identity != nil && x.Identity.Subject != "":
		b.subject = x.Identity.Subject
	default:
		// One IPv6 customer has at least a /64 to choose addresses from.
		b.network, _ = x.Client.Prefix(min(64, x.Client.BitLen()))
	}
	return b
}
