package auth

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxCachedTokens = 1 << 16
	// maxCachedBytes bounds the text of the tokens and their claims.
	maxCachedBytes = 32 << 20
)

// A tokenCache remembers valid tokens for a short time, because checking one
// costs more than serving a request. It drops the oldest first.
type tokenCache struct {
	mu      sync.RWMutex
	entries *simplelru.LRU[tokenDigest, cachedToken]
	bytes   int
}

// A tokenDigest is the cache's key, so that the time of a look-up reveals no token.
type tokenDigest = [sha256.Size]byte

type cachedToken struct {
	identity *Identity
	until    time.Time
	bytes    int
}

func newTokenCache() *tokenCache {
	c := new(tokenCache)
	// It fails only for a size below one.
	c.entries, _ = simplelru.NewLRU(maxCachedTokens, func(_ tokenDigest, e cachedToken) { c.bytes -= e.bytes })
	return c
}

// get returns nil if the token must be checked.
func (c *tokenCache) get(key tokenDigest) *Identity {
	c.mu.RLock()
	e, ok := c.entries.Peek(key)
	c.mu.RUnlock()
	if !ok || !time.Now().Before(e.until) {
		return nil
	}
	return e.identity
}

func (c *tokenCache) add(key tokenDigest, e cachedToken) {
	now := time.Now()
	if !now.Before(e.until) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, e)
	c.bytes += e.bytes
	for {
		_, oldest, ok := c.entries.GetOldest()
		if !ok || c.bytes <= maxCachedBytes && now.Before(oldest.until) {
			return
		}
		c.entries.RemoveOldest()
	}
}
