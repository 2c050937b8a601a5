package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/virga/virga/internal/timing"
)

// DefaultRenewInterval is Eureka's heartbeat period.
const DefaultRenewInterval = 30 * time.Second

const (
	// callTimeout bounds one call to a Registrar, with its failover.
	callTimeout = 20 * time.Second
	// deregisterTries is few, because the lease removes the instance anyway.
	deregisterTries = 3
	// restartBurst is how many early heartbeats a RestartWatcher may cause in a
	// row, restartPause apart. After those it may cause one in each heartbeat period,
	// which bounds the load behind a proxy that makes every watch fail.
	restartBurst, restartPause = 10, time.Second
)

// RegistrationOptions tune a Registration. The zero value works.
type RegistrationOptions struct {
	// RenewInterval is the heartbeat period. Zero means DefaultRenewInterval.
	RenewInterval time.Duration
	// Logger logs registrations and outages. If it is nil, nothing is logged.
	Logger *slog.Logger
}

// A Registration keeps one instance in a registry: it registers when the
// registry can be reached, renews the lease, and registers again whenever the
// registry has lost the instance. It is safe for concurrent use.
type Registration struct {
	registrar Registrar
	interval  time.Duration
	log       *slog.Logger

	wake    chan struct{}
	renewed chan struct{}      // signalled by each successful call
	stop    context.CancelFunc // ends the loop after the call in flight
	abort   context.CancelFunc // ends that call too
	tried   chan struct{}      // closed after the first call
	stopped chan struct{}

	mu     sync.Mutex
	inst   Instance
	err    error
	closed bool
}

// Announce starts keeping inst registered with r. It does not block, and a
// registry that is down is no error; see [Registration.Wait]. The caller must
// Close the result, and still owns r.
func Announce(r Registrar, inst Instance, opts RegistrationOptions) *Registration {
	calls, abort := context.WithCancel(context.Background())
	loop, stop := context.WithCancel(calls)
	reg := &Registration{
		registrar: r,
		interval:  cmp.Or(opts.RenewInterval, DefaultRenewInterval),
		log:       cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("instance", inst.ID),
		wake:      make(chan struct{}, 1),
		renewed:   make(chan struct{}, 1),
		stop:      stop,
		abort:     abort,
		tried:     make(chan struct{}),
		stopped:   make(chan struct{}),
		inst:      inst,
		err:       ErrNotRegistered,
	}
	go reg.keep(loop, calls)
	return reg
}

// Wait blocks until the first try at registering has ended, and returns Err.
func (r *Registration) Wait(ctx context.Context) error {
	select {
	case <-r.tried:
		return r.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Err returns nil if the last call to the registry succeeded, and otherwise why
// the instance may not be registered.
func (r *Registration) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Instance returns the instance as it is being announced.
func (r *Registration) Instance() Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inst
}

// SetStatus changes the instance's status. The registry is told at once, in the
// background.
func (r *Registration) SetStatus(status Status) {
	r.mu.Lock()
	changed := r.inst.Status != status
	r.inst.Status = status
	r.mu.Unlock()
	if changed {
		r.RenewNow()
	}
}

// RenewNow sends the next heartbeat early, for example when there is reason to think
// that the registry has restarted. It does not block.
func (r *Registration) RenewNow() { signal(r.wake) }

// signal fills a channel that has room for one, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Close stops the heartbeats and removes the instance from the registry. It
// gives up when ctx ends. Closing again does nothing.
func (r *Registration) Close(ctx context.Context) error {
	// A registration in flight is allowed to finish. If it were abandoned, it could
	// reach the registry after the removal and bring the instance back.
	r.stop()
	defer r.abort()
	defer context.AfterFunc(ctx, r.abort)()
	<-r.stopped

	r.mu.Lock()
	inst, closed := r.inst, r.closed
	r.closed, r.err = true, ErrClosed
	r.mu.Unlock()
	if closed {
		return nil
	}
	for try := 1; ; try++ {
		err := call(ctx, r.registrar.Deregister, inst)
		if err == nil {
			return nil
		}
		if try == deregisterTries || ctx.Err() != nil {
			return fmt.Errorf("deregister %s: %w", inst.ID, err)
		}
		timing.Sleep(ctx, backoff(try))
	}
}

// Abandon stops the heartbeats and leaves the instance in the registry, as a
// crash would.
func (r *Registration) Abandon() {
	r.abort()
	<-r.stopped
}

// keep keeps the instance registered until loop ends. Its calls use the context
// calls.
func (r *Registration) keep(loop, calls context.Context) {
	defer close(r.stopped)
	markTried := sync.OnceFunc(func() { close(r.tried) })
	defer markTried()
	var watching sync.WaitGroup
	defer watching.Wait()
	if w, ok := r.registrar.(RestartWatcher); ok {
		watching.Go(func() { r.renewOnRestart(loop, w) })
	}

	var held *Instance // what the registry is known to hold
	for failures := 0; loop.Err() == nil; {
		inst := r.Instance()
		err := r.renewOrRegister(calls, inst, held)
		r.mu.Lock()
		r.err = err
		r.mu.Unlock()
		markTried()

		pause := r.interval
		if err == nil {
			held, failures = &inst, 0
			signal(r.renewed)
		} else {
			if failures == 0 && loop.Err() == nil {
				r.log.Warn("cannot register; will keep trying", "error", err)
			}
			held, failures = nil, failures+1
			pause = min(pause, backoff(failures))
		}
		select {
		case <-time.After(pause):
		case <-r.wake:
		case <-loop.Done():
		}
	}
}

// renewOnRestart sends an early heartbeat whenever the registry may have
// restarted, until ctx ends.
func (r *Registration) renewOnRestart(ctx context.Context, w RestartWatcher) {
	var due time.Time // when the early heartbeats so far would have been sent, one in each period
	for {
		select {
		case <-r.renewed: // until then, keep is retrying by itself
		case <-ctx.Done():
			return
		}
		if w.AwaitRestart(ctx) != nil {
			return
		}
		select {
		case <-r.renewed: // from before the restart
		default:
		}
		r.RenewNow()
		ahead := max(0, time.Until(due)) + r.interval
		due = time.Now().Add(ahead)
		timing.Sleep(ctx, max(restartPause, ahead-restartBurst*r.interval))
	}
}

// renewOrRegister renews the lease if the registry holds inst as it is, and otherwise
// registers it.
func (r *Registration) renewOrRegister(ctx context.Context, inst Instance, held *Instance) error {
	if held != nil && held.Status == inst.Status {
		if err := call(ctx, r.registrar.Renew, inst); !errors.Is(err, ErrNotRegistered) {
			return err
		}
	}
	if err := call(ctx, r.registrar.Register, inst); err != nil {
		return err
	}
	r.log.Info("registered", "address", inst.Addr(), "status", inst.Status.String())
	return nil
}

func call(ctx context.Context, method func(context.Context, Instance) error, inst Instance) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return method(ctx, inst)
}
