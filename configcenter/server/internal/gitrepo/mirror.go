package gitrepo

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/virga/virga/internal/timing"
)

const (
	checkPause   = 100 * time.Millisecond // between contacts with one remote
	trustAfter   = 2 * time.Second        // how long the fetch for a push answers requests
	shortTimeout = 250 * time.Millisecond // the wait for a remote that is failing or slow
	refreshLasts = time.Minute            // how long requests are attributed to a refresh event
	longestRetry = 15 * time.Second
)

// references maps HEAD and the full names of branches and tags to hashes. It is
// replaced, never changed.
type references map[plumbing.ReferenceName]plumbing.Hash

// A mirror decides when its clone is brought up to date. One goroutine makes
// all contact with the remote, and the requests that arrive during one check
// share the next.
type mirror struct {
	clone    *clone
	settings Settings
	hooks    Hooks

	wake   chan struct{}
	cancel context.CancelFunc
	done   chan struct{}

	mu           sync.Mutex
	refs         references // nil before the first fetch
	generation   int        // counts changes of refs
	next         *check     // asked for, and not yet started
	failure      error
	slow         bool // a request has given up waiting for the running check
	expiredAt    time.Time
	checkedAt    time.Time // when the latest good check started
	trustedUntil time.Time // by a push
	recheck      *recheck
}

type check struct {
	done chan struct{}
	err  error
}

// A recheck records that instances were told to refresh, and were then answered
// without asking the remote. They will not ask again by themselves, so a later
// check must find out whether they missed something.
type recheck struct {
	generation int
	// required means that the next push cannot be assumed to explain a change.
	required bool
}

func newMirror(r remote, s Settings, hooks Hooks) *mirror {
	ctx, cancel := context.WithCancel(context.Background())
	m := &mirror{
		clone: newClone(r, s), settings: s, hooks: hooks,
		wake: make(chan struct{}, 1), cancel: cancel, done: make(chan struct{}),
	}
	m.refs = m.clone.restore()
	go m.run(ctx)
	return m
}

func (m *mirror) close() {
	m.cancel()
	<-m.done
	m.clone.close()
}

func (m *mirror) read(use func(*filesystem.Storage) error) error { return m.clone.read(use) }

func (m *mirror) err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

func (m *mirror) references(ctx context.Context) (func(plumbing.ReferenceName) (plumbing.Hash, error), error) {
	var err error
	if c, timeout := m.plan(); c != nil {
		err = m.await(ctx, c, timeout)
	}
	m.mu.Lock()
	refs := m.refs
	if err != nil && refs != nil && ctx.Err() == nil && time.Since(m.expiredAt) < refreshLasts {
		m.requireRecheck(m.generation)
	}
	m.mu.Unlock()
	if refs == nil || ctx.Err() != nil && err != nil {
		return nil, err
	}
	return func(name plumbing.ReferenceName) (plumbing.Hash, error) { return refs[name], nil }, nil
}

// plan returns the check that a request must wait for, if any, and how long.
func (m *mirror) plan() (*check, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch now := time.Now(); {
	case m.refs == nil:
		return m.ask(), fetchTimeout
	case now.Before(m.trustedUntil):
		if m.recheck == nil {
			m.recheck = &recheck{generation: m.generation}
			m.wakeUp()
		}
		return nil, 0
	case m.checkedAt.After(m.expiredAt) && (m.settings.RefreshRate < 0 || now.Sub(m.checkedAt) < m.settings.RefreshRate):
		return nil, 0
	case m.failure != nil || m.slow:
		return m.ask(), min(shortTimeout, m.settings.Timeout)
	}
	return m.ask(), m.settings.Timeout + checkPause
}

// ask returns a check that starts after this call. The caller holds mu.
func (m *mirror) ask() *check {
	if m.next == nil {
		m.next = &check{done: make(chan struct{})}
		m.wakeUp()
	}
	return m.next
}

func (m *mirror) wakeUp() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mirror) await(ctx context.Context, c *check, timeout time.Duration) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	case <-m.done:
		return fmt.Errorf("%w: closed", ErrUnavailable)
	case <-time.After(timeout):
		m.mu.Lock()
		defer m.mu.Unlock()
		m.slow = true
		return fmt.Errorf("%w: still fetching after %s", ErrUnavailable, timeout.Round(time.Second))
	}
}

func (m *mirror) pushed(ctx context.Context) error {
	m.mu.Lock()
	m.trustedUntil, m.expiredAt = time.Time{}, time.Now()
	before := m.generation
	if m.recheck != nil && !m.recheck.required {
		m.recheck = nil
	}
	c := m.ask()
	m.mu.Unlock()

	err := m.await(ctx, c, m.settings.Timeout+checkPause)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		m.trustedUntil = time.Now().Add(trustAfter)
		return nil
	}
	m.requireRecheck(before)
	return err
}

// requireRecheck schedules a recheck that the next push cannot cancel. It keeps
// the generation of an older recheck. The caller holds mu.
func (m *mirror) requireRecheck(generation int) {
	if m.recheck == nil {
		m.recheck = &recheck{generation: generation}
	}
	m.recheck.required = true
	m.wakeUp()
}

func (m *mirror) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trustedUntil, m.expiredAt = time.Time{}, time.Now()
	if m.recheck != nil {
		m.requireRecheck(m.generation)
	}
}

func (m *mirror) run(ctx context.Context) {
	defer close(m.done)
	var (
		retryAt  time.Time
		failures int
	)
	for ctx.Err() == nil {
		c, later := m.due(retryAt)
		if c == nil {
			select {
			case <-ctx.Done():
			case <-m.wake:
			case <-later:
			}
			continue
		}
		pause := time.After(checkPause)
		m.perform(ctx, c)
		if c.err == nil {
			failures = 0
		} else {
			failures++
		}
		retryAt = time.Now().Add(timing.Backoff{First: time.Second, Max: longestRetry}.Delay(failures))
		select {
		case <-ctx.Done():
		case <-pause:
		}
	}
}

// due returns the check to make now, or else when a recheck will call for one.
func (m *mirror) due(retryAt time.Time) (*check, <-chan time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.next == nil && m.recheck != nil {
		if wait := max(time.Until(m.trustedUntil), time.Until(retryAt)); wait > 0 {
			return nil, time.After(wait)
		}
		m.ask()
	}
	c := m.next
	m.next = nil
	return c, nil
}

func (m *mirror) perform(ctx context.Context, c *check) {
	start := time.Now()
	m.mu.Lock()
	old, settling := m.refs, m.recheck
	if start.Before(m.trustedUntil) {
		settling = nil // more requests may still rely on the push
	}
	m.mu.Unlock()

	refs, fetched, err := m.clone.update(ctx, old)

	m.mu.Lock()
	c.err, m.failure, m.slow = err, err, false
	overtaken := false
	if err == nil {
		m.checkedAt = start
		if !maps.Equal(refs, old) {
			m.refs = refs
			m.generation++
		}
		if settling != nil && settling == m.recheck {
			overtaken, m.recheck = m.recheck.generation != m.generation, nil
		}
	}
	m.mu.Unlock()
	if ctx.Err() == nil {
		m.hooks.Checked(fetched, time.Since(start), err)
	}
	close(c.done)
	if overtaken {
		m.hooks.Overtaken()
	}
}
