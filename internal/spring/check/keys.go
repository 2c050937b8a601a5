package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
)

const (
	notActedOn    = "virga does not act on this key"
	onlyForTheBus = "it uses a broker only for the bus, and reads only what it needs to connect"

	giveCallsTokens = "add oauth2client.Module(), from auth/oauth2client, to service.App.Modules, and set virga.client.services.SERVICE.oauth2.registration or .relay"
)

// Keys reports on the properties that r, which has read all that the given part
// does, has left: those that are misspelt, misplaced or without effect.
func Keys(r *springkeys.Reader, part springkeys.Part) []Finding {
	var findings []Finding
	if part != springkeys.PartService { // which may have flags of its own
		findings = Flags(r.Snapshot())
	}
	guesser := newGuesser()
	for p := range r.Snapshot().All("") {
		if f, found := checkKey(r, part, guesser, p); found {
			findings = append(findings, f)
		}
	}
	return findings
}

func checkKey(r *springkeys.Reader, part springkeys.Part, g *guesser, p configcenter.Property) (Finding, bool) {
	if r.Used(p) {
		if f, found := misspeltDefault(p); found {
			return f, true
		}
		return misplacedRibbon(p)
	}
	if r.Snapshot().Referenced(p) {
		return Finding{}, false
	}
	addressed, k := springkeys.Addressed(p.Key), parseKey(p.Key)
	spring := IsSpringKey(p)
	if len(k.levels) == 0 || !spring && !g.resemblesOurs(k) {
		return Finding{}, false
	}
	idle := func(why, fix string) (Finding, bool) {
		f := At(p, Note, strings.TrimSuffix(notActedOn+": "+why, ": "), fix)
		f.Idle = true
		if addressed {
			f.Level = Warning
		}
		return f, true
	}
	known, isKnown := g.find(k)
	if isKnown && known.Part == springkeys.PartLoader {
		return Finding{}, false
	}
	if k.matches([]string{"spring", "kafka", "**"}) || k.matches([]string{"spring", "rabbitmq", "**"}) {
		return idle(onlyForTheBus, joinTheBus(r.Snapshot()))
	}
	if why, fix := inactive(r.Snapshot(), part, known); isKnown && why != "" {
		if strings.HasSuffix(known.Key, ".enabled") && isOff(p) {
			return Finding{}, false // it turns off what is off
		}
		return idle(why, fix)
	}
	if a, ok := adviceFor(k); ok {
		if a.ifOn && isOff(p) {
			return Finding{}, false
		}
		addressed = addressed || a.matters
		return idle(a.why, a.fix)
	}
	if guess, ok := g.guess(k, addressed); ok && (addressed || g.resemblesOurs(k)) {
		why := "it looks misspelt"
		if guess.moved {
			why = "it looks misindented, with a level too many or too few"
		}
		f := At(p, Warning, notActedOn+": "+why, "write "+strings.Join(guess.keys, " or "))
		f.Misspelt = true
		return f, true
	}
	switch {
	case !spring:
		return Finding{}, false
	case k.matches([]string{"logging", "level", "**"}):
		return idle("it names a Java library", "virga's own loggers are under logging.level.virga")
	case k.matches([]string{"management", "metrics", "distribution", "**"}):
		return idle("only the buckets of http.server.requests, http.client.requests and spring.cloud.gateway.requests are configured", "")
	case isKnown:
		return idle("it has no effect with the other keys as they are", "")
	case p.Line == 0: // a flag or a variable has no indentation to get wrong
	case g.isSection(k) && p.Value == "":
		return idle("it is a section with nothing in it", "indent its keys below it, or remove it")
	case g.isSection(k):
		return idle("it is a section, and takes keys rather than a value", "check the indentation, and that a space follows each colon")
	}
	why := ""
	if family := g.unknownFamily(k); family != "" {
		why = "it reads nothing under " + family
	}
	return idle(why, "read it in your code with configcenter.Bind and declare it with svc.ClaimKeys, or remove it once no Java service reads this file")
}

