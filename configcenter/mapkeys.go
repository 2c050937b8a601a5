package configcenter

import (
	"reflect"
	"strings"

	"github.com/virga/virga/internal/names"
	"github.com/virga/virga/internal/props"
)

// A group is one entry of a map.
type group struct {
	name string
	view view
}

// groups divides a view into the entries of a map with values of type elem,
// which already has the known keys.
//
// Names that differ only in spelling are one entry, so that a profile, a flag
// or a variable can reach it, unless a single source uses both spellings.
func (v view) groups(elem reflect.Type, known []string) []*group {
	type spelling struct {
		fold string
		rank int
	}
	type member struct {
		name string
		cursor
	}
	var members []member
	spelt, distinct := map[spelling]string{}, map[string]bool{}
	cut := keyCutter(elem)
	for _, c := range v {
		name, c, ok := cut(c)
		if !ok {
			continue
		}
		members = append(members, member{name, c})
		at := spelling{props.Canonical(name), c.rank}
		if other, ok := spelt[at]; ok && other != name && !c.env {
			distinct[at.fold] = true
		}
		spelt[at] = name
	}

	var groups []*group
	byName, byFold, defaults := map[string]*group{}, map[string]*group{}, map[string]string{}
	for _, name := range known {
		defaults[props.Canonical(name)], defaults[names.Fold(name)] = name, name
	}
	for _, m := range members {
		id, fold := props.Canonical(m.name), names.Fold(m.name)
		if distinct[id] {
			id = "=" + m.name
		} else if name, ok := defaults[id]; ok {
			m.name = name
		} else if name, ok := defaults[fold]; ok && m.env {
			m.name = name
		}
		g := byName[id]
		if m.env && byFold[fold] != nil {
			g = byFold[fold]
		}
		if g == nil {
			g = &group{name: m.name}
			byName[id], byFold[fold] = g, g
			groups = append(groups, g)
		}
		g.view = append(g.view, m.cursor)
	}
	return groups
}

// keyCutter returns what finds the key of a map entry of type elem. For plain
// values and lists the key may hold dots, as in logging.level.org.example.
func keyCutter(elem reflect.Type) func(cursor) (string, cursor, bool) {
	scalar, list := isScalar(elem), elem.Kind() == reflect.Slice || elem.Kind() == reflect.Array
	var fields []string
	if !scalar && elem.Kind() == reflect.Struct {
		for _, f := range reflect.VisibleFields(elem) {
			if key := fieldKey(f); key != "" {
				fields = append(fields, key)
			}
		}
	}
	return func(c cursor) (string, cursor, bool) {
		if c.env {
			if name, after, ok := c.cutName(fields); ok && !scalar && !list || len(fields) > 0 {
				return name, after, ok
			}
		}
		name, c, ok := c.cutName(nil)
		parts := []string{name}
		for c.rest != "" && (scalar || list) {
			element, rest := props.Cut(c.rest)
			if !scalar && props.IsIndex(element) {
				break
			}
			parts, c.rest = append(parts, element), rest
		}
		return strings.Join(parts, "."), c, ok
	}
}
