// Package servicetest runs a fleet of services inside "go test", on real
// loopback sockets, and lets the test slow, fail, kill and reconfigure them.
//
//	fleet := servicetest.New(t)
//	users := fleet.StartN(2, usercenter.App())
//	fleet.Start(business.App())
//	shop := business.NewShopClient(fleet.Client(), business.ShopFallback{})
//
//	users[0].Kill()
//	account, err := shop.Get(t.Context(), "11") // answered by users[1]
//
// Each method returns once its change has taken effect, so a test needs no sleeps.
// Fleets share no ports, breakers or configuration, and their tests may run in
// parallel. Logs go to the test's log, and everything ends with the test.
//
// All methods are safe for concurrent use, but those that start something end
// the test if they cannot, and so belong on its goroutine.
package servicetest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
)

// A Fleet is a test's services and the servers that tie them together. It
// starts each server when it is first needed.
type Fleet struct {
	t    testing.TB
	opts options
	log  testLog

	registry, configServer, gateway, caller lazy[*Instance]
	busURL, folder                          lazy[string]

	configuring sync.Mutex
	files       map[string][]property // by service

	mu        sync.Mutex
	instances []*Instance // in order of starting
	closers   []func()
}

// An Option changes a whole fleet.
type Option func(*options)

type options struct {
	bus       bool
	configDir string
	service   []service.Option
}

// WithBus gives the fleet a NATS server, for services that use
// [service.Service.Bus]. [Fleet.Configure] needs none.
func WithBus() Option { return func(o *options) { o.bus = true } }

// WithConfigDir has the config server serve the files in dir, such as a
// checkout of your configuration repository. The fleet never writes there.
func WithConfigDir(dir string) Option { return func(o *options) { o.configDir = dir } }

// WithServiceOptions passes opts to every service, as main would to
// [service.Main]. Flags are the exception: give those to [Fleet.Start].
func WithServiceOptions(opts ...service.Option) Option {
	return func(o *options) { o.service = append(o.service, opts...) }
}

// New returns a fleet in which nothing runs yet. It ends with the test.
func New(t testing.TB, opts ...Option) *Fleet {
	f := &Fleet{t: t, log: testLog{out: t.Output()}, files: map[string][]property{}}
	for _, apply := range opts {
		apply(&f.opts)
	}
	t.Cleanup(f.close)
	return f
}

// Start runs an instance of app on a free port, and returns once the rest of
// the fleet can call it.
//
// Each of keys is "key=value", and acts as a flag of this instance. The instance
// sees no environment and no files but those that keys name, as in
// "spring.config.location=../application.yml". Whatever those say, it uses the
// fleet's registry, config server and bus.
func (f *Fleet) Start(app service.App, keys ...string) *Instance {
	f.t.Helper()
	flags := make([]string, len(keys))
	for i, key := range keys {
		if name, _, valued := strings.Cut(key, "="); name == "" || !valued {
			f.t.Fatalf("servicetest: start %s: write %q as key=value", app.Name, key)
		}
		flags[i] = "--" + strings.TrimPrefix(key, "--")
	}
	wiring := serverkeys.Wiring{Registry: f.Registry().URL(), Config: f.ConfigServer().URL(), Bus: f.bus()}
	// A test cannot wait half a minute for a restarted registry to refill.
	app.Defaults = maps.Collect(maps.All(app.Defaults))
	app.Defaults[serverkeys.KeyRenewInterval] = "1"
	wired := wiring.Keys()
	wired[serverkeys.KeyLinger] = "" // nor for a shutdown delay that was set for production
	return f.add(app, append(platform.Flags(wired), flags...), f.opts.service)
}

// StartN is Start for n instances.
func (f *Fleet) StartN(n int, app service.App, keys ...string) []*Instance {
	f.t.Helper()
	instances := make([]*Instance, n)
	for i := range instances {
		instances[i] = f.Start(app, keys...)
	}
	return instances
}

// Client returns a client that calls the fleet's services by name, for a
// generated client or as an [net/http.Client]'s Transport. It balances, retries
// and breaks as a service's would, and is configured as the service
// "servicetest".
func (f *Fleet) Client() *client.Client {
	f.t.Helper()
	return f.callerService().Client()
}

