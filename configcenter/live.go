package configcenter

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"
)

// A Live is a value that follows the configuration. It lasts as long as its
// Config, so make it once, not for each request.
type Live[T any] struct {
	config *Config
	index  int
}

// Bind returns the properties under prefix as a live T, decoded over defaults
// as by [Snapshot.Decode] and checked as by [Derive].
func Bind[T any](c *Config, prefix string, defaults T) (*Live[T], error) {
	return derive(c, func(s *Snapshot) (*T, error) {
		v := defaults
		if err := s.Decode(prefix, &v); err != nil {
			return nil, err
		}
		if err := validate(&v); err != nil {
			return nil, fmt.Errorf("%s: %w", cmp.Or(prefix, "configuration"), err)
		}
		return &v, nil
	})
}

// Derive returns the result of compute as a live value. If T has a method
// Validate() error, that is called too. An error from either fails Derive now,
// and later refuses the whole new configuration.
//
// compute runs for every candidate configuration, including those that
// something else then refuses, so it must have no effects: put those in
// [Live.OnChange].
func Derive[T any](c *Config, compute func(*Snapshot) (T, error)) (*Live[T], error) {
	return derive(c, func(s *Snapshot) (*T, error) {
		v, err := compute(s)
		if err != nil {
			return nil, err
		}
		return &v, validate(&v)
	})
}

func validate[T any](v *T) error {
	type validator interface{ Validate() error }
	if check, ok := any(v).(validator); ok {
		return check.Validate()
	}
	value := reflect.ValueOf(*v)
	if check, ok := any(*v).(validator); ok && (value.Kind() != reflect.Pointer || !value.IsNil()) {
		return check.Validate()
	}
	return nil
}

// A derivation computes one live value, as a *T.
type derivation func(*Snapshot) (any, error)

// run turns a panic into a refusal, since a commit can trigger one in a whole
// fleet at once.
func (d derivation) run(s *Snapshot) (v any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic while reading the configuration: %v", cause)
		}
		if err != nil {
			err = s.redact(err)
		}
	}()
	return d(s)
}

func derive[T any](c *Config, compute func(*Snapshot) (*T, error)) (*Live[T], error) {
	d := derivation(func(s *Snapshot) (any, error) { return compute(s) })
	for {
		s := c.Snapshot()
		v, err := d.run(s)
		if err != nil {
			c.lastGood.retract()
			return nil, err
		}
		if index, ok := c.attach(d, s, v); ok {
			return &Live[T]{c, index}, nil
		}
	}
}

// attach adds a derivation and its value, unless s has been replaced meanwhile.
func (c *Config) attach(d derivation, s *Snapshot, v any) (index int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.state.Load()
	if now.snapshot != s {
		return 0, false
	}
	c.derivations = append(c.derivations, d)
	c.state.Store(&state{s, append(now.values, v)})
	return len(now.values), true
}

// Get returns the current value, by one atomic load. Its maps, slices and
// pointers are shared, and must not be modified.
func (l *Live[T]) Get() T { return l.in(l.config.state.Load()) }

func (l *Live[T]) in(s *state) T { return *s.values[l.index].(*T) }

// OnChange calls fn after each change that leaves the value different, as
// compared by [reflect.DeepEqual]. The rules of [Config.OnChange] apply.
func (l *Live[T]) OnChange(fn func(before, after T)) (stop func()) {
	return l.config.listen(func(before, after *state, _ []string) {
		if l.index < len(before.values) && !reflect.DeepEqual(l.in(before), l.in(after)) {
			fn(l.in(before), l.in(after))
		}
	})
}

// Follow calls apply with the value now, and again after each change, until
// stop is called. Calls never overlap, and none has an older value than the one
// before, which Get followed by OnChange cannot promise.
func (l *Live[T]) Follow(apply func(T)) (stop func()) {
	var applying sync.Mutex
	newest := func(_, _ T) {
		applying.Lock()
		defer applying.Unlock()
		apply(l.Get())
	}
	stop = l.OnChange(newest)
	newest(l.Get(), l.Get())
	return stop
}

// OnChange calls fn with the changed keys after each change, until stop is
// called; there are none if keys were only reordered. Listeners run one at a
// time, in the order added, once every live value has changed. The next change
// waits for them, so they must not call Refresh, Override or Close. A panic in
// one is logged.
func (c *Config) OnChange(fn func(changed []string)) (stop func()) {
	return c.listen(func(_, _ *state, changed []string) { fn(slices.Clone(changed)) })
}

type listener func(before, after *state, changed []string)

func (c *Config) listen(fn listener) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, &fn)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.listeners = slices.DeleteFunc(c.listeners, func(l *listener) bool { return l == &fn })
	}
}

func (c *Config) notify(before *state, changed []string) {
	after := c.state.Load()
	if len(changed) == 0 && sameOrder(before.snapshot, after.snapshot) {
		return
	}
	c.mu.Lock()
	listeners := slices.Clone(c.listeners)
	c.mu.Unlock()
	for _, l := range listeners {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					c.log.Error("configuration listener panicked", "error", after.snapshot.redact(fmt.Errorf("%v", cause)))
				}
			}()
			(*l)(before, after, changed)
		}()
	}
}
