package auth

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"

	"github.com/virga/virga/auth/internal/issuer"
)

const (
	// keysTTL is how long a key that the issuer has withdrawn is still used.
	keysTTL = 5 * time.Minute
	// minFetchInterval keeps tokens with invented key ids from flooding the issuer.
	minFetchInterval = time.Second
)

// A keySet holds an issuer's published keys. They are fetched by the request
// that needs them, so that neither starting nor changing settings waits on the
// issuer, and the last good set is used for as long as the issuer is down.
type keySet struct {
	url, issuer string
	current     atomic.Pointer[fetchedKeys]
	fetching    sync.Mutex
}

type fetchedKeys struct {
	keys         keyfunc.Keyfunc // nil until a fetch succeeds
	tried, stale time.Time
	err          error
}

func newKeySet(url, issuer string) *keySet {
	s := &keySet{url: url, issuer: issuer}
	s.current.Store(new(fetchedKeys))
	return s
}

func (s *keySet) keyFor(ctx context.Context, t *jwt.Token) (any, error) {
	f := s.current.Load()
	if f.keys != nil && time.Now().After(f.stale) && s.fetching.TryLock() {
		f = s.refresh(ctx)
		s.fetching.Unlock()
	}
	if f.keys != nil {
		if key, err := f.keys.Keyfunc(t); !errors.Is(err, jwkset.ErrKeyNotFound) {
			return key, err
		}
	}
	s.fetching.Lock()
	f = s.refresh(ctx)
	s.fetching.Unlock()
	if f.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, f.err)
	}
	return f.keys.Keyfunc(t)
}

// refresh fetches the keys unless that was just tried. The caller holds fetching.
func (s *keySet) refresh(ctx context.Context) *fetchedKeys {
	old := s.current.Load()
	if time.Since(old.tried) < minFetchInterval {
		return old
	}
	// Other requests wait for this fetch, so one client's disconnect must not cancel it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), issuer.Timeout)
	defer cancel()
	keys, err := s.fetch(ctx)
	now := time.Now()
	f := &fetchedKeys{keys: keys, tried: now, stale: now.Add(keysTTL), err: err}
	if err != nil {
		f.keys, f.stale = old.keys, now.Add(keysTTL/10)
	}
	s.current.Store(f)
	return f
}

func (s *keySet) fetch(ctx context.Context) (keyfunc.Keyfunc, error) {
	url := s.url
	if url == "" {
		metadata, err := issuer.Discover(ctx, s.issuer)
		if err != nil {
			return nil, err
		}
		url = metadata.KeysURL
	}
	var set jwkset.JWKSMarshal
	if err := issuer.Get(ctx, url, &set); err != nil {
		return nil, err
	}
	store, usable := jwkset.NewMemoryStorage(), false
	for _, published := range set.Keys {
		// A set may also hold keys for encryption, or of unknown kinds.
		key, err := jwkset.NewJWKFromMarshal(published, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && published.USE != jwkset.UseEnc && store.KeyWrite(ctx, key) == nil {
			usable = true
		}
	}
	if !usable {
		return nil, errors.New("the key set has no public key for signatures")
	}
	return keyfunc.New(keyfunc.Options{Storage: store})
}
