package kitsd

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-kit/kit/sd"

	"github.com/virga/virga/registry"
)

// callTimeout bounds the calls of an sd.Registrar, which take no context.
const callTimeout = 10 * time.Second

// NewRegistrar returns an sd.Registrar for one instance. Unlike go-kit's own, it
// keeps the instance registered from Register until Deregister, through outages
// and restarts of the registry. Each of the two blocks for at most 10 s, and
// failures go to the logger in opts.
func NewRegistrar(r registry.Registrar, inst registry.Instance, opts registry.RegistrationOptions) sd.Registrar {
	return &announcer{registrar: r, instance: inst, options: opts}
}

type announcer struct {
	registrar registry.Registrar
	instance  registry.Instance
	options   registry.RegistrationOptions

	// Held throughout each call: a removal must not overtake the next Register.
	mu           sync.Mutex
	registration *registry.Registration
}

func (a *announcer) Register() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.registration == nil {
		a.registration = registry.Announce(a.registrar, a.instance, a.options)
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_ = a.registration.Wait(ctx) // it logs a failure and keeps trying
}

func (a *announcer) Deregister() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.registration == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if err := a.registration.Close(ctx); err != nil && a.options.Logger != nil {
		a.options.Logger.Warn("cannot deregister", "instance", a.instance.ID, "error", err)
	}
	a.registration = nil
}

// FromRegistrar returns a registry.Registrar that calls open to make a go-kit
// registrar for each instance. go-kit knows no statuses, so an instance is
// registered only while it is up.
//
// go-kit's registrars neither take a context nor return errors. The result
// therefore blocks for as long as they do, and cannot tell that one has failed.
func FromRegistrar(open func(registry.Instance) (sd.Registrar, error)) registry.Registrar {
	return &kitRegistrar{open: open, held: map[instanceKey]heldInstance{}}
}

type instanceKey struct{ service, id string }

func keyOf(inst registry.Instance) instanceKey {
	return instanceKey{strings.ToLower(inst.Service), inst.ID}
}

type heldInstance struct {
	registry.Instance
	registrar sd.Registrar // nil while it is not up
}

type kitRegistrar struct {
	open func(registry.Instance) (sd.Registrar, error)

	// Held throughout each call, since go-kit promises no safety for concurrent use.
	mu   sync.Mutex
	held map[instanceKey]heldInstance
}

func (k *kitRegistrar) Register(_ context.Context, inst registry.Instance) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if old, ok := k.held[keyOf(inst)]; ok && old.Equal(inst) {
		return nil
	}
	next := heldInstance{Instance: inst}
	if inst.Status == registry.Up {
		var err error
		if next.registrar, err = k.open(inst); err != nil {
			return fmt.Errorf("register %s: %w", inst.ID, err)
		}
	}
	k.remove(inst)
	k.held[keyOf(inst)] = next
	if next.registrar != nil {
		next.registrar.Register()
	}
	return nil
}

func (k *kitRegistrar) Renew(_ context.Context, inst registry.Instance) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, ok := k.held[keyOf(inst)]; !ok {
		return fmt.Errorf("renew %s: %w", inst.ID, registry.ErrNotRegistered)
	}
	return nil
}

func (k *kitRegistrar) Deregister(_ context.Context, inst registry.Instance) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(inst)
	return nil
}

func (k *kitRegistrar) remove(inst registry.Instance) {
	if r := k.held[keyOf(inst)].registrar; r != nil {
		r.Deregister()
	}
	delete(k.held, keyOf(inst))
}
