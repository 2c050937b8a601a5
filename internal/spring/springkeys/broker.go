package springkeys

import (
	"cmp"
	"slices"
	"strings"
)

const (
	streamKeys = "spring.cloud.stream."
	// KeyDefaultBinder chooses between brokers.
	KeyDefaultBinder = streamKeys + "default-binder"

	busInput  = streamKeys + "bindings.springCloudBusInput."
	busOutput = streamKeys + "bindings.springCloudBusOutput."
)

// A Broker is a RabbitMQ or Kafka cluster on which the keys would put the bus.
// Its module reads the rest of its keys.
type Broker struct {
	// Module is the name of the module, and of its package under bus.
	Module string
	// Key is the key that names the broker.
	Key string

	environment string // the prefix of the keys of a declared binder, or empty
}

// Keys returns the alternatives to read for keys, with the binder's own first.
func (b Broker) Keys(keys ...string) []string {
	if b.environment == "" {
		return keys
	}
	var all []string
	for _, key := range keys {
		all = append(all, b.environment+key)
	}
	return append(all, keys...)
}

// binderTypes are Spring Cloud Stream's binders for which there is a module.
var binderTypes = []struct {
	name, module string
	// keys show that a broker is meant, even if its host is left at localhost.
	keys []string
}{
	{"rabbit", "rabbitmq", []string{"spring.rabbitmq.addresses", "spring.rabbitmq.host", "spring.rabbitmq.port", "spring.rabbitmq.username"}},
	{"kafka", "kafka", []string{
		streamKeys + "kafka.binder.brokers", "spring.kafka.bootstrap-servers",
		"spring.kafka.consumer.bootstrap-servers", "spring.kafka.producer.bootstrap-servers",
		"spring.kafka.properties.bootstrap.servers", streamKeys + "kafka.binder.configuration.bootstrap.servers",
	}},
}

// BusBrokers returns the brokers that could carry the bus: that of the bus's
// binder if a key names one, and otherwise each that has an address. There are none
// if the bus is off or on NATS.
//
// It records no error, since these keys may be meant for another application.
func BusBrokers(r *Reader) []Broker {
	if !busOnBroker(r.snapshot) {
		return nil
	}
	chosen, _ := r.Lookup(busInput+"binder", busOutput+"binder", KeyDefaultBinder)
	name := cmp.Or(strings.TrimSpace(chosen.Value), onlyCandidate(r))
	binder := Broker{Key: chosen.Key}
	if name != "" {
		prefix := streamKeys + "binders." + name
		if kind, declared := r.Lookup(prefix + ".type"); declared {
			name, binder = strings.TrimSpace(kind.Value), Broker{Key: kind.Key, environment: prefix + ".environment."}
		}
	}
	hasItems := func(key string) bool {
		items, _ := r.snapshot.List(key)
		return len(items) > 0
	}
	var brokers []Broker
	for _, kind := range binderTypes {
		if name == kind.name {
			binder.Module = kind.module
			return []Broker{binder}
		}
		if i := slices.IndexFunc(kind.keys, hasItems); name == "" && i >= 0 {
			brokers = append(brokers, Broker{Module: kind.module, Key: kind.keys[i]})
		}
	}
	return brokers
}

// onlyCandidate returns the declared binder that Spring would take for the default,
// if there is just one.
func onlyCandidate(r *Reader) string {
	candidates := slices.DeleteFunc(slices.Clone(r.Names(streamKeys+"binders")), func(name string) bool {
		p, _ := r.Lookup(streamKeys + "binders." + name + ".default-candidate")
		isCandidate, err := p.Bool()
		return err == nil && !isCandidate
	})
	if len(candidates) != 1 {
		return ""
	}
	return candidates[0]
}

// checkBinder refuses a misspelling of rabbit or kafka, which would leave the program
// without a bus. Any other name may be a binder that only Java's services have.
func checkBinder(r *Reader) {
	chosen, _ := r.Lookup(busInput+"binder", busOutput+"binder", KeyDefaultBinder)
	name := strings.TrimSpace(chosen.Value)
	if len(r.Names(streamKeys+"binders."+name)) > 0 {
		return
	}
	for _, kind := range binderTypes {
		if name != kind.name && strings.HasPrefix(strings.ToLower(name), kind.name) {
			r.Fail(chosen.Errorf("there is no such binder; write %s, or declare it under %sbinders", kind.name, streamKeys))
		}
	}
}
