package service

import (
	"context"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/spring/springkeys"
)

// OnBusRefresh calls fn for every refresh event on the bus, whatever its
// destination, in place of any function given before. fn must not block.
func (s *Service) OnBusRefresh(fn func(bus.Event)) { s.heard.Store(&fn) }

func (s *Service) openBus(context.Context) (err error) {
	c := springkeys.Bus(springkeys.NewReader(s.config.Snapshot()), s.self.Service, s.self.Port)
	if !c.Enabled {
		return nil
	}
	opts := bus.Options{Logger: s.log, Hooks: bus.Hooks{Heard: func(e bus.Event) {
		if fn := s.heard.Load(); fn != nil {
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
