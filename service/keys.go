package service

import (
	"maps"
	"slices"
	"sync"

	"github.com/virga/virga/internal/props"
	"github.com/virga/virga/internal/springkeys"
)

// ClaimKeys says that the program itself acts on these keys. Any other key
// under Spring Cloud's or virga's prefixes that the kit does not read is
// reported in the log.
func (s *Service) ClaimKeys(keys ...string) {
	s.claimed.mu.Lock()
	defer s.claimed.mu.Unlock()
	if s.claimed.keys == nil {
		s.claimed.keys = map[string]bool{}
	}
	for _, key := range keys {
		s.claimed.keys[key] = true
	}
}

type claims struct {
	mu   sync.Mutex
	keys map[string]bool
}

func (c *claims) all() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.keys))
}

// reportKeys logs the keys that have no effect, now and as they change.
func (s *Service) reportKeys() {
	s.OnClose(s.config.OnChange(func(keys []string) {
		changed := map[string]bool{}
		for _, key := range keys {
			changed[props.Canonical(key)] = true
		}
		s.reportIdleKeys(changed)
	}))
	s.reportIdleKeys(nil)
}

// reportIdleKeys covers the changed keys, or at start, when that is nil, all.
func (s *Service) reportIdleKeys(changed map[string]bool) {
	r := springkeys.NewReader(s.config.Snapshot())
	s.readFixed(r)
	for _, key := range r.Keys() {
		if changed[props.Canonical(key)] {
			s.log.Warn("this key takes effect at the next start", "key", key)
		}
	}
	s.readLive(r)
	r.Accept(s.claimed.all()...)
	for _, p := range r.Unread() {
		if changed == nil || changed[props.Canonical(p.Key)] {
			s.log.Warn("virga does not act on this key", "key", p.Key, "origin", p.Origin())
		}
	}
}
