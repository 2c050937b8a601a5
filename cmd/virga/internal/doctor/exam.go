package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/brokers"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/routecheck"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/service"
)

// An exam is one application under one profile.
type exam struct {
	app      *application
	name     string
	profile  string // empty for whichever the files choose
	snapshot *configcenter.Snapshot

	calls    []check.Call
	findings []check.Finding
	places   map[place]use
}

func (e *exam) run(ctx context.Context, flags []string) {
	app := e.app
	defer func() { e.snapshot = nil }() // there may be thousands
	opts, ok := e.load(ctx, flags)
	if !ok {
		return
	}
	s := e.snapshot
	if p, _ := s.Lookup("spring.application.name"); !app.served && p.Err == nil && !p.Secret {
		e.name = cmp.Or(p.Value, e.name)
	}
	part := e.part()
	r := springkeys.NewReader(s)
	c := springkeys.Service(r, part == springkeys.PartGateway)
	servers.ReadKeys(r, part)
	brokers.ReadKeys(r, part)
	if part != springkeys.PartBus {
		r.Adopt(kubernetes.Module().ReadKeys(service.Env{Config: s}))
	}
	for _, err := range r.Errors() {
		e.refuse(err)
	}
	for p := range s.All("") {
		e.places[place{p.Source, p.Key, p.Line}] = use{
			read: r.Used(p) || app.referenced[props.Canonical(p.Key)], refused: r.Refused(p), spring: check.IsSpringKey(p),
		}
	}
	e.add(check.Keys(r, part)...)
	e.checkBuildTokens()
	e.checkNeeds(part)
	for _, f := range check.Imports(s, nil) {
		e.places[placeOf(f)] = use{spring: true, refused: true}
		e.add(f)
	}

	switch part {
	case springkeys.PartService:
		e.calls = check.NewPlanner(s, c.Client, c.Commands, false).Calls()
		e.add(check.Budgets(e.calls)...)
		if p, found := tokenkeys.First(r, tokenkeys.All()); found && (p.Err != nil || tokenkeys.IsOn(tokenkeys.Read(r))) {
			e.add(check.At(p, check.Note, "a service needs a module to verify tokens, and does not start without it",
				"add resourceserver.Module(), from auth/resourceserver, to service.App.Modules"))
		}
		if p, found := tokenkeys.FirstOutgoing(r); found {
			e.add(check.At(p, check.Note, "a service needs a module to send tokens, and its calls have none without it",
				"add oauth2client.Module(), from auth/oauth2client, to service.App.Modules"))
		}
	case springkeys.PartGateway:
		calls, findings := routecheck.Check(s)
		e.calls = calls
		e.add(findings...)
	default:
		e.checkExposure(c)
	}
	// What is missing here may be at the config server.
	if remote := !app.served && e.checkConfigServer(ctx, opts); !remote {
		if part != springkeys.PartDashboard { // which does not register
			e.checkAddress(c)
		}
		if part != springkeys.PartRegistry {
			e.add(check.Registry(s)...)
		}
	}
}

func (e *exam) add(findings ...check.Finding) { e.findings = append(e.findings, findings...) }

// load reads the files, and reports whether they could be.
func (e *exam) load(ctx context.Context, flags []string) (configcenter.Options, bool) {
	opts := e.app.options
	opts.Name, opts.Offline, opts.Args = e.app.name, true, slices.Concat(opts.Args, flags)
	if e.profile != "" {
		opts.Args = append(opts.Args, "--spring.profiles.active="+e.profile)
	}
	for {
		s, err := configcenter.Read(ctx, opts)
		e.snapshot = s
		if err == nil {
			return opts, true
		}
		bad, isKey := errors.AsType[*configcenter.KeyError](err)
		if isKey && errors.Is(err, props.ErrBuildToken) && !slices.Contains(opts.Args, "--"+bad.Key+"=") {
			e.refuse(err)
			opts.Args = append(opts.Args, "--"+bad.Key+"=")
			continue
		}
		if ignore := "--spring.config.on-not-found=ignore"; errors.Is(err, fs.ErrNotExist) && !slices.Contains(opts.Args, ignore) {
			for _, missing := range unjoin(err) {
				e.add(findingOf(missing, check.Error, "refused at start: ", "add the file, or write optional: before it"))
			}
			opts.Args = append(opts.Args, ignore)
			continue
		}
		if !isKey || !errors.Is(err, props.ErrUnresolved) {
			e.refuse(err)
			return opts, false
		}
		// A key that controls loading needs an environment variable. Continue as if that
		// variable were empty.
		variable := unresolved.FindStringSubmatch(bad.Err.Error())
		if variable == nil || slices.Contains(opts.Environ, variable[1]+"=") {
			e.add(findingOf(err, check.Note, "this file cannot be examined: ", "give the value as --NAME=value"))
			return opts, false
		}
		opts.Environ = append(slices.Clip(opts.Environ), variable[1]+"=")
	}
}

