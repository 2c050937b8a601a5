package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/spring/springkeys"
)

// OnBusRefresh calls fn for every refresh event on the bus, whatever its
// destination, in place of any function given before. fn must not block.
func (s *Service) OnBusRefresh(fn func(bus.Event)) { s.onRefresh.Store(&fn) }

func (s *Service) openBus(context.Context) error {
	r := springkeys.NewReader(s.config.Snapshot())
	c := springkeys.Bus(r, s.self.Service, s.self.Port)
	if c.Off {
		return nil
	}
	transport, err := openOne(s.modules, s.env(s.config.Snapshot(), s.self, busLog), "bus",
		func(m Module) func(Env) (bus.Transport, error) { return m.Bus }, func(bus.Transport) {})
	switch {
	case err != nil && len(springkeys.BusBrokers(r)) > 1:
		return fmt.Errorf("%w, or set %s to rabbit or kafka", err, springkeys.KeyDefaultBinder)
	case err != nil:
		return err
	case transport == nil && !c.Enabled:
		return checkBusLinked(r)
	case transport != nil && c.Enabled:
		return errors.New("both NATS (virga.bus.url) and a module are configured as the bus; remove the keys of one")
	}
	opts := bus.Options{Transport: transport, Logger: s.NamedLogger(busLog), Hooks: bus.Hooks{Heard: func(e bus.Event) {
		if fn := s.onRefresh.Load(); fn != nil {
			(*fn)(e)
		}
	}}}
	if c.Refresh {
		opts.Refresh = func(ctx context.Context) (string, error) {
			_, err := s.config.Refresh(ctx)
			return s.config.Status().Version, err
		}
	}
	if s.bus, err = bus.Connect(c.Client, opts); err != nil {
		return err
	}
	s.OnClose(s.bus.Close)
	return nil
}

// checkBusLinked refuses a configuration that turns the bus on and names a broker
// that no module serves. A broker's keys alone may be meant for something else.
func checkBusLinked(r *springkeys.Reader) error {
	brokers := springkeys.BusBrokers(r)
	if len(brokers) == 0 || !springkeys.BusRequired(r.Snapshot()) {
		return nil
	}
	var missing []error
	for _, b := range brokers {
		missing = append(missing, errNotLinked(r, "bus/"+b.Module, b.Key))
	}
	return fmt.Errorf("%w; or, for no bus, set spring.cloud.bus.enabled=false", errors.Join(missing...))
}
