package configcenter

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// A Snapshot is the whole configuration at one moment. It never changes and is
// safe for concurrent use.
//
// Keys are compared element by element, ignoring case, dashes and underscores,
// and "a[0]" is "a.0". The environment is searched under both MY_FIRSTNAME and
// MY_FIRST_NAME for my.first-name.
type Snapshot struct {
	entries  []*entry         // effective, in declared order
	nodes    map[string]*node // by canonical key; parents are here too
	env      environment
	named    map[string]bool // by identity, what placeholders name
	profiles []string
	imports  []Import
	version  string
	// fault is why the snapshot must not be put to use.
	fault error
}

// An entry is an effective property.
type entry struct {
	Property
	rank    int  // of the layer that gave the value; higher wins
	order   int  // position among all entries
	adHoc   bool // declared only by a flag or a variable
	twin    bool // its layer has an earlier key that differs only in spelling
	dropped bool
	literal bool // holds no placeholders that are still to be filled
}

// A node is one canonical key. It has several entries only where one source
// has keys that differ just in spelling, as the keys of a map may.
type node struct {
	key     string
	entries []*entry
	parent  *node
	// The children are a list from first to last, linked by next.
	first, last, next *node
	listRank          int // of the layer that last gave this key an item 0
}

// Parse returns the snapshot of one YAML or properties text, by the extension
// of name, with no profile active. The environ entries are "NAME=value". It
// reads nothing else, which suits tests.
func Parse(name, text string, environ ...string) (*Snapshot, error) {
	docs, err := props.ParseUnbuilt(name, []byte(text))
	if err != nil {
		return nil, err
	}
	in := inputs{env: readEnvironment(environ), seed: newSeed()}
	for _, doc := range docs {
		if doc.Active(nil) && doc.Platform == "" {
			in.layers = append(in.layers, layerOf(name, doc))
		}
	}
	s := in.build()
	if s.fault != nil {
		return nil, s.fault
	}
	entries, _ := s.List(importKey)
	s.imports = slices.DeleteFunc(parseImports(entries), func(i Import) bool { return !i.isRemote() })
	return s, nil
}

// Profiles returns the active profiles, of which later ones win.
func (s *Snapshot) Profiles() []string { return slices.Clone(s.profiles) }

// Version identifies what the remote sources gave, such as a git commit. It is
// empty if they gave none.
func (s *Snapshot) Version() string { return s.version }

// Lookup returns the property with the given key, from the highest source that
// has it. A property may be present and yet unusable: see [Property.Err].
func (s *Snapshot) Lookup(key string) (Property, bool) {
	var buf [128]byte
	canonical := props.AppendCanonical(buf[:0], key)
	if e := s.nodes[string(canonical)].pick(key); e != nil {
		return e.Property, true
	}
	if v := s.env.find(string(canonical), false); v != nil && !v.dropped {
		p := v.Property
		p.Key = key
		return p, true
	}
	return Property{}, false
}

// Referenced reports whether a placeholder in some value names p, for tools that
// report unused keys.
func (s *Snapshot) Referenced(p Property) bool { return s.named[p.identity()] }

// identity is the same for a property however it was reached: a variable has one
// name, but may spell several keys.
func (p Property) identity() string {
	if strings.HasPrefix(p.Source, variableSource) {
		return p.Source
	}
	return props.Canonical(p.Key)
}

// pick returns the entry spelt exactly as key, or else the one that wins.
func (n *node) pick(key string) *entry {
	if n == nil {
		return nil
	}
	var best *entry
	for _, e := range n.entries {
		if e.Key == key {
			return e
		}
		if best == nil || e.rank >= best.rank {
			best = e
		}
	}
	return best
}

// List returns the items of a list, written as key[0], key[1] or with commas.
// The list comes whole from the highest source that has it. An empty value is
// an empty list, and present.
func (s *Snapshot) List(key string) ([]Property, bool) {
	items, ok := s.view(key).items()
	var list []Property
	for _, item := range items {
		if p, ok := item.value(); ok {
			list = append(list, p)
		}
	}
	return list, ok
}

// All yields the effective properties under prefix, or all of them for "", in
// declared order: the highest file or remote layer first, each as written. A
// flag or a variable changes a value without moving it, and its new keys come
// last.
//
// A variable that replaces no key has its key guessed, with a dot for each
// underscore. For the empty prefix such a variable is left out unless it
// starts like one of Spring's or virga's keys, or like a key of another source.
func (s *Snapshot) All(prefix string) iter.Seq[Property] {
	return func(yield func(Property) bool) {
		if prefix != "" {
			for _, c := range s.view(prefix) {
				if !yield(c.Property) {
					return
				}
			}
			return
		}
		for _, e := range s.entries {
			if !yield(e.Property) {
				return
			}
		}
		for _, v := range s.env.all {
			if s.related(v) && !v.dropped && !yield(v.Property) {
				return
			}
		}
	}
}

// Names returns the names that follow prefix, spelt as written, each once, in
// declared order. Names given only by flags or variables come first, and the
// indexes of a list are in numeric order. Two spellings are one name, unless a
// source gives the same key under both.
//
// With no next, a name is one element of a key. Otherwise it is whatever stands
// between prefix and any of next, and may hold dots. That also tells where a
// name ends in a variable: for SHOP_USERS_RIBBON_READTIMEOUT, Names("",
// "ribbon") gives "shop-users".
func (s *Snapshot) Names(prefix string, next ...string) []string {
	stops := make([]string, len(next))
	for i, n := range next {
		stops[i] = props.Canonical(n)
	}
	var adHoc, declared []string
	seen, spelt := map[string]bool{}, map[string]bool{}
	for _, c := range s.view(prefix) {
		name, _, ok := c.cutName(stops)
		if !ok || spelt[name] || seen[names.Fold(name)] && !c.twin {
			continue
		}
		seen[names.Fold(name)], spelt[name] = true, true
		if c.adHoc {
			adHoc = append(adHoc, name)
		} else {
			declared = append(declared, name)
		}
	}
	all := slices.Concat(adHoc, declared)
	if !slices.ContainsFunc(all, func(name string) bool { return !props.IsIndex(name) }) {
		slices.SortFunc(all, compareIndexes)
	}
	return all
}

func compareIndexes(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// sameOrder reports whether two snapshots declare their keys in one order,
// which matters to readers such as a gateway's routes.
func sameOrder(a, b *Snapshot) bool {
	return slices.EqualFunc(a.entries, b.entries, func(x, y *entry) bool { return x.Key == y.Key })
}

// changedKeys returns the keys that were added, changed or removed, sorted.
func changedKeys(before, after *Snapshot) []string {
	var keys []string
	for _, pair := range [][2]*Snapshot{{after, before}, {before, after}} {
		for p := range pair[0].All("") {
			q, ok := pair[1].Lookup(p.Key)
			if !ok || q.Key != p.Key || q.Value != p.Value || (q.Err == nil) != (p.Err == nil) {
				keys = append(keys, p.Key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