func unjoin(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return []error{err}
}

var unresolved = regexp.MustCompile(`\$\{([^}]+)\}`)

// checkBuildTokens names the values that Maven filled in, other than those
// already refused.
func (e *exam) checkBuildTokens() {
	refused := map[place]bool{}
	for _, f := range e.findings {
		refused[placeOf(f)] = refused[placeOf(f)] || f.Level == check.Error
	}
	for p := range e.snapshot.All("") {
		if !props.IsBuildToken(p.Value) || p.Secret && p.Err == nil || refused[place{p.Source, p.Key, p.Line}] {
			continue
		}
		level, effect := check.Warning, "it is taken as written"
		if unquoted := errors.Is(p.Err, props.ErrBuildToken); unquoted && e.app.served {
			level, effect = check.Error, "the config server refuses the file"
		} else if unquoted {
			effect = "reading this key is an error"
		}
		e.add(check.At(p, level, "nothing here fills in "+p.Masked()+", as Maven does when it builds, so "+effect,
			"write the value, or a placeholder such as ${NAME:default}"))
	}
}

// PartOf tells which program a service's or a server's own files are for.
func PartOf(s *configcenter.Snapshot) springkeys.Part {
	name, _ := s.Lookup("spring.application.name")
	return (&exam{app: &application{}, name: name.Value, snapshot: s}).part()
}

// part tells from its keys and its name which program an application is.
func (e *exam) part() springkeys.Part {
	has := func(named *regexp.Regexp, prefixes ...string) bool {
		for _, prefix := range prefixes {
			for p := range e.snapshot.All(prefix) {
				if !e.app.shared[p.Source] || named.MatchString(e.name) {
					return true
				}
			}
		}
		return false
	}
	port, _ := e.snapshot.Lookup(springkeys.KeyPort)
	switch {
	case has(gatewayName, "zuul", "virga.gateway", "spring.cloud.gateway"):
		return springkeys.PartGateway
	case has(configName, "spring.cloud.config.server", "virga.config.server"):
		return springkeys.PartConfig
	case has(registryName, "eureka.server", "virga.registry"), port.Value == "8761", onlyRegistryName.MatchString(e.name):
		return springkeys.PartRegistry
	case has(dashboardName, "virga.dashboard"):
		return springkeys.PartDashboard
	case has(busName, "virga.bus.server"):
		return springkeys.PartBus
	}
	return springkeys.PartService
}

var (
	gatewayName   = regexp.MustCompile(`(?i)gateway|zuul|edge|proxy`)
	configName    = regexp.MustCompile(`(?i)config`)
	registryName  = regexp.MustCompile(`(?i)registry|eureka|discovery`)
	dashboardName = regexp.MustCompile(`(?i)dashboard|turbine|monitor`)
	busName       = regexp.MustCompile(`(?i)\bbus\b`)

	onlyRegistryName = regexp.MustCompile(`(?i)^(service-)?(registry|eureka|discovery)(-?server)?$`)
)

// refuse records an error that would stop the start, unless it is only about a value
// that the deployment supplies.
func (e *exam) refuse(err error) {
	bad, isKey := errors.AsType[*configcenter.KeyError](err)
	switch {
	case errors.Is(err, props.ErrBuildToken), errors.Is(err, springkeys.ErrUnenforced):
		e.add(findingOf(err, check.Error, "refused at start: ", ""))
	case e.snapshot != nil && e.awaitsEnvironment(err):
	case e.snapshot != nil && errors.Is(err, fs.ErrNotExist):
		e.add(findingOf(err, check.Note, "this file must exist where the program runs: ", ""))
	case isKey && errors.Is(err, springkeys.ErrUnknownRule) && !e.namesJavaClass(bad.Key):
		e.add(findingOf(err, check.Warning, "refused at start unless the program adds this rule: ", ""))
	case e.snapshot != nil && !isKey:
		// It is about a key that is missing, which another source may have.
		e.add(findingOf(err, check.Warning, "refused at start unless another source makes up for it: ", ""))
	default:
		e.add(findingOf(err, check.Error, "refused at start: ", ""))
	}
	if f := len(e.findings) - 1; f >= 0 && e.findings[f].Source == "" {
		e.findings[f].Source = e.app.origin
	}
}

func (e *exam) namesJavaClass(key string) bool {
	p, _ := e.snapshot.Lookup(key)
	return strings.Contains(p.Value, ".")
}

// awaitsEnvironment reports whether err is that a value has a placeholder or is
// encrypted, or that a key is missing beside such a value.
func (e *exam) awaitsEnvironment(err error) bool {
	if bad, ok := errors.AsType[*configcenter.KeyError](err); ok {
		p, _ := e.snapshot.Lookup(bad.Key)
		return p.Err != nil || errors.Is(err, props.ErrUnresolved)
	}
	section, _, _ := strings.Cut(err.Error(), ": ")
	if strings.Count(section, ".") > 1 {
		section = section[:strings.LastIndexByte(section, '.')]
	}
	for p := range e.snapshot.All(section) {
		if p.Err != nil {
			return true
		}
	}
	return false
}