// IsSpringKey reports whether p is meant for Spring or virga, and is not one of
// the application's own keys.
func IsSpringKey(p configcenter.Property) bool {
	if springkeys.Addressed(p.Key) {
		return true
	}
	// Any program's variables may start with these words.
	root, rest, _ := strings.Cut(props.Canonical(p.Key), ".")
	isGRPCSpring := root == "grpc" && (strings.HasPrefix(rest, "server.") || strings.HasPrefix(rest, "client."))
	return rest != "" && (slices.Contains(springRoots, root) || isGRPCSpring) && !strings.HasPrefix(p.Source, "environment variable ")
}

// springRoots are the first levels of Spring's keys outside Spring Cloud.
var springRoots = []string{"spring", "server", "management", "logging", "security", "endpoints", "springdoc", "turbine", "resilience4j"}

// Flags reports the flags that other servers take, and virga's spell as keys.
func Flags(s *configcenter.Snapshot) []Finding {
	var findings []Finding
	for p := range s.All("") {
		if p.Source != "command line" || s.Referenced(p) {
			continue
		}
		if key := meantFlags[props.Canonical(p.Key)]; key != "" {
			findings = append(findings, At(p, Warning, notActedOn, "write --"+key))
		}
	}
	return findings
}

var meantFlags = map[string]string{
	"port": springkeys.KeyPort, "serverport": springkeys.KeyPort,
	"host": springkeys.KeyAddress, "addr": springkeys.KeyAddress, "address": springkeys.KeyAddress, "bind": springkeys.KeyAddress,
	"profile": "spring.profiles.active", "profiles": "spring.profiles.active", "config": "spring.config.location",
}

func isOff(p configcenter.Property) bool {
	on, err := p.Bool()
	return err == nil && !on
}

// inactive says why a key that virga knows was not read.
func inactive(s *configcenter.Snapshot, part springkeys.Part, known springkeys.KnownKey) (why, fix string) {
	chooser, consul := springkeys.ConsulChosenBy(s)
	under := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(known.Key, prefix) })
	}
	switch {
	case part == springkeys.PartGateway && under("virga.gateway.routes."):
		return "there is no route of this name", "declare the route, even an automatic one"
	case known.Part != springkeys.PartService && known.Part != part:
		return "only " + cmp.Or(serverNames[known.Part], "the "+string(known.Part)) + " reads it", ""
	case under("spring.cloud.consul.", "virga.consul.") && !consul:
		return "Consul is not in use, since spring.cloud.consul.host has no default", "to use Consul, set spring.cloud.consul.host"
	case under("spring.cloud.kubernetes."):
		return "that part of Kubernetes is not in use",
			"set " + springkeys.KeyKubernetesDiscovery + "=true or spring.config.import=kubernetes:; a service also lists kubernetes.Module()"
	case under(springkeys.NacosKeys, "virga.nacos.", "spring.cloud.loadbalancer.nacos."):
		return "this part of Nacos is not in use, or its imports take the place of this key",
			"to use Nacos, set spring.cloud.nacos.server-addr; a service also lists nacos.Module()"
	case under("spring.grpc."):
		return "gRPC is not in use, or another key takes the place of this one", "to call or serve gRPC, add rpc.Module() to service.App.Modules"
	case under("spring.cloud.bus.ack."):
		return "only a bus on RabbitMQ or Kafka reads it; on NATS, acknowledgements go only to those who ask", ""
	case under("spring.cloud.stream."):
		return onlyForTheBus, joinTheBus(s)
	case under("eureka.") && consul:
		return "the registry is Consul, since " + chooser.Key + " is set", ""
	case part == springkeys.PartGateway && under("feign.", "spring.cloud.openfeign."):
		return "like Zuul, the gateway takes only Ribbon's keys", "use ribbon.* or SERVICE.ribbon.*"
	case under("spring.security.oauth2.client.", "spring.cloud.openfeign.oauth2.", "virga.client.services.*.oauth2."):
		return "calls get a token only from a module, and only for the services that are named for it", giveCallsTokens
	}
	return "", ""
}

var serverNames = map[springkeys.Part]string{springkeys.PartConfig: "the config server", springkeys.PartBus: "the bus server", springkeys.PartDev: "virga dev"}

// roots are the first levels of Spring's and virga's keys.
var roots = []string{"spring", "server", "management", "logging", "security", "eureka", "hystrix", "ribbon", "feign", "zuul", "virga"}

