package springkeys

import (
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/resilience"
)

// Origins finds the properties behind the settings of calls, so that a
// diagnosis can point at them. A property with no Key stands for a default.
type Origins struct {
	keys     callKeys
	commands map[string]hystrixName // those with a timeout, by folded name
	// Commands names the commands that have a timeout of their own, as written.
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
	o := &Origins{keys: newCallKeys(NewReader(s), edge), commands: map[string]hystrixName{}}
	for _, name := range s.Names("hystrix.command", commandTimeout) {
		key := names.FoldCommand(name)
		if o.commands[key] == nil && key != resilience.Default {
			o.Commands = append(o.Commands, name)
		}
		o.commands[key] = append(o.commands[key], name)
	}
	return o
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
	for _, n := range []string{name, group, resilience.Default} {
		keys = append(keys, o.commands[names.FoldCommand(n)].under("hystrix.command")(commandTimeout)...)
	}
	return o.First(keys...)
}

// First returns the first of the keys that has a value.
func (o *Origins) First(keys ...string) configcenter.Property {
	p, _ := o.keys.Lookup(keys...)
	return p
}
