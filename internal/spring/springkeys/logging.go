package springkeys

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/virga/virga/internal/telemetry/loglevel"
)

// LoggingConfig holds the levels and the format of the log.
type LoggingConfig struct {
	Levels loglevel.Settings
	JSON   bool
}

// javaLoggers are those of common Java libraries, and Spring Boot's groups of them.
var javaLoggers = []string{"org.springframework", "org.apache", "org.hibernate", "com.netflix", "reactor", "web", "sql"}

// Logging reads the keys of the log.
func Logging(r *Reader) LoggingConfig {
	const level, group = "logging.level", "logging.group"
	c := LoggingConfig{
		Levels: loglevel.Settings{Levels: map[string]slog.Level{}, Groups: map[string][]string{}},
		JSON:   Or(r, "", Text, "logging.structured.format.console") != "",
	}
	r.ask(group + ".*")
	for _, name := range r.Names(group) {
		c.Levels.Groups[name], _ = List(r, Text, group+"."+name)
	}
	r.ask(level + ".root")
	r.ask(level + ".*")
	for p := range r.snapshot.All(level) {
		name := nameUnder(level, p.Key)
		isJava := slices.ContainsFunc(javaLoggers, func(java string) bool { return strings.HasPrefix(name+".", java+".") })
		if name == "" || isJava && c.Levels.Groups[name] == nil {
			continue // left to be reported
		}
		r.mark(p)
		if isSet(p) {
			value, err := From(loglevel.Parse)(p)
			r.Fail(err)
			c.Levels.Levels[name] = value
		}
	}
	return c
}
