package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/resilience"
)

// A Call is the time budget of one kind of call.
type Call struct {
	// Name says which calls these are, for a person.
	Name string
	// Service is empty for any service that has no keys of its own.
	Service string
	// Assumed means that only a command's name suggests such calls are made.
	Assumed bool

	Connect, Read time.Duration
	// Attempts is how many a GET may make that meets only slow instances.
	Attempts int
	// Timeout bounds the whole call. Unless Bounded, it is only what the
	// attempts add up to.
	Timeout time.Duration
	Bounded bool
	// RunsOn means that the attempts continue after the caller has left.
	RunsOn     bool
	AllMethods bool

	From        springkeys.CallOrigins
	TimeoutFrom configcenter.Property
	// RetryFilter is the route whose filter decides the attempts, if one does.
	RetryFilter configcenter.Property
	// ReadKey is the key that would set Read.
	ReadKey string
}

// Known reports whether every number is the one that will be in force, which
// it is not if a value is bad or comes from the environment.
func (c Call) Known() bool {
	for _, p := range []configcenter.Property{c.From.Connect, c.From.Read, c.TimeoutFrom, c.From.SameInstance, c.From.NextInstance} {
		if d, err := p.Duration(time.Millisecond); p.Key != "" && (err != nil || d < 0) {
			return false
		}
	}
	return true
}

// A Planner works out calls from the settings that the client and its commands
// run on.
type Planner struct {
	*springkeys.Origins
	edge     bool
	client   client.Settings
	services map[string]string // by folded name
	commands resilience.Config
}

// NewPlanner takes the settings that were read from s. edge is true for a gateway.
func NewPlanner(s *configcenter.Snapshot, settings client.Settings, commands resilience.Config, edge bool) *Planner {
	p := &Planner{Origins: springkeys.NewOrigins(s, edge), edge: edge, client: settings, commands: commands, services: map[string]string{}}
	for name := range settings.Services {
		p.services[names.Fold(name)] = name
	}
	return p
}

// Services returns those that have keys of their own, sorted.
func (p *Planner) Services() []string { return slices.Sorted(maps.Values(p.services)) }

// Calls returns every kind of call that the keys tell apart.
func (p *Planner) Calls() []Call {
	services := slices.DeleteFunc(p.Services(), misplacedService)
	var calls []Call
	stems := map[string]string{}
	for _, service := range services {
		calls = append(calls, p.Plan(service, service, nil))
		stems[stem(service)] = service
	}
	for _, command := range p.Commands {
		if p.services[names.FoldCommand(command)] != "" {
			continue
		}
		// The name is that of a service, of a client's method or of other work.
		service, assumed := command, true
		if api, _, isMethod := strings.Cut(command, "#"); isMethod {
			service, assumed = stems[stem(api)], len(services) > 0
			if len(services) == 1 {
				service = services[0]
			}
		}
		c := p.Plan(service, command, nil)
		c.Assumed = assumed
		if assumed && service == command {
			c.Name += ", if a service"
		} else if assumed {
			c.Name += ", if to " + cmp.Or(service, "any other service")
		}
		calls = append(calls, c)
	}
	rest := p.Plan("", "", nil)
	rest.Name = "any service"
	if len(calls) > 0 {
		rest.Name = "any other service"
	}
	return append(calls, rest)
}

// stem is what the names UserClient and user-service have in common.
func stem(name string) string {
	name = names.Fold(name)
	for _, suffix := range []string{"client", "api", "feign", "service", "s"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// Plan works out the calls to a service that run in the named command. adjust,
// unless nil, changes the service's settings first.
func (p *Planner) Plan(service, command string, adjust func(*client.Service)) Call {
	// Handing For only the entries that matter keeps many services linear.
	spelt := cmp.Or(p.services[names.Fold(service)], service)
	settings := client.Settings{Default: p.client.Default, Services: map[string]client.Service{spelt: p.client.Services[spelt]}}.For(spelt)
	if adjust != nil {
		adjust(&settings)
	}
	spec := resilience.Spec{Name: command, Group: service, Defaults: resilience.Settings{Timeout: settings.CallTimeout()}}
	if p.edge {
		spec.Settings.Isolation = resilience.Semaphore
	}
	relevant := resilience.Config{Commands: map[string]resilience.Settings{}}
	for _, name := range []string{names.FoldCommand(command), names.FoldCommand(service), resilience.Default} {
		relevant.Commands[name] = p.commands.Commands[name]
	}
	run := relevant.For(spec)

	c := Call{
		Name: command, Service: service,
		Connect: settings.ConnectTimeout, Read: settings.ReadTimeout,
		Attempts: settings.Retry.Attempts(), AllMethods: settings.Retry.AllMethods,
		Timeout: settings.CallTimeout(), Bounded: *run.TimeoutEnabled,
		RunsOn: run.Isolation == resilience.Thread && !*run.InterruptOnTimeout,
		From:   p.Call(spelt), ReadKey: "ribbon.ReadTimeout",
	}
	if c.Bounded {
		c.Timeout, c.TimeoutFrom = run.Timeout, p.Timeout(command, service)
	}
	return c
}
