// Package brokers links RabbitMQ and Kafka into the virga command. It is apart from
// package servers, which users' tests import through servicetest.
package brokers

import (
	"fmt"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/kafka"
	"github.com/virga/virga/bus/rabbitmq"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

// Modules returns both modules. A service asks for a bus by listing one, which the
// command's users cannot do, so these are idle until spring.cloud.bus.enabled is true.
func Modules() []service.Module {
	modules := []service.Module{rabbitmq.Module(), kafka.Module()}
	for i, m := range modules {
		modules[i].ReadKeys, modules[i].Bus = ifRequired(m.ReadKeys), ifRequired(m.Bus)
	}
	return modules
}

func ifRequired[T any](fn func(service.Env) (T, error)) func(service.Env) (T, error) {
	return func(env service.Env) (none T, err error) {
		if !springkeys.BusRequired(env.Config) {
			return none, nil
		}
		return fn(env)
	}
}

// Transport returns the transport that s asks for, or nil if it asks for none.
func Transport(s *configcenter.Snapshot) (bus.Transport, error) {
	if err := checkChoice(s); err != nil {
		return nil, err
	}
	for _, m := range Modules() {
		if transport, err := m.Bus(service.Env{Config: s}); transport != nil || err != nil {
			return transport, err
		}
	}
	return nil, nil
}

func checkChoice(s *configcenter.Snapshot) error {
	brokers := springkeys.BusBrokers(springkeys.NewReader(s))
	if len(brokers) < 2 || !springkeys.BusRequired(s) {
		return nil
	}
	return fmt.Errorf("%s: set it to rabbit or kafka, since both %s and %s name a broker", springkeys.KeyDefaultBinder, brokers[0].Key, brokers[1].Key)
}

// ReadKeys reads the modules' keys, for tools that check a configuration without
// running it.
func ReadKeys(r *springkeys.Reader, part springkeys.Part) {
	if part == springkeys.PartBus {
		return
	}
	if part != springkeys.PartService { // which may list only one module
		r.Fail(checkChoice(r.Snapshot()))
	}
	for _, m := range Modules() {
		r.Adopt(m.ReadKeys(service.Env{Config: r.Snapshot()}))
	}
}
