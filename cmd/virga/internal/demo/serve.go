package demo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	swaggerui "github.com/swaggest/swgui/v5/static"
	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/dashboard"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/service"
)

// A shop is the fleet that Serve keeps running. Its services are child
// processes, so that they can really be killed. The servers run in this process.
type shop struct {
	opts Options
	ctx  context.Context
	fail context.CancelCauseFunc

	wiring     serverkeys.Wiring
	shopKeys   []string
	gatewayURL string // shop-business, through the gateway

	users      [3]userCentre
	coupons    couponSwitch
	customers  customers
	experiment experiment

	stops   []func()
	running sync.WaitGroup
}

// Serve runs the shop under light load, with a dashboard that can break it, and
// the experiment once beside it. It returns when ctx ends or a part of the shop
// fails, and leaves no process behind.
//
// The user's keys about listening and access go to the dashboard alone. scale
// multiplies the times in the experiment. ready gets the dashboard's URL, and one
// at which the shop answers.
func Serve(ctx context.Context, opts Options, scale float64, ready func(dashboard, shop string)) error {
	s := &shop{opts: opts}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	s.experiment.plan(Scenarios(scale))
	if url, err := s.start(); err != nil {
		s.fail(err)
	} else {
		s.running.Go(func() { s.customers.run(s.ctx, s.gatewayURL) })
		s.running.Go(func() { s.experiment.run(s.ctx, opts.Child) })
		ready(url, s.gatewayURL+accountPath)
	}
	<-s.ctx.Done()
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.running.Wait()
	if ctx.Err() != nil { // Ctrl-C also reaches the children, so their exits are expected
		return nil //nolint:nilerr // a requested stop is not an error
	}
	return context.Cause(s.ctx)
}

func (s *shop) start() (dashboardURL string, err error) {
	if err := s.startServers(); err != nil {
		return "", err
	}
	s.shopKeys = slices.DeleteFunc(slices.Clone(s.opts.Keys), func(flag string) bool {
		key, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		return serverkeys.ForDashboard(key)
	})
	if err := s.startServices(); err != nil {
		return "", err
	}

	// The dashboard starts last, so that its controls find the whole shop and it
	// stops first.
	app := servers.LocalDashboard(dashboard.Options{SwaggerUI: swaggerui.FS, Demo: s.controls()})
	port := app.Defaults[springkeys.KeyPort]
	if platform.InUse(net.JoinHostPort(serverkeys.Loopback, port)) {
		port = "0"
	}
	wiring := serverkeys.Wiring{Registry: s.wiring.Registry}
	member, err := s.host(app, append(flags(wiring, map[string]string{springkeys.KeyPort: port, serverkeys.KeyRegister: "false"}), s.opts.Keys...))
	if err != nil {
		return "", err
	}
	return member.URL(), nil
}

// flags returns the flags that connect a member to the servers. The user's keys
// can still select Consul as the registry.
func flags(wiring serverkeys.Wiring, more map[string]string) []string {
	keys := wiring.Keys()
	delete(keys, "spring.cloud.consul.enabled")
	keys[serverkeys.KeyLinger] = "0"
	maps.Copy(keys, more)
	return platform.Flags(keys)
}

func (s *shop) startServers() (err error) {
	if s.coupons.folder, err = os.MkdirTemp("", "virga-demo-"); err != nil {
		return err
	}
	s.stops = append(s.stops, func() { _ = os.RemoveAll(s.coupons.folder) })
	if err := s.coupons.write(couponsOld); err != nil {
		return err
	}
	registry, err := s.host(servers.Registry(), flags(s.wiring, map[string]string{serverkeys.KeyRefillTime: "0"}))
	if err != nil {
		return err
	}
	bus, err := platform.StartBus(0, io.Discard)
	if err != nil {
		return err
	}
	s.stops = append(s.stops, bus.Close)
	s.wiring.Registry, s.wiring.Bus = registry.URL(), bus.URL()
	config, err := s.host(servers.Config(), flags(s.wiring, map[string]string{serverkeys.KeyFolder: s.coupons.folder}))
	if err != nil {
		return err
	}
	s.wiring.Config, s.coupons.bus = config.URL(), config.Bus()
	return nil
}

// host runs a server in this process.
func (s *shop) host(app service.App, flags []string) (*platform.Member, error) {
	m, err := platform.Start(s.ctx, app, flags, io.Discard)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", app.Name, err)
	}
	s.stops = append(s.stops, m.Kill)
	return m, nil
}

func (s *shop) startServices() error {
	var (
		starting          errgroup.Group
		business, gateway *proc.Process
	)
	for i := range s.users {
		u := &s.users[i]
		u.shop, u.number = s, i+1
		s.stops = append(s.stops, u.close)
		starting.Go(func() error { return u.set(healthy) })
	}
	starting.Go(func() (err error) {
		// The timeout allows one attempt and part of a retry, so that the timeline shows
		// both.
		business, err = s.spawn(Caller,
			"--hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=1000",
			"--"+Provider+".ribbon.ReadTimeout=600")
		return err
	})
	starting.Go(func() (err error) {
		gateway, err = s.spawn(gatewayChild, "--zuul.routes.shop.service-id="+Caller)
		return err
	})
	err := starting.Wait()
	for _, p := range []*proc.Process{business, gateway} {
		if p != nil {
			s.stops = append(s.stops, func() { stop(p) })
			s.running.Go(func() { s.fail(p.Failure()) })
		}
	}
	if err == nil {
		s.gatewayURL = gateway.URL() + "/shop"
	}
	return err
}

// spawn starts a child and waits until the registry has it.
func (s *shop) spawn(name string, keys ...string) (*proc.Process, error) {
	return s.opts.spawn(s.ctx, child{name: name, flags: slices.Concat(flags(s.wiring, nil), keys, s.shopKeys), awaitRegistration: true})
}
