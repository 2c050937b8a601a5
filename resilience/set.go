package resilience

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/virga/virga/internal/spring/names"
)

// maxCommands bounds a Set, since hystrix-go never forgets a name.
const maxCommands = 10_000

// Set owns named commands, their pools and collapsers, and one configuration
// for them all. It is safe for concurrent use.
type Set struct {
	options  Options
	reuse    bool // keep goroutines and timers between calls
	alarms   sync.Pool
	lifetime context.Context
	stop     context.CancelFunc
	viewers  atomic.Int64

	mu              sync.Mutex
	commandConfig   commandConfig
	poolConfig      layers[PoolSettings]
	collapserConfig layers[CollapserSettings]
	streamConfig    StreamSettings
	circuits        map[circuitKey]*Circuit
	taken           map[string]bool // names of commands
	methods         map[string]bool // folded names of the commands of typed clients
	pools           map[string]*pool
	bulkheads       shared[pool]
	limiters        shared[limiter]
	retries         shared[retryState]
	collapsers      map[string]*collapserState
}

type circuitKey struct{ group, name string }

// NewSet returns an empty Set. Close it when done.
func NewSet(config Config, options Options) (*Set, error) {
	s := newSet(options, true)
	if err := s.Update(config); err != nil {
		return nil, err
	}
	return s, nil
}

func newSet(options Options, reuse bool) *Set {
	s := &Set{
		options:    options.withLogger(),
		reuse:      reuse,
		circuits:   map[circuitKey]*Circuit{},
		taken:      map[string]bool{},
		methods:    map[string]bool{},
		pools:      map[string]*pool{},
		bulkheads:  shared[pool]{},
		limiters:   shared[limiter]{},
		retries:    shared[retryState]{},
		collapsers: map[string]*collapserState{},
	}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s
}

// Define returns the Circuit of spec's group and name, making it if need be.
// For one that exists, spec replaces the earlier one, live and with its state
// kept. Define is not meant for the path of every call: keep the Circuit.
func (s *Set) Define(spec Spec) (*Circuit, error) {
	if spec.Name == "" {
		return nil, errors.New("resilience: a command needs a name")
	}
	if err := errors.Join(spec.Settings.Validate(), spec.Defaults.Validate(), spec.Pool.Validate(),
		within("AttemptTimeout", spec.AttemptTimeout, MaxDuration)); err != nil {
		return nil, fmt.Errorf("resilience: command %s: %w", spec.Name, err)
	}
	spec.Group = cmp.Or(spec.Group, spec.Name)
	spec.Settings, spec.Defaults = spec.Settings.over(Settings{}), spec.Defaults.over(Settings{})
	spec.Pool = spec.Pool.over(PoolSettings{})
	c, err := s.define(spec)
	if err != nil {
		return nil, err
	}
	c.breaker.announce()
	return c, nil
}

func (s *Set) define(spec Spec) (*Circuit, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := circuitKey{spec.Group, spec.Name}
	c := s.circuits[key]
	if c == nil {
		if len(s.circuits) == maxCommands {
			return nil, fmt.Errorf("resilience: command %s: a Set holds at most %d commands", spec.Name, maxCommands)
		}
		// One interface may be used for two services, which fail separately.
		circuitName := spec.Name
		if s.taken[spec.Name] {
			circuitName = spec.Group + "::" + spec.Name
		}
		c = &Circuit{name: spec.Name, group: spec.Group, set: s, breaker: newBreaker(spec.Name, spec.Group, circuitName, s.options)}
		s.circuits[key], s.taken[spec.Name] = c, true
	}
	c.spec = spec
	s.configure(c)
	s.noteMethod(spec.Name)
	return c, nil
}

// noteMethod records the command of a typed client's method. An instance that was taken
// for Users#Get and a parameter may turn out to name Users#GetAll.
func (s *Set) noteMethod(name string) {
	folded := names.FoldCommand(name)
	if !strings.Contains(name, "#") || s.methods[folded] {
		return
	}
	s.methods[folded] = true
	if len(s.commandConfig.instances) == 0 {
		return
	}
	for _, c := range s.circuits {
		if strings.HasPrefix(folded, names.FoldCommand(c.name)) {
			s.configure(c)
		}
	}
	s.pruneShared()
}

