package gateway

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/net/http/httpguts"
)

const (
	defaultCacheBytes = 64 << 20
	// maxCachedBody bounds what one request holds in memory on its way to the cache.
	maxCachedBody = 4 << 20
	// entryOverhead is what an entry takes beyond its headers and body.
	entryOverhead = 512
)

// A cachePolicy is a route's LocalResponseCache filter. It caches what the backend
// sent, so the route's other filters run for every request.
type cachePolicy struct {
	*responseCache
	ttl time.Duration
	// refresh lets a request with no-cache replace an entry.
	refresh bool
}

func localResponseCache(a *arguments) RouteFilter {
	p := &cachePolicy{
		ttl:     a.duration(0, "timeToLive", 5*time.Minute),
		refresh: a.choice(named, "noCacheStrategy", "SKIP_UPDATE_CACHE_ENTRY UPDATE_CACHE_ENTRY") == "UPDATE_CACHE_ENTRY",
	}
	size := a.size(1, "size", defaultCacheBytes)
	if len(a.args.find(1, "size")) > 0 {
		p.responseCache = newResponseCache(size)
	} else {
		p.responseCache = a.config.sharedCache(size)
	}
	if !a.overridden() {
		a.route.cache = p
	}
	return RouteFilter{}
}

// sharedCache returns the cache of the routes that give no size of their own.
func (c *config) sharedCache(size int64) *responseCache {
	c.cache.CompareAndSwap(nil, newResponseCache(size))
	return c.cache.Load()
}

type cacheKey [sha256.Size]byte

// A cacheEntry is a response. If that varies by request headers, the entry under
// the request's plain key has only their names. It is immutable once it is stored.
type cacheEntry struct {
	vary    []string
	status  int
	header  http.Header
	body    []byte
	expires time.Time
	size    int64
}

// A responseCache drops the entries that were used least recently when it is full.
type responseCache struct {
	limit int64

	mu      sync.Mutex
	size    int64
	entries *simplelru.LRU[cacheKey, *cacheEntry]
}

func newResponseCache(limit int64) *responseCache {
	c := &responseCache{limit: limit}
	c.entries, _ = simplelru.NewLRU(math.MaxInt32, func(_ cacheKey, e *cacheEntry) { c.size -= e.size }) // fails only for a size below one
	return c
}

func (c *responseCache) get(key cacheKey) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	if ok && !time.Now().Before(e.expires) {
		c.entries.Remove(key)
		return nil
	}
	return e
}

func (c *responseCache) put(key cacheKey, e *cacheEntry) {
	e.size = entryOverhead + int64(cap(e.body))
	for name, values := range e.header {
		e.size += int64(len(name) + len(strings.Join(values, "")))
	}
	if e.size > c.limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, e)
	for c.size += e.size; c.size > c.limit; {
		c.entries.RemoveOldest()
	}
}

func hasDirective(h http.Header, directives ...string) bool {
	return slices.ContainsFunc(directives, func(d string) bool { return httpguts.HeaderValuesContainsToken(h["Cache-Control"], d) })
}

func isCacheable(x *Exchange) bool {
	r := x.Request
	return r.Method == http.MethodGet && r.ContentLength == 0 && r.Header["Range"] == nil && r.Header["Upgrade"] == nil &&
		!hasDirective(r.Header, "private", "no-store")
}

func mayStore(resp *http.Response) bool {
	return (resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusMovedPermanently) &&
		!hasDirective(resp.Header, "private", "no-store") && resp.Header["Set-Cookie"] == nil && len(resp.Trailer) == 0 &&
		!httpguts.HeaderValuesContainsToken(resp.Header["Vary"], "*") && !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
}

// keyOf covers the URL and credentials, both as they came and as they are forwarded,
// and the headers in vary.
func keyOf(x *Exchange, vary []string) (key cacheKey) {
	in, out, h := x.Request, x.Outbound, sha256.New()
	fmt.Fprintf(h, "%q%q%q%q%q%q%q%t", x.route.name, in.Host, rawPath(in.URL), x.mapping.path, out.URL.RawQuery, userKey(x), vary, in.TLS != nil)
	for _, name := range append([]string{"Authorization", "Cookie"}, vary...) {
		fmt.Fprintf(h, "%q%q", in.Header[name], out.Header[name])
	}
	h.Sum(key[:0])
	return key
}

