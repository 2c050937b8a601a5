// Package loglevel keeps the levels of named loggers, which inherit along the
// dots in their names as Logback's do.
package loglevel

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

// root is the name of the logger that all others inherit from.
const root = "ROOT"

var (
	names  = []string{"OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"}
	levels = []slog.Level{slog.LevelError + 4, slog.LevelError, slog.LevelWarn, slog.LevelInfo, slog.LevelDebug, slog.LevelDebug - 4}
)

// Names returns the names of the levels, the quietest first.
func Names() []string { return slices.Clone(names) }

// Parse reads a level as Spring spells it. YAML turns a bare off into false.
func Parse(text string) (slog.Level, error) {
	name := strings.ToUpper(strings.TrimSpace(text))
	if same, ok := map[string]string{"FALSE": "OFF", "FATAL": "ERROR", "ALL": "TRACE"}[name]; ok {
		name = same
	}
	if i := slices.Index(names, name); i >= 0 {
		return levels[i], nil
	}
	return 0, fmt.Errorf("%q is not one of trace, debug, info, warn, error, off", text)
}

func nameOf(level slog.Level) string { return names[slices.Index(levels, level)] }

// Settings are the levels that a configuration gives.
type Settings struct {
	// Levels are results of Parse, by the name of a logger or a group.
	Levels map[string]slog.Level
	// Groups list the loggers that one name stands for.
	Groups map[string][]string
}

// A Tree is a set of loggers. Its zero value has only the root, at INFO. It is
// safe for concurrent use.
type Tree struct {
	mu         sync.Mutex
	groups     map[string][]string
	configured map[string]slog.Level // by the latest Settings
	own        map[string]slog.Level // those, and what Set has changed since
	effective  map[string]*slog.LevelVar
}

// Level returns the level of a logger, which follows every later change.
func (t *Tree) Level(name string) *slog.LevelVar {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.add(canonical(name))
}

// Configure applies what differs between s and the previous settings. So a level
// given to Set lasts until the configuration changes that same logger.
func (t *Tree) Configure(s Settings) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups = s.Groups
	next := map[string]slog.Level{}
	for _, group := range slices.Sorted(maps.Keys(s.Groups)) {
		if level, ok := s.Levels[group]; ok {
			for _, name := range t.expand(group) {
				next[name] = level
			}
		}
	}
	for name, level := range s.Levels {
		next[canonical(name)] = level
	}
	for name := range t.configured {
		if _, kept := next[name]; !kept {
			t.set(name, nil)
		}
	}
	for name, level := range next {
		if was, ok := t.configured[name]; !ok || was != level {
			t.set(name, &level)
		}
	}
	t.configured = next
	t.update()
}

// Set gives a logger, or each one in a group, a result of Parse. With nil it
// inherits again.
func (t *Tree) Set(name string, level *slog.Level) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range t.expand(name) {
		t.set(name, level)
	}
	t.update()
}

// expand returns name and, if that is a group, its members.
func (t *Tree) expand(name string) []string {
	all := []string{canonical(name)}
	for _, member := range t.groups[name] {
		all = append(all, canonical(member))
	}
	return all
}

func (t *Tree) set(name string, level *slog.Level) {
	if level == nil {
		delete(t.own, name)
		return
	}
	t.add(name)
	t.own[name] = *level
}

// add makes a logger and its ancestors, unless they exist.
func (t *Tree) add(name string) *slog.LevelVar {
	if t.effective == nil {
		t.effective, t.own = map[string]*slog.LevelVar{root: {}}, map[string]slog.Level{}
	}
	for n := name; t.effective[n] == nil; n = parent(n) {
		t.effective[n] = new(slog.LevelVar)
		t.effective[n].Set(t.inherited(n))
	}
	return t.effective[name]
}

func (t *Tree) update() {
	for name, level := range t.effective {
		level.Set(t.inherited(name))
	}
}

func (t *Tree) inherited(name string) slog.Level {
	for ; name != root; name = parent(name) {
		if level, ok := t.own[name]; ok {
			return level
		}
	}
	return t.own[root] // zero is INFO
}

func parent(name string) string {
	if i := strings.LastIndexByte(name, '.'); i > 0 {
		return name[:i]
	}
	return root
}

func canonical(name string) string {
	if name == "" || strings.EqualFold(name, root) {
		return root
	}
	return name
}

// A Description is a logger or a group, in the shape of Spring Boot's endpoint.
type Description struct {
	Configured string   `json:"configuredLevel,omitempty"`
	Effective  string   `json:"effectiveLevel,omitempty"`
	Members    []string `json:"members,omitempty"`
}

// Describe returns every logger and every group.
func (t *Tree) Describe() (loggers, groups map[string]Description) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(root)
	configured := func(name string) string {
		if level, ok := t.own[name]; ok || name == root {
			return nameOf(level)
		}
		return ""
	}
	loggers, groups = map[string]Description{}, map[string]Description{}
	for name, level := range t.effective {
		loggers[name] = Description{Configured: configured(name), Effective: nameOf(level.Level())}
	}
	for name, members := range t.groups {
		groups[name] = Description{Configured: configured(name), Members: members}
		delete(loggers, name)
	}
	return loggers, groups
}