// Remove takes a command out of the Set, with its pool unless another command
// uses that. Calls on c still work, but no longer follow the configuration or show
// in statistics. hystrix-go keeps its own circuit.
func (s *Set) Remove(c *Circuit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := circuitKey{c.group, c.name}
	if s.circuits[key] != c {
		return
	}
	delete(s.circuits, key)
	if c.breaker.circuitName == s.options.CircuitPrefix+c.name {
		delete(s.taken, c.name)
	}
	s.pruneShared()
	p := c.plan.Load().pool
	if p == nil || c.plan.Load().Bulkhead != nil {
		return
	}
	for _, other := range s.circuits {
		if other.plan.Load().pool == p {
			return
		}
	}
	delete(s.pools, names.FoldCommand(p.name))
	p.close()
}

func (s *Set) configure(c *Circuit) {
	p := &plan{}
	p.Settings, p.instance = s.commandConfig.resolve(c.spec, s.methods)
	s.share(circuitKey{c.group, c.name}, p)
	if p.Isolation == Semaphore {
		p.Breaker.Kind = p.Breaker.kind(Native)
	} else {
		p.Breaker.Kind = p.Breaker.kind(Hystrix)
	}
	if p.Isolation == Thread && p.Bulkhead == nil {
		key := names.FoldCommand(p.Pool)
		if s.pools[key] == nil {
			s.pools[key] = s.newPool(p.Pool)
		}
		p.pool = s.pools[key]
		p.pool.code = c.spec.Pool.over(p.pool.code)
		s.configurePool(p.pool)
	}
	c.apply(p)
}

func (s *Set) newPool(name string) *pool {
	return &pool{name: name, reuse: s.reuse && s.lifetime.Err() == nil}
}

func (s *Set) configurePool(p *pool) {
	p.configure(s.poolConfig.named(p.name).over(p.code).over(s.poolConfig[Default]))
}

// Update replaces the whole configuration, or changes nothing if it is not
// valid. Breakers keep their state and counts, and calls in flight finish
// under the settings they began with.
func (s *Set) Update(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	s.commandConfig = newCommandConfig(config)
	s.poolConfig = newLayers(config.Pools)
	s.collapserConfig = newLayers(config.Collapsers)
	s.streamConfig = config.Stream
	for _, p := range s.pools {
		s.configurePool(p)
	}
	circuits := s.sortedCircuits()
	for _, c := range circuits {
		s.configure(c)
	}
	s.pruneShared()
	for _, c := range s.collapsers {
		c.configure(s.collapserConfig)
	}
	s.mu.Unlock()

	for _, c := range circuits {
		c.breaker.announce()
	}
	return nil
}

// Circuits returns every command, ordered by group and name.
func (s *Set) Circuits() []*Circuit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sortedCircuits()
}

func (s *Set) sortedCircuits() []*Circuit {
	return slices.SortedFunc(maps.Values(s.circuits), func(a, b *Circuit) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name))
	})
}

// Health is the "hystrix" component of a health report, and marshals as
// Spring's does. Circuits are named "group::name".
type Health struct {
	// Status is "UP", or "CIRCUIT_OPEN" if Open is not empty.
	Status string `json:"status"`
	// Open lists every circuit that is not closed.
	Open []string `json:"openCircuitBreakers,omitempty"`
	// HalfOpen lists those of Open that are admitting trial calls.
	HalfOpen []string `json:"halfOpenCircuitBreakers,omitempty"`
}

// Health names the circuits that are not closed.
func (s *Set) Health() Health {
	h := Health{Status: "UP"}
	for _, c := range s.Circuits() {
		state := c.State()
		if state == Closed {
			continue
		}
		name := c.group + "::" + c.name
		h.Status, h.Open = "CIRCUIT_OPEN", append(h.Open, name)
		if state == HalfOpen {
			h.HalfOpen = append(h.HalfOpen, name)
		}
	}
	return h
}

// Close stops the pools' idle goroutines and waits for them, ends the streams
// being served, and cancels work that InterruptOnTimeout has let run on. It
// does not wait for work, which may ignore its context: each busy goroutine
// exits when its work returns. Commands still run afterwards.
func (s *Set) Close() {
	s.mu.Lock()
	s.stop()
	pools := slices.AppendSeq(s.bulkheads.sorted(), maps.Values(s.pools))
	s.mu.Unlock()
	for _, p := range pools {
		p.close()
	}
}
