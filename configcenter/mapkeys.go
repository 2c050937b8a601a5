package configcenter

import (
	"slices"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// A group is one entry of a map.
type group struct {
	name string
	view view
}

// groups divides a view into the entries of a map with values of some shape,
// which already has the known keys.
//
// Names that differ only in spelling are one entry, so that a profile, a flag
// or a variable can reach it, unless a single source uses both spellings.
func (v view) groups(of *shape, known []string) []group {
	type spelling struct {
		id   string
		rank int
	}
	runs := v.runs(of)
	ids := make([]string, len(runs))
	spelt, distinct := make(map[spelling]string, len(runs)), map[string]bool{}
	variables := false
	for i, run := range runs {
		first := run.view[0]
		ids[i], variables = props.Canonical(run.name), variables || first.env
		at := spelling{ids[i], first.rank}
		if other, ok := spelt[at]; ok && other != run.name && !first.env {
			distinct[at.id] = true
		}
		spelt[at] = run.name
	}

	groups := runs[:0]
	byID, byFold, defaults := make(map[string]int, len(runs)), map[string]int{}, map[string]string{}
	for _, name := range known {
		defaults[props.Canonical(name)], defaults[names.Fold(name)] = name, name
	}
	for i, run := range runs {
		id, fold, env := ids[i], "", run.view[0].env
		if variables {
			fold = names.Fold(run.name)
		}
		if distinct[id] {
			id = "=" + run.name
		} else if name, ok := defaults[id]; ok {
			run.name = name
		} else if name, ok := defaults[fold]; ok && env {
			run.name = name
		}
		g, found := byID[id]
		if other, ok := byFold[fold]; ok && env {
			g, found = other, true
		}
		if found {
			groups[g].view = append(groups[g].view, run.view...)
			continue
		}
		byID[id], byFold[fold] = len(groups), len(groups)
		groups = append(groups, run)
	}
	return groups
}

// runs cuts the key of a map entry off each property, and puts neighbours
// together that have the same one from the same source.
func (v view) runs(of *shape) (runs []group) {
	cut, start := make(view, 0, len(v)), 0
	for _, c := range v {
		name, c, ok := of.cutKey(c)
		if !ok {
			continue
		}
		if len(runs) == 0 || runs[len(runs)-1].name != name || cut[start].rank != c.rank || cut[start].env != c.env {
			runs, start = append(runs, group{name: name}), len(cut)
		}
		cut = append(cut, c)
		runs[len(runs)-1].view = slices.Clip(cut[start:])
	}
	return runs
}

// cutKey finds the key of a map entry whose value has this shape. For plain
// values and lists the key may hold dots, as in logging.level.org.example.
func (s *shape) cutKey(c cursor) (string, cursor, bool) {
	if c.env {
		if name, after, ok := c.cutName(s.keys); ok && !s.scalar && !s.list || len(s.keys) > 0 {
			return name, after, ok
		}
	}
	name, c, ok := c.cutName(nil)
	for c.rest != "" && (s.scalar || s.list) {
		element, rest := props.Cut(c.rest)
		if !s.scalar && props.IsIndex(element) {
			break
		}
		name, c.rest = name+"."+element, rest
	}
	return name, c, ok
}
