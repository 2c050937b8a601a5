package springkeys

import (
	"log/slog"
	"slices"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/names"
)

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
	return p
}

// ManagementConfig holds how a running service is watched and stopped.
type ManagementConfig struct {
	Include, Exclude []string // endpoints, folded; no Include means all

	HealthInterval, HealthTimeout time.Duration
	// Linger is how long a stopping service keeps serving, and DrainTimeout how
	// long it then waits for requests in flight. Nil leaves each to the service.
	Linger, DrainTimeout *time.Duration

	LogLevel slog.Level
	LogJSON  bool
}

// Exposes reports whether the named endpoint is served.
func (c ManagementConfig) Exposes(endpoint string) bool {
	lists := func(list []string) bool {
		return slices.Contains(list, "*") || slices.Contains(list, names.Fold(endpoint))
	}
	return (len(c.Include) == 0 || lists(c.Include)) && !lists(c.Exclude)
}

// Management reads the keys of management, logging and shutdown.
func Management(r *Reader) ManagementConfig {
	const ms = time.Millisecond
	c := ManagementConfig{
		HealthInterval: Or(r, 5*time.Second, Duration(ms, ms), "virga.health.interval"),
		HealthTimeout:  Or(r, 3*time.Second, Duration(ms, ms), "virga.health.timeout"),
		Linger:         Opt(r, Duration(ms, 0), "virga.shutdown.linger"),
		DrainTimeout:   Opt(r, Duration(ms, 0), "spring.lifecycle.timeout-per-shutdown-phase"),
		LogLevel: Or(r, slog.LevelInfo, OneOf(map[string]slog.Level{
			"all": slog.LevelDebug, "trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
			"warn": slog.LevelWarn, "error": slog.LevelError, "fatal": slog.LevelError, "off": slog.LevelError + 4,
		}), "logging.level.root"),
		LogJSON: Or(r, "", Text, "logging.structured.format.console") != "",
	}
	folded := From(func(name string) (string, error) { return names.Fold(name), nil })
	c.Include, _ = List(r, folded, "management.endpoints.web.exposure.include")
	c.Exclude, _ = List(r, folded, "management.endpoints.web.exposure.exclude")
	return c
}