// serve sets Response from the cache, or else from the backend.
func (p *cachePolicy) serve(g *Gateway, x *Exchange) error {
	key, fresh := keyOf(x, nil), hasDirective(x.Request.Header, "no-cache")
	e := p.get(key)
	if e != nil && e.vary != nil {
		e = p.get(keyOf(x, e.vary))
	}
	if e != nil && !fresh {
		x.Response = &http.Response{StatusCode: e.status, Header: e.header.Clone(), Body: io.NopCloser(bytes.NewReader(e.body)), ContentLength: int64(len(e.body))}
		x.answered = x
		setMaxAge(x.Response.Header, time.Until(e.expires))
		return nil
	}
	if err := g.forward(x); err != nil || x.answered != x || !mayStore(x.Response) || fresh && !p.refresh {
		return err
	}

	resp := x.Response
	e = &cacheEntry{status: resp.StatusCode, header: resp.Header.Clone(), expires: time.Now().Add(p.ttl)}
	x.caching = &cachingBody{ReadCloser: resp.Body, length: resp.ContentLength, cache: p.responseCache, key: key, entry: e}
	resp.Body = x.caching
	setMaxAge(resp.Header, p.ttl)
	return nil
}

// setMaxAge tells the client how long the response will stay as it is.
func setMaxAge(h http.Header, left time.Duration) {
	var kept []string
	for directive := range strings.SplitSeq(strings.Join(h["Cache-Control"], ","), ",") {
		directive = strings.TrimSpace(directive)
		if name, _, _ := strings.Cut(directive, "="); name != "" && !isOneOf(name, "max-age no-cache must-revalidate") {
			kept = append(kept, directive)
		}
	}
	h.Set("Cache-Control", strings.Join(append(kept, "max-age="+strconv.Itoa(int(left/time.Second))), ","))
	delete(h, "Pragma")
	delete(h, "Expires")
}

// A cachingBody stores a response once all of it has passed, and the filters have left it
// cacheable. Either may come first, since a filter may read the body.
type cachingBody struct {
	io.ReadCloser
	length int64
	cache  *responseCache

	mu    sync.Mutex // a filter may read on another goroutine
	key   cacheKey
	entry *cacheEntry // nil once it is stored, or too large

	whole, approved bool
}

// approve is called with the response as the filters have left it. They may have made it
// private, or added to its Vary.
func (b *cachingBody) approve(x *Exchange, sent http.Response) {
	sent.Header = maps.Clone(sent.Header)
	addHeaders(sent.Header, x.Header())
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entry == nil || !mayStore(&sent) {
		return
	}
	var vary []string
	for name := range strings.SplitSeq(strings.Join(slices.Concat(b.entry.header["Vary"], sent.Header["Vary"]), ","), ",") {
		if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); name != "" && !slices.Contains(vary, name) {
			vary = append(vary, name)
		}
	}
	if b.entry.header["Content-Encoding"] != nil {
		vary = append(vary, "Accept-Encoding")
	}
	if vary != nil {
		b.cache.put(b.key, &cacheEntry{vary: vary, expires: b.entry.expires})
		b.key = keyOf(x, vary)
	}
	b.approved = true
	b.store()
}

func (b *cachingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entry == nil {
		return n, err
	}
	b.entry.body = append(b.entry.body, p[:n]...)
	switch size := int64(len(b.entry.body)); {
	case size > min(maxCachedBody, b.cache.limit):
		b.entry = nil
	case err == io.EOF || size == b.length:
		b.whole = true
		b.store()
	}
	return n, err
}

func (b *cachingBody) store() {
	if b.whole && b.approved {
		b.cache.put(b.key, b.entry)
		b.entry = nil
	}
}
