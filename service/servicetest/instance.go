package servicetest

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/faults"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
)

// handlerTimeout is how long the end of a test waits for cancelled handlers.
const handlerTimeout = 2 * time.Second

// An Instance is one instance of a service, through all its restarts.
type Instance struct {
	fleet  *Fleet
	app    service.App
	flags  []string
	opts   []service.Option
	log    instanceLog
	faults faults.Injector

	isRegistry bool

	changing sync.Mutex // held by Stop and Restart, but not Kill, which may cut them short
	latest   atomic.Pointer[platform.Member]
	running  atomic.Bool
	lent     atomic.Bool // the test has had its Service
	ending   atomic.Bool
}

func newInstance(f *Fleet, app service.App, flags []string, opts []service.Option) *Instance {
	inst := &Instance{fleet: f, app: app, flags: flags, opts: opts, log: instanceLog{to: &f.log}}
	inst.isRegistry = app.Role == servers.Registry().Role
	if app.Build == nil {
		return inst
	}
	inst.app.Build = func(svc *service.Service) (http.Handler, error) {
		svc.Use(inst.faults.Wrap)
		svc.Provide(&inst.faults) // for a gRPC server
		handler, err := app.Build(svc)
		if handler == nil {
			handler = http.NotFoundHandler()
		}
		svc.OnClose(inst.awaitHandlers) // added last, so it runs before the app's own
		return handler, err
	}
	return inst
}

// callerApp is the service whose client a test borrows.
func callerApp() service.App {
	return service.App{
		Name: "servicetest", Modules: append(servers.Modules(), rpc.Module()), // the fleet's shared configuration may need them
		Build: func(svc *service.Service) (http.Handler, error) {
			svc.ClaimKeys("spring.security", "security") // it has no route to protect
			return http.NotFoundHandler(), nil
		},
	}
}

// URL returns the instance's base URL.
func (i *Instance) URL() string { return i.latest.Load().URL() }

// Service returns the running service, for its configuration, client, breakers
// and bus. Each restart makes a new one.
func (i *Instance) Service() *service.Service {
	i.lent.Store(true)
	return i.latest.Load().Service
}

// Get asks this very instance for path, with no retry or fallback. Getting no
// answer fails the test, and gives a status of zero.
func (i *Instance) Get(path string) (status int, body string) {
	t := i.fleet.t
	t.Helper()
	ctx, cancel := context.WithTimeout(i.fleet.context(), waitTimeout)
	defer cancel()
	status, body, err := get(ctx, i.URL()+"/"+strings.TrimPrefix(path, "/"))
	if err != nil {
		t.Errorf("servicetest: GET %s from %s: %v", path, i.log.label, err)
	}
	return status, body
}

func get(ctx context.Context, url string) (int, string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	httpapi.SetDeadline(ctx, req.Header) // or Stop would wait as it does for a Java caller
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, "", err
	}
	return resp.StatusCode, string(body), nil
}

// Requests counts the requests that have reached the instance, slowed and
// failed ones included. Those under /actuator do not count.
func (i *Instance) Requests() int { return i.faults.Requests() }

// Log returns all that the instance has logged.
func (i *Instance) Log() string { return i.log.String() }

// Slow holds each request for delay before the service sees it, in place of any
// earlier fault. A request whose caller gives up meanwhile is never seen. The
// instance still reports itself healthy.
func (i *Instance) Slow(delay time.Duration) { i.faults.Set(faults.Fault{Delay: delay}) }

// Fail answers each request with status, from 400 to 599, in place of the
// service and of any earlier fault. A gRPC call gets the equivalent code. The
// instance still reports itself healthy.
func (i *Instance) Fail(status int) {
	i.fleet.t.Helper()
	if status < 400 || status > 599 {
		i.fleet.t.Errorf("servicetest: %s cannot fail with status %d", i.log.label, status)
		return
	}
	i.faults.Set(faults.Fault{Status: status})
}

// Heal undoes Slow and Fail, and lets the requests being held go on. Callers
// that have ejected the instance or opened a circuit recover in their own time.
func (i *Instance) Heal() { i.faults.Set(faults.Fault{}) }

// Kill ends the instance as a crash would: its connections are cut, its port
// refuses new ones, and it stays in the registry until its lease runs out.
func (i *Instance) Kill() {
	if m := i.latest.Load(); m != nil {
		i.running.Store(false)
		m.Kill()
	}
}

// Stop shuts the instance down as SIGTERM would, which costs callers nothing.
// If it has just been called, that takes about a second. A shutdown that has to
// cut requests off fails the test.
func (i *Instance) Stop() {
	i.fleet.t.Helper()
	i.changing.Lock()
	defer i.changing.Unlock()
	i.stop()
}

func (i *Instance) stop() {
	i.fleet.t.Helper()
	if !i.running.Swap(false) {
		return
	}
	m := i.latest.Load()
	if err := m.Stop(i.fleet.context()); err != nil {
		i.fleet.t.Errorf("servicetest: stop %s: %v", i.log.label, err)
	}
	i.fleet.awaitDeparture(m)
}

// Restart starts the instance afresh and healed, after a Stop if it still runs.
// It keeps its HTTP and gRPC addresses, unless another program has taken them.
func (i *Instance) Restart() {
	i.fleet.t.Helper()
	i.changing.Lock()
	defer i.changing.Unlock()
	i.stop()
	i.Heal()

	flags := slices.Concat(i.flags, keepPorts(i.latest.Load()))
	ctx, cancel := context.WithTimeout(i.fleet.context(), waitTimeout)
	defer cancel()
	// hystrix-go keeps circuits by name for the life of the process.
	opts := append(slices.Clip(i.opts), service.WithCircuitPrefix(rand.Text()+"/"))
	m, err := platform.Start(ctx, i.app, flags, &i.log, opts...)
	if err != nil {
		i.fleet.t.Fatalf("servicetest: start %s: %v", i.log.label, err)
	}
	i.latest.Store(m)
	i.running.Store(true)
	if err := i.fleet.awaitArrival(ctx, i); err != nil {
		i.fleet.t.Fatalf("servicetest: %v", err)
	}
}

// keepPorts returns the flags for those ports of last that are still free. last may be nil.
func keepPorts(last *platform.Member) (flags []string) {
	if last == nil {
		return nil
	}
	keep := func(key, addr string) {
		if _, port, err := net.SplitHostPort(addr); err == nil && !platform.InUse(addr) {
			flags = append(flags, "--"+key+"="+port)
		}
	}
	keep(springkeys.KeyPort, last.Addr())
	if server, ok := service.Provided[*rpc.Server](last.Service); ok && server.Addr() != last.Addr() {
		keep(springkeys.KeyGRPCPort, server.Addr())
	}
	return flags
}

// member returns nil unless the instance runs.
func (i *Instance) member() *platform.Member {
	if !i.running.Load() {
		return nil
	}
	return i.latest.Load()
}

// end is Kill for the end of the test, after which no handler should still run.
func (i *Instance) end() {
	wasRunning := i.running.Load()
	i.ending.Store(true)
	i.Kill()
	if !wasRunning {
		i.awaitHandlers()
	}
}

func (i *Instance) awaitHandlers() {
	if !i.ending.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handlerTimeout)
	defer cancel()
	if !platform.Await(ctx, func() bool { return i.faults.Active() == 0 }) {
		i.log.note("a handler is still running, though its request was cancelled")
	}
}
