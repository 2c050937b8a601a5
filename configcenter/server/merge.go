package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

// A setting is a property after merging.
type setting struct {
	props.Property
	source *source
}

// merge returns each key once, with its highest value, where it first appears.
// A list comes whole from the highest source that has it.
func merge(sources []source) []setting {
	owner := map[string]int{} // of each list
	for _, src := range sources {
		for _, p := range src.properties {
			if list, _, ok := strings.Cut(p.Key, "[0]"); ok {
				owner[list] = 0
			}
		}
	}
	for i, src := range sources {
		for _, p := range src.properties {
			if list, ok := outermost(owner, p.Key); ok {
				owner[list] = i
			}
		}
	}
	var merged []setting
	position := map[string]int{}
	for i, src := range sources {
		for _, p := range src.properties {
			if list, ok := outermost(owner, p.Key); ok && owner[list] != i {
				continue
			}
			if at, ok := position[p.Key]; ok {
				merged[at] = setting{p, &sources[i]}
			} else {
				position[p.Key] = len(merged)
				merged = append(merged, setting{p, &sources[i]})
			}
		}
	}
	return merged
}

// outermost returns the list that key is, or is a part of.
func outermost(lists map[string]int, key string) (string, bool) {
	for i := range len(key) + 1 {
		if i == len(key) || key[i] == '[' {
			if _, ok := lists[key[:i]]; ok {
				return key[:i], true
			}
		}
	}
	return "", false
}

// newResolver knows only the served properties, never the server's own
// environment.
func newResolver(merged []setting, sources []source, share props.Share) *props.Resolver {
	values := make(map[string]props.Value, len(merged))
	for _, s := range merged {
		values[s.Key] = s.value()
	}
	// Any other spelling finds the highest source that has one.
	relaxed := make(map[string]string, len(merged))
	for _, src := range sources {
		for _, p := range src.properties {
			relaxed[props.Canonical(p.Key)] = p.Key
		}
	}
	return &props.Resolver{Lenient: true, Share: share, Lookup: func(name string) (props.Value, bool) {
		v, ok := values[name]
		if key, found := relaxed[props.Canonical(name)]; !ok && found {
			v, ok = values[key]
		}
		return v, ok
	}}
}

func (s setting) value() props.Value {
	return props.Value{Key: s.Key, Text: s.Value, Literal: s.source.decrypted[s.Key]}
}

func resolveAll(merged []setting, sources []source, share props.Share) error {
	if !slices.ContainsFunc(merged, func(s setting) bool { return strings.Contains(s.Value, "${") }) {
		return nil
	}
	r := newResolver(merged, sources, share)
	for i, s := range merged {
		v, err := r.Resolve(s.value())
		if err != nil {
			return fmt.Errorf("%s:%d: %.200s: %w", s.source.name, s.Line, s.Key, err)
		}
		merged[i].Value = v.Text
	}
	return nil
}
