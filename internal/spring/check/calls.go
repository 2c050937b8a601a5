package check

import (
	"cmp"
	"maps"
	"regexp"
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

	// Retry is the command's, if it replaces the service's. Waits is the longest that
	// its waits take together.
	Retry *resilience.Retry
	Waits time.Duration
	// Admission is the longest wait for a rate limit and a bulkhead, before Timeout starts.
	Admission time.Duration
	// SlowCall is the duration above which the breaker counts a call as slow, if it does.
	SlowCall time.Duration

	From        springkeys.CallOrigins
	CommandFrom springkeys.CommandOrigins
	TimeoutFrom configcenter.Property
	// RetryFilter is the route whose filter decides the attempts, if one does.
	RetryFilter configcenter.Property
	// ReadKey is the key that would set Read.
	ReadKey string
}

// Known reports whether every number is the one that will be in force, which
// it is not if a value is bad or comes from the environment.
func (c Call) Known() bool {
	for _, p := range []configcenter.Property{c.From.Connect, c.From.Read, c.TimeoutFrom, c.From.SameInstance, c.From.NextInstance,
		c.CommandFrom.Attempts, c.CommandFrom.Wait, c.CommandFrom.SlowCall} {
		if d, err := p.Duration(time.Millisecond); p.Key != "" && (err != nil || d < 0) {
			return false
		}
	}
	return true
}

// hasTimeLimiter reports whether one of Resilience4j's keys sets the timeout.
func (c Call) hasTimeLimiter() bool {
	return strings.HasPrefix(names.Fold(c.TimeoutFrom.Key), "resilience4j")
}

// A Planner works out calls from the settings that the client and its commands
// run on.
type Planner struct {
	*springkeys.Origins
	edge     bool
	client   client.Settings
	services map[string]string // by folded name
	commands resilience.Config
	// instances holds those of commands by folded name.
	instances map[string]resilience.Settings
}

// NewPlanner takes the settings that were read from s. edge is true for a gateway.
func NewPlanner(s *configcenter.Snapshot, settings client.Settings, commands resilience.Config, edge bool) *Planner {
	p := &Planner{Origins: springkeys.NewOrigins(s, edge), edge: edge, client: settings, commands: commands, services: map[string]string{}}
	for name := range settings.Services {
		p.services[names.Fold(name)] = name
	}
	p.instances = map[string]resilience.Settings{}
	for name, settings := range commands.Instances {
		p.instances[names.FoldCommand(name)] = settings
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
		calls = append(calls, p.Plan(service, "", nil))
		stems[stem(service)] = service
	}
	for _, command := range p.Commands {
		if p.services[names.FoldCommand(command)] != "" {
			continue
		}
		// The name is that of a service, of a client's method or of other work.
		service, assumed := command, true
		if api, isMethod := apiOf(command); isMethod {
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

// feignMethod matches OpenFeign's name for a method of an interface with a usual suffix.
var feignMethod = regexp.MustCompile(`^([A-Z]\w*?(?:Client|Api|Service))[a-z]\w+$`)

// apiOf returns the name of the client, if a command looks like one of its methods.
func apiOf(command string) (api string, isMethod bool) {
	if m := feignMethod.FindStringSubmatch(command); m != nil {
		return m[1], true
	}
	api, _, isMethod = strings.Cut(command, "#")
	return api, isMethod
}

// stem is what the names UserClient and user-service have in common.
func stem(name string) string {
	name = names.Fold(name)
	for _, suffix := range []string{"client", "api", "feign", "service", "s"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// Plan works out the calls to a service that run in the named command, or with an empty
// name in the service's own. adjust, unless nil, changes the service's settings first.
func (p *Planner) Plan(service, command string, adjust func(*client.Service)) Call {
	given := command
	command = cmp.Or(command, service)
	// Handing For only the entries that matter keeps many services linear.
	spelt := cmp.Or(p.services[names.Fold(service)], service)
	settings := client.Settings{Default: p.client.Default, Services: map[string]client.Service{spelt: p.client.Services[spelt]}}.For(spelt)
	if adjust != nil {
		adjust(&settings)
	}
	spec := resilience.Spec{Name: command, Group: service, Defaults: resilience.Settings{Timeout: settings.CallTimeout()}}
	spec.AttemptTimeout = settings.ConnectTimeout + settings.ReadTimeout
	if p.edge {
		spec.Settings.Isolation, spec.Forwards, spec.NoDefaultInstance = resilience.Semaphore, true, given == ""
	}
	relevant := resilience.Config{Commands: map[string]resilience.Settings{resilience.Default: p.commands.Commands[resilience.Default]}}
	relevant.Instances, relevant.DefaultInstance = map[string]resilience.Settings{}, p.commands.DefaultInstance
	for _, name := range []string{names.FoldCommand(command), names.FoldCommand(service)} {
		relevant.Commands[name], relevant.Instances[name] = p.commands.Commands[name], p.instances[name]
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
	c.CommandFrom = p.Command(given, service)
	if r := run.Retry; r != nil {
		c.Retry, c.Attempts, c.Waits = r, r.Attempts, r.MaxWait()
		c.Timeout = spec.AttemptTimeout*time.Duration(c.Attempts) + c.Waits
	}
	if c.Bounded {
		c.Timeout, c.TimeoutFrom = run.Timeout, p.Timeout(given, service)
	}
	// Advice keeps to the generation of keys that the file has.
	current := func(from configcenter.Property) bool { return strings.HasPrefix(names.Fold(from.Key), "springcloud") }
	if !p.edge && (c.hasTimeLimiter() || slices.ContainsFunc([]configcenter.Property{c.From.Connect, c.From.SameInstance, c.From.NextInstance}, current)) {
		c.ReadKey = "spring.cloud.openfeign.client.config." + cmp.Or(spelt, "default") + ".read-timeout"
	}
	if w := run.Breaker.Sliding; w != nil {
		c.SlowCall = w.SlowCall
	}
	if limit := run.RateLimit; limit != nil {
		c.Admission = limit.MaxWait
	}
	if b := run.Bulkhead; b != nil && b.Queue > 0 {
		c.Admission += cmp.Or(b.MaxWait, c.Timeout)
	}
	return c
}
