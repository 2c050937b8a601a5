// Package redislimit keeps the buckets of RequestRateLimiter filters in Redis, so
// that several gateways share them. The buckets have Spring Cloud Gateway's keys
// and arithmetic, so Java gateways share them too.
//
// While Redis is down or slow, each gateway limits by buckets of its own.
package redislimit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/virga/virga/gateway"
)

const (
	// retryInterval is the time between attempts while Redis is down.
	retryInterval = time.Second
	// maxKeyBytes is the length above which a key, which a client may choose, is hashed.
	maxKeyBytes = 256
)

// take counts in whole seconds of the server's clock, as Spring's script does.
var take = redis.NewScript(`
local rate, capacity, cost = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local now = tonumber(redis.call('TIME')[1])
local stored = redis.call('MGET', KEYS[1], KEYS[2])
local tokens = capacity
if stored[1] and stored[2] then
  tokens = math.min(capacity, tonumber(stored[1]) + math.max(0, now - tonumber(stored[2])) * rate)
end
if tokens < cost then
  return {0, tokens}
end
local seconds = 2 * math.ceil(capacity / rate)
redis.call('SET', KEYS[1], tokens - cost, 'EX', seconds)
redis.call('SET', KEYS[2], now, 'EX', seconds)
return {1, tokens - cost}
`)

// A Store is a [gateway.BucketStore] in Redis 5 or later. It is safe for concurrent use.
type Store struct {
	client redis.Scripter
	logger *slog.Logger
	outage atomic.Pointer[outage] // nil while Redis answers
}

type outage struct {
	err   error
	retry time.Time
}

// New returns a store that uses client, which the caller still owns. The client's
// timeouts bound how long a request waits. A nil logger is silent.
func New(client redis.Scripter, logger *slog.Logger) *Store {
	return &Store{client: client, logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}
}

// Take implements [gateway.BucketStore]. After a failure it fails at once, except
// that one call each second tries Redis again.
func (s *Store) Take(ctx context.Context, b gateway.Bucket) (allowed bool, left int, err error) {
	if o := s.outage.Load(); o != nil {
		if now := time.Now(); now.Before(o.retry) || !s.outage.CompareAndSwap(o, &outage{o.err, now.Add(retryInterval)}) {
			return false, 0, o.err
		}
	}
	if len(b.Key) > maxKeyBytes {
		b.Key = fmt.Sprintf("%x", sha256.Sum256([]byte(b.Key)))
	}
	prefix := "request_rate_limiter.{" + b.Route + "." + b.Key + "}."
	// A client that leaves, or sends a short deadline, must not make Redis seem down.
	result, err := take.Run(context.WithoutCancel(ctx), s.client, []string{prefix + "tokens", prefix + "timestamp"}, b.Rate, b.Capacity, b.Cost).Int64Slice()
	if err == nil && len(result) != 2 {
		err = errors.New("the script gave an unexpected result")
	}
	if err != nil {
		err = fmt.Errorf("redislimit: %w", err)
		if s.outage.Swap(&outage{err, time.Now().Add(retryInterval)}) == nil {
			s.logger.WarnContext(ctx, "cannot use Redis; this gateway limits rates by itself until it can", "error", err)
		}
		return false, 0, err
	}
	if s.outage.Load() != nil && s.outage.Swap(nil) != nil {
		s.logger.InfoContext(ctx, "rate limits are shared through Redis again")
	}
	return result[0] == 1, int(result[1]), nil
}

// Err returns why the latest attempt to use Redis failed, or nil if it did not.
func (s *Store) Err() error {
	if o := s.outage.Load(); o != nil {
		return o.err
	}
	return nil
}
