package springkeys

import (
	"regexp"
	"time"

	"github.com/virga/virga/access"
)

// hashedPassword matches the ids of Spring Security's password encoders.
var hashedPassword = regexp.MustCompile(`^\{(bcrypt|(pbkdf2|scrypt|argon2)(@\w+)?|sha256|ldap|MD[45]|SHA-(1|256))\}`)

// Access reads who may manage a service or use one of virga's servers.
func Access(r *Reader) access.Policy {
	p := access.Policy{
		Username:  Or(r, "", Text, "spring.security.user.name", "security.user.name"),
		Password:  Or(r, "", Text, KeyPassword, "security.user.password"),
		Anonymous: Or(r, false, Bool, KeyAnonymous),
	}
	p.Hosts, _ = List(r, Text, "virga.security.hosts")
	// The peers of one machine's registry know each other by these names.
	if host, ok := r.Snapshot().Lookup("eureka.instance.hostname"); ok && host.Err == nil {
		p.Hosts = append(p.Hosts, host.Value)
	}
	if p.Username != "" && p.Password == "" {
		r.Failf(KeyPassword, "a user name is set, so a password must be too")
	}
	// Taken as written, the hash itself would be the password.
	if given, _ := r.Lookup(KeyPassword, "security.user.password"); hashedPassword.MatchString(given.Value) {
		r.Fail(given.Errorf("a hashed password is not supported; give the password itself, from a variable or as {cipher}"))
	}
	return p
}

// ManagementConfig holds how a running service is watched and stopped.
type ManagementConfig struct {
	Endpoints Endpoints
	Health    HealthConfig
	Logging   LoggingConfig

	HealthInterval, HealthTimeout time.Duration
	// Linger is how long a stopping service keeps serving, and DrainTimeout how
	// long it then waits for requests in flight. Nil leaves each to the service.
	Linger, DrainTimeout *time.Duration
}

// Management reads the keys of management, logging and shutdown.
func Management(r *Reader) ManagementConfig {
	const ms = time.Millisecond
	e := endpoints(r)
	return ManagementConfig{
		Endpoints:      e,
		Health:         health(r, e),
		Logging:        Logging(r),
		HealthInterval: Or(r, 5*time.Second, Duration(ms, ms), "virga.health.interval"),
		HealthTimeout:  Or(r, 3*time.Second, Duration(ms, ms), "virga.health.timeout"),
		Linger:         Opt(r, Duration(ms, 0), "virga.shutdown.linger"),
		DrainTimeout:   Opt(r, Duration(ms, 0), "spring.lifecycle.timeout-per-shutdown-phase"),
	}
}

// AnonymousMetrics reports whether Prometheus may scrape without credentials. It has none
// for a pod that it finds by its annotations.
func AnonymousMetrics(r *Reader) bool { return Or(r, false, Bool, "virga.security.anonymous-metrics") }
