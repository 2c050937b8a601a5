package springkeys

import (
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/resilience"
)

// A module is one section of Resilience4j's keys, with its instances and configs.
type module struct {
	prefix string
	// properties, with spaces between, tell where a name ends in a variable.
	properties string
}

const backoffProperties = "enable-exponential-backoff exponential-backoff-multiplier enable-randomized-wait randomized-wait-factor "

var (
	breakerModule = module{"resilience4j.circuitbreaker", backoffProperties +
		"sliding-window-type sliding-window-size minimum-number-of-calls failure-rate-threshold slow-call-rate-threshold " +
		"slow-call-duration-threshold permitted-number-of-calls-in-half-open-state automatic-transition-from-open-to-half-open-enabled " +
		"max-wait-duration-in-half-open-state transition-to-state-after-wait-duration wait-duration-in-open-state initial-state " +
		"exponential-max-wait-duration-in-open-state record-exceptions ignore-exceptions record-failure-predicate " +
		"register-health-indicator allow-health-indicator-to-fail"}
	timeLimiterModule = module{"resilience4j.timelimiter", "timeout-duration cancel-running-future"}
	retryModule       = module{"resilience4j.retry", backoffProperties +
		"max-attempts wait-duration exponential-max-wait-duration retry-exceptions ignore-exceptions retry-exception-predicate"}
	rateLimiterModule = module{"resilience4j.ratelimiter", "limit-for-period limit-refresh-period timeout-duration"}
	bulkheadModule    = module{"resilience4j.bulkhead", "max-concurrent-calls max-wait-duration"}
	threadPoolModule  = module{"resilience4j.thread-pool-bulkhead", "max-thread-pool-size core-thread-pool-size queue-capacity keep-alive-duration"}
)

// An entry is an instance or a config, with the configs that it inherits from.
type entry struct {
	r          *Reader
	module     module
	name       string // empty for the default config
	isInstance bool
	prefixes   []string // its own first
}

func (m module) names(r *Reader, section string) []string {
	return r.Names(m.prefix+"."+section, strings.Fields(m.properties+" base-config event-consumer-buffer-size")...)
}

// entries returns the module's instances and, if asked, the configs whose names no
// instance has.
func (m module) entries(r *Reader, withConfigs bool) (all []entry) {
	configs := m.names(r, "configs")
	taken := map[string]bool{}
	add := func(e entry, prefix string) {
		if folded := names.FoldCommand(e.name); !taken[folded] {
			taken[folded] = true
			e.r, e.module, e.prefixes = r, m, m.inheritance(r, prefix, configs)
			all = append(all, e)
		}
	}
	for _, name := range m.names(r, "instances") {
		add(entry{name: name, isInstance: true}, m.prefix+".instances."+name)
	}
	if !withConfigs {
		return all
	}
	for _, name := range configs {
		e := entry{name: name}
		if names.Fold(name) == resilience.Default {
			e.name = ""
		}
		add(e, m.prefix+".configs."+name)
	}
	return all
}

// inheritance returns prefix and those of its base configs, which end in the default.
func (m module) inheritance(r *Reader, prefix string, configs []string) []string {
	chain := []string{prefix}
	for {
		key := chain[len(chain)-1] + ".base-config"
		base, given := Get(r, Text, key)
		if !given {
			base = resilience.Default
		}
		i := slices.IndexFunc(configs, func(name string) bool { return names.Fold(name) == names.Fold(base) })
		if i < 0 {
			if given {
				r.Failf(key, "%s.configs has no config of this name", m.prefix)
			}
			return chain
		}
		next := m.prefix + ".configs." + configs[i]
		if slices.Contains(chain, next) {
			if given {
				r.Failf(key, "the base configs form a cycle")
			}
			return chain
		}
		chain = append(chain, next)
	}
}

// keys returns a property's key at each level of inheritance.
func (e entry) keys(property string) []string {
	keys := make([]string, len(e.prefixes))
	for i, prefix := range e.prefixes {
		keys[i] = prefix + "." + property
	}
	return keys
}

// from returns e without the levels above the first that sets a property.
func (e entry) from(property string) (entry, bool) {
	keys := e.keys(property)
	e.r.Accept(keys...)
	for i, key := range keys {
		if _, ok := e.r.Lookup(key); ok {
			e.prefixes = e.prefixes[i:]
			return e, true
		}
	}
	return e, false
}