// Conn is Client for gRPC. It returns a connection to the service with the given name.
func (f *Fleet) Conn(name string) *rpc.Conn {
	f.t.Helper()
	conn, err := rpc.Dial(f.callerService(), name)
	if err != nil {
		f.t.Fatalf("servicetest: %v", err)
	}
	return conn
}

func (f *Fleet) callerService() *service.Service {
	f.t.Helper()
	return f.caller.get(func() *Instance {
		f.t.Helper()
		return f.Start(callerApp(), serverkeys.KeyRegister+"=false", serverkeys.KeyLogLevel+"=warn")
	}).Service()
}

// Gateway returns the fleet's gateway, which serves each service under its
// name, and is configured as the service "gateway". To test one with filters of
// your own, Start its app instead.
func (f *Fleet) Gateway() *Instance {
	f.t.Helper()
	return f.gateway.get(func() *Instance {
		f.t.Helper()
		return f.Start(servers.Gateway())
	})
}

// Registry returns the fleet's registry, so that a test can take it away. It
// comes back empty from a restart, as a real one does.
func (f *Fleet) Registry() *Instance {
	f.t.Helper()
	return f.registry.get(func() *Instance {
		f.t.Helper()
		return f.add(servers.Registry(), serverFlags(map[string]string{serverkeys.KeyRefillTime: "0"}), nil)
	})
}

// ConfigServer returns the fleet's config server, so that a test can take it
// away.
func (f *Fleet) ConfigServer() *Instance {
	f.t.Helper()
	return f.configServer.get(func() *Instance {
		f.t.Helper()
		folders := map[string]string{serverkeys.KeyFolder: f.configFolder()}
		if f.opts.configDir != "" {
			folders = map[string]string{serverkeys.KeyFolder: f.opts.configDir, serverkeys.KeyOverridingFolder: f.configFolder()}
		}
		return f.add(servers.Config(), serverFlags(folders), nil)
	})
}

// serverFlags makes a server run standalone, and log only warnings and errors.
func serverFlags(own map[string]string) []string {
	keys := serverkeys.Wiring{}.Keys()
	keys[serverkeys.KeyLogLevel] = "warn"
	maps.Copy(keys, own)
	return platform.Flags(keys)
}

func (f *Fleet) bus() string {
	f.t.Helper()
	if !f.opts.bus {
		return ""
	}
	return f.busURL.get(func() string {
		f.t.Helper()
		server, err := platform.StartBus(0, &instanceLog{to: &f.log, label: "bus"})
		if err != nil {
			f.t.Fatalf("servicetest: start the bus: %v", err)
		}
		f.onClose(server.Close)
		return server.URL()
	})
}

// configFolder returns where Configure writes.
func (f *Fleet) configFolder() string {
	f.t.Helper()
	return f.folder.get(func() string {
		// t.TempDir puts the test's name in the path, whose braces would be placeholders.
		dir, err := os.MkdirTemp("", "virga-servicetest-")
		if err != nil {
			f.t.Fatalf("servicetest: %v", err)
		}
		f.onClose(func() { _ = os.RemoveAll(dir) })
		return dir
	})
}

func (f *Fleet) add(app service.App, flags []string, opts []service.Option) *Instance {
	f.t.Helper()
	inst := newInstance(f, app, flags, opts)
	f.mu.Lock()
	number := 1
	for _, other := range f.instances {
		if other.app.Name == app.Name {
			number++
		}
	}
	inst.log.label = fmt.Sprintf("%s#%d", app.Name, number)
	f.instances = append(f.instances, inst)
	f.mu.Unlock()
	inst.Restart()
	return inst
}

func (f *Fleet) all() []*Instance {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.instances)
}

func (f *Fleet) onClose(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closers = append(f.closers, fn)
}

// close ends the servers last, so that no service sees them go.
func (f *Fleet) close() {
	for _, inst := range slices.Backward(f.all()) {
		inst.end()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fn := range f.closers {
		fn()
	}
	f.log.close()
}

// A lazy is a value that is created when first needed. Unlike with [sync.OnceValue],
// the function that creates it may end the test.
type lazy[T comparable] struct {
	mu    sync.Mutex
	value T
}

func (l *lazy[T]) get(create func() T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	var none T
	if l.value == none {
		l.value = create()
	}
	return l.value
}
