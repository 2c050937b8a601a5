package springkeys

import (
	"cmp"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/resilience"
)

// Origins finds the properties behind the settings of calls, so that a
// diagnosis can point at them. A property with no Key stands for a default.
type Origins struct {
	keys     callKeys
	edge     bool
	commands map[string]hystrixName // those with a timeout, by folded name
	// entries holds Resilience4j's entries, by folded name.
	entries map[module]map[string]entry
	// Commands names the commands that have a timeout or an instance of their own, as written.
	Commands []string
}

// CallOrigins holds the properties that shape the calls to one service.
type CallOrigins struct {
	Connect, Read, SameInstance, NextInstance, AllMethods configcenter.Property
	// OwnConnect and OwnRead are the service's own Ribbon keys, which Feign's
	// may have outranked.
	OwnConnect, OwnRead configcenter.Property
}

// NewOrigins follows [Client], or for an edge [GatewayClient].
func NewOrigins(s *configcenter.Snapshot, edge bool) *Origins {
	o := &Origins{keys: newCallKeys(NewReader(s), edge), edge: edge, commands: map[string]hystrixName{}}
	for _, name := range s.Names("hystrix.command", commandTimeout) {
		key := names.FoldCommand(name)
		if o.commands[key] == nil && key != resilience.Default {
			o.Commands = append(o.Commands, name)
		}
		o.commands[key] = append(o.commands[key], name)
	}
	o.entries = map[module]map[string]entry{}
	r, listed := o.keys.Reader, map[string]bool{"": true}
	configsApply := Or(r, true, Bool, cloudBreaker+"enabled")
	for _, m := range []module{timeLimiterModule, retryModule, breakerModule} {
		o.entries[m] = map[string]entry{}
		for _, e := range m.entries(r, configsApply && m != retryModule) {
			key := names.FoldCommand(e.name)
			o.entries[m][key] = e
			if !listed[key] && o.commands[key] == nil && (e.isInstance || m == timeLimiterModule) {
				o.Commands, listed[key] = append(o.Commands, e.name), true
			}
		}
	}
	return o
}

// CommandOrigins holds Resilience4j's properties that shape a command's calls.
type CommandOrigins struct {
	Attempts, Wait, SlowCall configcenter.Property
}

// entry returns a module's entry for a name, or with no name its default. That does not
// apply to the command that a gateway has for a whole service.
func (o *Origins) entry(m module, name string, wholeService bool) (entry, bool) {
	e, ok := o.entries[m][names.FoldCommand(name)]
	return e, ok && (name != "" || !o.edge || !wholeService)
}

// Command returns the origins for a command in a group, or with no name for the
// group's own.
func (o *Origins) Command(name, group string) CommandOrigins {
	first := func(m module, property string) configcenter.Property {
		for _, n := range []string{cmp.Or(name, group), cmp.Or(group, name), ""} {
			if e, ok := o.entry(m, n, name == ""); ok {
				return o.First(e.keys(property)...)
			}
		}
		return configcenter.Property{}
	}
	return CommandOrigins{
		Attempts: first(retryModule, "max-attempts"), Wait: first(retryModule, "wait-duration"),
		SlowCall: first(breakerModule, "slow-call-duration-threshold"),
	}
}

// Call returns the origins for a service, or with no name for all others.
func (o *Origins) Call(service string) CallOrigins {
	k := o.keys
	k.name = service
	c := CallOrigins{
		Connect: o.First(k.connectTimeout()...), Read: o.First(k.readTimeout()...),
		SameInstance: o.First(k.sameInstance()...),
		NextInstance: o.First(k.nextInstance()...),
		AllMethods:   o.First(k.allMethods()...),
	}
	if service != "" {
		c.OwnConnect, c.OwnRead = o.First(k.ribbon("ConnectTimeout")[0]), o.First(k.ribbon("ReadTimeout")[0])
	}
	return c
}

// Timeout returns the origin of a command's timeout.
func (o *Origins) Timeout(name, group string) configcenter.Property {
	var keys []string
	for _, n := range []string{cmp.Or(name, group), cmp.Or(group, name), ""} {
		if e, ok := o.entry(timeLimiterModule, n, name == ""); ok {
			return o.First(append(keys, e.keys("timeout-duration")...)...)
		}
		keys = append(keys, o.commands[names.FoldCommand(cmp.Or(n, resilience.Default))].under("hystrix.command")(commandTimeout)...)
	}
	return o.First(keys...)
}

// First returns the first of the keys that has a value.
func (o *Origins) First(keys ...string) configcenter.Property {
	p, _ := o.keys.Lookup(keys...)
	return p
}
