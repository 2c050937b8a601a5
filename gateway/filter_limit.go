package gateway

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/httpapi"
)

// A Bucket is the token bucket of one key on one route. It starts full.
type Bucket struct {
	Route, Key string
	// Rate is how many tokens come back each second, Capacity how many the bucket
	// holds, and Cost how many a request takes.
	Rate, Capacity, Cost int
}

// A BucketStore holds token buckets for several gateways. Package redislimit has one.
type BucketStore interface {
	// Take takes Cost tokens if the bucket has them, and returns how many are left.
	// It is called concurrently, and should fail quickly while the store is down.
	Take(ctx context.Context, b Bucket) (allowed bool, left int, err error)
}

func requestRateLimiter(a *arguments) RouteFilter {
	a.required(named, "redis-rate-limiter.replenishRate")
	bucket := Bucket{
		Rate:     a.number(named, "redis-rate-limiter.replenishRate", 1, 1),
		Capacity: a.number(named, "redis-rate-limiter.burstCapacity", 1, 0),
		Cost:     a.number(named, "redis-rate-limiter.requestedTokens", 1, 1),
	}
	if name := beanName(a.raw(named, "rateLimiter")); name != "" && name != "redisRateLimiter" {
		a.failf("the rate limiter %s is written in Java; remove the argument, and give the rates under redis-rate-limiter", name)
	}
	denyEmpty := a.flag(named, "denyEmptyKey", true)
	resolver := beanName(a.raw(named, "keyResolver"))
	keyOf := a.keyResolver(resolver, denyEmpty)
	noKey := httpapi.NewError(a.status(named, "emptyKeyStatus", http.StatusForbidden), "no_key", "the request has nothing to limit its rate by")
	limited := httpapi.NewError(a.status(named, "statusCode", errRateLimited.Status), errRateLimited.Code, errRateLimited.Message)

	remaining, fixed := a.header(named, "remainingHeader", "X-RateLimit-Remaining"), http.Header{
		a.header(named, "replenishRateHeader", "X-RateLimit-Replenish-Rate"):     {strconv.Itoa(bucket.Rate)},
		a.header(named, "burstCapacityHeader", "X-RateLimit-Burst-Capacity"):     {strconv.Itoa(bucket.Capacity)},
		a.header(named, "requestedTokensHeader", "X-RateLimit-Requested-Tokens"): {strconv.Itoa(bucket.Cost)},
	}
	includeHeaders, g := a.flag(named, "includeHeaders", true), a.config.gateway
	// As in Spring, the route's rates replace the default ones. But a limit on another key stays.
	if a.inherited && slices.ContainsFunc(a.source.Filters, func(own Definition) bool {
		return isOneOf(own.Name, a.name) && beanName([]string{own.Args.Get("keyResolver", named)}) == resolver
	}) {
		return RouteFilter{}
	}
	bucket.Route = a.nameBuckets()
	return RouteFilter{Request: func(x *Exchange) error {
		b := bucket
		b.Key = keyOf(x)
		switch {
		case b.Key == "" && denyEmpty:
			return noKey
		case b.Key == "":
			return nil
		}
		allowed, left := g.takeTokens(x.Request.Context(), b)
		if includeHeaders {
			addHeaders(x.Header(), fixed)
			x.Header().Add(remaining, strconv.Itoa(left))
		}
		if !allowed {
			x.Header().Set("Retry-After", strconv.Itoa(max(1, (b.Cost-left+b.Rate-1)/b.Rate)))
			return limited
		}
		return nil
	}}
}

// nameBuckets keeps apart the buckets of a route's limiters. The one whose rates Spring would
// use gets Spring's name, so that both gateways share its buckets.
func (a *arguments) nameBuckets() string {
	if !a.hasLimiter && !a.overridden() {
		a.hasLimiter = true
		return a.route.ID
	}
	a.furtherLimiters++
	return a.route.ID + "#" + strconv.Itoa(a.furtherLimiters)
}

// beanName returns the name in #{@name}, or the value itself if it has another form.
func beanName(values []string) string {
	name := strings.TrimSpace(strings.Join(values, ","))
	if inner, ok := strings.CutPrefix(name, "#{"); ok {
		name = strings.TrimSpace(strings.TrimSuffix(inner, "}"))
	}
	return strings.TrimPrefix(name, "@")
}

func (a *arguments) keyResolver(name string, required bool) func(*Exchange) string {
	g := a.config.gateway
	if g != nil {
		if resolve, ok := lookup(g.extensions.Keys, cmp.Or(name, "default")); ok {
			return resolve
		}
	}
	kind, ok := lookup(a.config.KeyResolvers, cmp.Or(name, "default"))
	if !ok {
		kind = name
	}
	switch header, isHeader := strings.CutPrefix(kind, "header:"); {
	case isHeader:
		header = a.headerName(strings.TrimSpace(header))
		return func(x *Exchange) string {
			if header == "Host" {
				return strings.ToLower(x.Request.Host)
			}
			return x.Outbound.Header.Get(header)
		}
	case kind == "address":
		return addressKey
	case kind == "path":
		return func(x *Exchange) string {
			path, _ := read(rawPath(x.Request.URL), cutRawParams)
			return path
		}
	case kind == "user" || kind == "" || kind == "principalNameKeyResolver":
		if kind == "" && required && g != nil && a.config.auth == nil {
			a.failf("its key is the user, but the gateway authenticates nobody and would refuse every request; %s", keyAdvice("default"))
		}
		return userKey
	case g != nil:
		a.failf("the key resolver %s is not known; %s", kind, keyAdvice(cmp.Or(name, "default")))
	}
	return nil
}

func keyAdvice(name string) string {
	return fmt.Sprintf("set virga.gateway.key-resolvers.%s to user, address, path or header:NAME, or add it to gateway.Options.Extensions", name)
}

func userKey(x *Exchange) string {
	if x.Identity == nil {
		return ""
	}
	return x.Identity.Subject
}

func addressKey(x *Exchange) string {
	if x.Client.Is6() {
		network, _ := x.Client.Prefix(64) // one customer has at least that many addresses
		return network.String()
	}
	return x.Client.String()
}

// takeTokens uses the gateway's own buckets if there is no store, or it fails.
func (g *Gateway) takeTokens(ctx context.Context, b Bucket) (allowed bool, left int) {
	if g.buckets != nil {
		if allowed, left, err := g.buckets.Take(ctx, b); err == nil {
			return allowed, left
		}
	}
	return g.limiter.takeTokens(b)
}

func (l *limiter) takeTokens(b Bucket) (allowed bool, left int) {
	key, token := maphash.Comparable(l.seed, b), max(time.Second/time.Duration(b.Rate), 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Since(l.start)
	fullAt, _ := l.buckets.Get(key)
	fullAt = max(fullAt, now)
	left = b.Capacity - int((fullAt-now+token-1)/token)
	if left < b.Cost {
		return false, left
	}
	l.buckets.Add(key, fullAt+time.Duration(b.Cost)*token)
	return true, left - b.Cost
}
