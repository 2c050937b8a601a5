package configcenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

// A view is the properties at and under some key, in declared order.
type view []cursor

// A cursor is a property and the part of its key that is still to be read.
type cursor struct {
	*entry
	rest string
	env  bool // rest is the words of a variable
}

func (s *Snapshot) view(prefix string) view {
	key := strings.TrimSuffix(props.Canonical(prefix), ".")
	entries := s.entries
	if key != "" {
		entries = s.nodes[key].collect(nil)
		slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.order, b.order) })
	}
	v := make(view, 0, len(entries))
	for _, e := range entries {
		if c, ok := (cursor{entry: e, rest: e.Key}).skip(key); ok {
			v = append(v, c)
		}
	}
	for _, e := range s.env.all {
		if rest, ok := cutWords(e.words, key); ok && !e.ambient && !e.applied && !e.dropped {
			v = append(v, cursor{&e.entry, rest, true})
		}
	}
	return v
}

func (n *node) collect(entries []*entry) []*entry {
	if n == nil {
		return entries
	}
	entries = append(entries, n.entries...)
	for child := n.first; child != nil; child = child.next {
		entries = child.collect(entries)
	}
	return entries
}

// skip moves past a canonical key, if that is what comes next.
func (c cursor) skip(key string) (_ cursor, ok bool) {
	if c.env {
		c.rest, ok = cutWords(c.rest, key)
		return c, ok
	}
	// Most keys differ at their first letter.
	if key != "" && c.rest != "" {
		if letter := c.rest[0] | ('a' - 'A'); 'a' <= letter && letter <= 'z' && letter != key[0] {
			return c, false
		}
	}
	var buf [128]byte
	for key != "" {
		if c.rest == "" {
			return c, false
		}
		var element string
		element, c.rest = props.Cut(c.rest)
		folded := props.AppendCanonical(buf[:0], element)
		n := len(folded)
		if len(key) < n || key[:n] != string(folded) || len(key) > n && key[n] != '.' {
			return c, false
		}
		key = key[min(n+1, len(key)):]
	}
	return c, true
}

// cutName moves past a name: one element, or as many as come before one of the
// canonical keys in stops.
func (c cursor) cutName(stops []string) (name string, after cursor, ok bool) {
	separator := "."
	if c.env {
		separator = "-"
	}
	for c.rest != "" {
		var element string
		element, c.rest = props.Cut(c.rest)
		if name != "" {
			element = name + separator + element
		}
		name = element
		if len(stops) == 0 || slices.ContainsFunc(stops, func(stop string) bool { _, ok := c.skip(stop); return ok }) {
			return name, c, true
		}
	}
	return "", c, false
}

// under appends to sub the part of the view that is under a canonical key.
func (v view) under(sub view, key string) view {
	for _, c := range v {
		if c, ok := c.skip(key); ok {
			sub = append(sub, c)
		}
	}
	return sub
}

// value returns the property at the view's own key.
func (v view) value() (Property, bool) {
	var best *entry
	for _, c := range v {
		if c.rest == "" && (best == nil || c.rank > best.rank || c.rank == best.rank && !c.env) {
			best = c.entry
		}
	}
	if best == nil {
		return Property{}, false
	}
	return best.Property, true
}

func viewOf(p Property) view { return view{{entry: &entry{Property: p}}} }

// items returns the items of the list at the view's key, if there is one.
func (v view) items() ([]view, bool) {
	type member struct {
		index string
		cursor
	}
	var members []member
	for i, c := range v {
		if index, c, ok := c.cutName(nil); ok && props.IsIndex(index) {
			members = append(slices.Grow(members, len(v)-i), member{index, c})
		}
	}
	var items []view
	if len(members) > 0 {
		slices.SortStableFunc(members, func(a, b member) int { return compareIndexes(a.index, b.index) })
		all, start := make(view, len(members)), 0
		for i, m := range members {
			all[i] = m.cursor
			if i+1 == len(all) || members[i+1].index != m.index {
				items, start = append(items, all[start:i+1:i+1]), i+1
			}
		}
		return items, true
	}
	p, ok := v.value()
	if p.Err == nil && strings.Count(p.Value, ",") >= props.MaxKeys {
		p.Err = fmt.Errorf("the list has more than the limit of %d items", props.MaxKeys)
	}
	if p.Err != nil {
		return []view{viewOf(p)}, true
	}
	for _, p.Value = range props.SplitList(p.Value) {
		items = append(items, viewOf(p))
	}
	return items, ok
}