// misplacedService reports whether the name before .ribbon. is that of a
// section into which ribbon was indented by mistake.
func misplacedService(name string) bool {
	root, rest, _ := strings.Cut(props.Canonical(name), ".")
	// A service may well be called eureka or security, but not spring.
	return slices.Contains(roots, root) && (rest != "" || slices.Contains([]string{"spring", "hystrix", "ribbon", "feign"}, root))
}

func misplacedRibbon(p configcenter.Property) (Finding, bool) {
	service, rest, found := strings.Cut(p.Key, ".ribbon.")
	if !found || !misplacedService(service) || strings.HasPrefix(p.Source, "environment variable ") {
		return Finding{}, false
	}
	return At(p, Warning, "this looks misindented: it is taken for the key of a service called "+service, "write ribbon."+rest+", or put only a service's name before that"), true
}

// misspeltDefault finds the like of hystrix.command.defsult, which is read as a name.
func misspeltDefault(p configcenter.Property) (Finding, bool) {
	k := parseKey(p.Key)
	for i := 2; i < len(k.levels)-1; i++ {
		if name := k.levels[i]; takesDefault[k.levels[i-1]] && name != "default" && newWord(name).near(newWord("default")) {
			taken := k.written[i]
			k.written[i] = "default"
			return At(p, Warning, "this looks misspelt: it applies only to something called "+taken, "write "+strings.Join(k.written, ".")), true
		}
	}
	return Finding{}, false
}

// Registry reports the keys of a registry that cannot work as they are meant to.
func Registry(s *configcenter.Snapshot) []Finding { return append(idleEureka(s), movedHealth(s)...) }

// idleEureka reports Eureka keys that do nothing for want of a registry's URL,
// which Spring would have assumed. Package springkeys reads them regardless.
func idleEureka(s *configcenter.Snapshot) []Finding {
	for _, key := range []string{"eureka.client.enabled", "spring.cloud.discovery.enabled"} {
		if p, ok := s.Lookup(key); ok && (p.Err != nil || isOff(p)) {
			return nil
		}
	}
	register, _ := s.Lookup("eureka.client.register-with-eureka")
	fetch, _ := s.Lookup("eureka.client.fetch-registry")
	_, consul := springkeys.ConsulChosenBy(s)
	_, nacos := springkeys.NacosDiscoveryChosenBy(s)
	if consul || nacos || springkeys.KubernetesDiscovery(s) || isOff(register) && isOff(fetch) || len(s.Names("eureka.client.service-url")) > 0 {
		return nil
	}
	// The lowest source is the one that most programs share.
	var last configcenter.Property
	for p := range s.All("eureka") {
		if p.Source != last.Source && !strings.HasPrefix(props.Canonical(p.Key), "eureka.server.") {
			last = p
		}
	}
	if last.Key == "" {
		return nil
	}
	return []Finding{At(last, Warning, "no registry is in use: Eureka's keys are set but its URL is not, and unlike Spring, virga assumes none",
		"set eureka.client.service-url.defaultZone, here, in the environment or, for a config repository, in each service's own files; Spring's default is http://localhost:8761/eureka/")}
}

// Imports reports the imports whose scheme is neither one of virga's nor that of one of
// the sources.
func Imports(s *configcenter.Snapshot, sources []configcenter.Source) (findings []Finding) {
	schemes := []string{"configserver", "consul", "kubernetes", "nacos"}
	for _, source := range sources {
		if imported, ok := source.(configcenter.ImportedSource); ok {
			schemes = append(schemes, imported.Scheme())
		}
	}
	for _, i := range s.Imports() {
		if slices.Contains(schemes, i.Scheme) {
			continue
		}
		f := At(i.Property, Error, "refused at start: virga cannot import from "+i.Scheme+":",
			"add a module that can, or move those keys to a config server, Consul or a file")
		if i.Optional {
			f.Level, f.Message, f.Idle = Warning, "virga cannot import from "+i.Scheme+":, so those keys are missing", true
		}
		findings = append(findings, f)
	}
	return findings
}

// joinTheBus returns the advice for a broker's key that is not read.
func joinTheBus(s *configcenter.Snapshot) string {
	if springkeys.BusRequired(s) {
		return ""
	}
	return "if the broker carries Spring Cloud Bus, set spring.cloud.bus.enabled=true and no virga.bus.url; a service also lists rabbitmq.Module() or kafka.Module()"
}