func findingOf(err error, level check.Level, lead, fix string) check.Finding {
	f := check.Finding{Level: level, Message: lead + err.Error(), Fix: fix}
	if bad, ok := errors.AsType[*props.Error](err); ok {
		f.Source, f.Line, f.Message = bad.File, bad.Line, lead+bad.Err.Error()
	} else if bad, ok := errors.AsType[*configcenter.KeyError](err); ok {
		f.Source, f.Key, f.Message = bad.Origin, bad.Key, lead+bad.Err.Error()
		colon := strings.LastIndexByte(bad.Origin, ':')
		if line, err := strconv.Atoi(bad.Origin[colon+1:]); colon > 0 && err == nil {
			f.Source, f.Line = bad.Origin[:colon], line
		}
	}
	return f
}

// offlineTransport fails every request, so that doctor never uses the network.
type offlineTransport struct{}

var errOffline = errors.New("the config server is not asked")

func (offlineTransport) RoundTrip(*http.Request) (*http.Response, error) { return nil, errOffline }

// checkConfigServer reports whether a config server is in use. Its keys are
// checked by going as far as the request.
func (e *exam) checkConfigServer(ctx context.Context, opts configcenter.Options) bool {
	for _, key := range []string{"spring.cloud.config.uri", "spring.cloud.config.discovery.enabled", "spring.config.import"} {
		items, _ := e.snapshot.List(key)
		for _, p := range items {
			if key == "spring.config.import" && !strings.Contains(p.Value, "configserver:") {
				continue
			}
			opts.Offline, opts.Transport = false, offlineTransport{}
			opts.Discover = func(context.Context, *configcenter.Snapshot, string) ([]string, error) { return nil, errOffline }
			_, err := configcenter.Read(ctx, opts)
			if err == nil {
				return false
			}
			if _, bad := errors.AsType[*configcenter.KeyError](err); bad {
				e.refuse(err)
			}
			e.add(check.At(p, check.Note, "the config server is not asked, so its keys are missing from this report", "run virga doctor on its repository too"))
			return true
		}
	}
	return false
}

// checkNeeds notes, once for Kubernetes and once for Nacos, what a service needs to use
// it, and what this report lacks without asking it.
func (e *exam) checkNeeds(part springkeys.Part) {
	noted := map[string]bool{}
	for _, need := range springkeys.Needs(e.snapshot) { // sources come first
		if noted[need.Module] {
			continue
		}
		noted[need.Module] = true
		if need.Source {
			e.add(check.At(need.Property, check.Note, need.System()+" is not asked, so its keys are missing from this report", "see them with virga config print"))
		}
		if part == springkeys.PartService {
			e.add(check.At(need.Property, check.Note, "a service needs a module to use "+need.System(),
				"add "+need.Module+".Module(), from registry/"+need.Module+", to service.App.Modules"))
		}
	}
}

// checkAddress warns if the service would refuse to register a loopback address with a
// remote registry.
func (e *exam) checkAddress(c springkeys.ServiceConfig) {
	hosts, host, registers := c.Eureka.Hosts, c.Eureka.Instance.Host, c.Eureka.Enabled && c.Eureka.Register
	at, _ := e.snapshot.List("eureka.client.service-url.defaultZone")
	if c.Consul.Enabled {
		hosts, host, registers = []string{c.Consul.Host}, c.Consul.Instance.Host, c.Consul.Register
		key, _ := springkeys.ConsulChosenBy(e.snapshot)
		at = []configcenter.Property{key}
	}
	address, _ := e.snapshot.Lookup(springkeys.KeyAddress)
	remote := slices.ContainsFunc(hosts, func(host string) bool { return !access.IsLoopback(host) })
	if registers && remote && len(at) > 0 && address.Err == nil && access.IsLoopback(c.Server.Address) && access.IsLoopback(host) {
		e.add(check.At(at[0], check.Warning,
			"a service listens on loopback unless told otherwise, and does not start if it would register that with a registry on another host",
			"set server.address=0.0.0.0, here or as SERVER_ADDRESS"))
	}
}

// checkExposure warns if one of virga's servers would refuse to listen on the network
// without credentials.
func (e *exam) checkExposure(c springkeys.ServiceConfig) {
	address, _ := e.snapshot.Lookup(springkeys.KeyAddress)
	password, _ := e.snapshot.Lookup(springkeys.KeyPassword)
	if !access.IsLoopback(c.Server.Address) && c.Access.LocalOnly() && password.Err == nil && e.part() != springkeys.PartBus {
		e.add(check.At(address, check.Warning, "this server does not start beyond loopback without credentials",
			"set "+springkeys.KeyPassword+", here or in the environment, or "+springkeys.KeyAnonymous+"=true on a network you trust"))
	}
}
