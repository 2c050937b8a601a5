// Package check checks one configuration: its keys, and the time budgets of its
// calls. Running services and "virga doctor" share it, so it links no server.
package check

import (
	"context"
	"log/slog"
	"sync"

	"github.com/virga/virga/configcenter"
)

// A Level says how much a finding matters.
type Level int

const (
	// Note is worth knowing, and may well be meant.
	Note Level = iota
	// Warning is probably not what was meant.
	Warning
	// Error is a contradiction, or a value that is refused.
	Error
)

func (l Level) String() string { return [...]string{"note", "warning", "error"}[l] }

// MarshalText gives the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// A Finding is one thing to say about one key. It holds no secret.
type Finding struct {
	Level   Level  `json:"level"`
	Source  string `json:"source,omitempty"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Idle means that the only complaint is that the key has no effect here.
	Idle bool `json:"-"`
	// Misspelt means that the key has no effect anywhere.
	Misspelt bool `json:"-"`
}

// At returns a finding about p.
func At(p configcenter.Property, level Level, message, fix string) Finding {
	return Finding{Level: level, Source: p.Source, Line: p.Line, Key: p.Key, Message: message, Fix: fix}
}

// Origin returns "source:line", or the source alone.
func (f Finding) Origin() string {
	return configcenter.Property{Source: f.Source, Line: f.Line}.Origin()
}

// MaxListed is the most keys of one family that are reported one by one.
const MaxListed = 3

// family is the same for keys that have no effect for the same reason.
func (f Finding) family() Finding {
	if f.Idle {
		return Finding{Level: f.Level, Message: f.Message, Fix: f.Fix}
	}
	return f
}

// Group puts together the items that have the same key, in the order of the first
// of each.
func Group[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		if i, ok := index[keyOf(item)]; ok {
			groups[i] = append(groups[i], item)
		} else {
			index[keyOf(item)], groups = len(groups), append(groups, []T{item})
		}
	}
	return groups
}

// Follow logs the findings of a configuration now, and after each change those
// that are new. The function returned ends that.
func Follow(config *configcenter.Config, log *slog.Logger, find func(*configcenter.Snapshot) []Finding) (stop func()) {
	var mu sync.Mutex
	var said map[Finding]bool
	report := func([]string) {
		mu.Lock()
		defer mu.Unlock()
		current := map[Finding]bool{}
		var news []Finding
		for _, f := range find(config.Snapshot()) {
			gist := Finding{Key: f.Key, Message: f.Message} // a line that moves is no news
			if !said[gist] && !current[gist] {
				news = append(news, f)
			}
			current[gist] = true
		}
		said = current
		for _, family := range Group(news, Finding.family) {
			if len(family) > MaxListed {
				family[0].Log(log.With("more", len(family)-1))
				continue
			}
			for _, f := range family {
				f.Log(log)
			}
		}
	}
	stop = config.OnChange(report)
	report(nil)
	return stop
}

// Log writes the finding. Even an Error is logged as a warning, since the
// service runs on.
func (f Finding) Log(log *slog.Logger) {
	level, attrs := slog.LevelWarn, []slog.Attr{slog.String("key", f.Key), slog.String("origin", f.Origin())}
	if f.Level == Note {
		level = slog.LevelInfo
	}
	if f.Fix != "" {
		attrs = append(attrs, slog.String("fix", f.Fix))
	}
	log.LogAttrs(context.Background(), level, f.Message, attrs...)
}
