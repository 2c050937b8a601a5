package configcenter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

// maxSpellings bounds the keys that differ only in case, dashes or underscores.
const maxSpellings = 1000

// inputs is everything that a snapshot is built from. Lists of layers are in
// rising order of precedence.
type inputs struct {
	defaults  Layer
	layers    []Layer // files and remote sources
	env       environment
	flags     []Layer // -D flags, SPRING_APPLICATION_JSON, then the other flags
	overrides Layer

	profiles []string
	imports  []Import
	version  string
	seed     seed
	dir      string
}

func layerOf(name string, doc props.Document) Layer { return Layer{Name: name, parsed: doc.Properties} }

func (l Layer) size() int { return len(l.Properties) + len(l.parsed) }

func (l Layer) all(yield func(Property) bool) {
	for _, p := range l.parsed {
		var err error
		if p.Kind == props.Unfilled {
			err = props.ErrBuildToken
		}
		if !yield(Property{Key: p.Key, Value: p.Value, Line: p.Line, Err: err, yamlKind: p.Kind}) {
			return
		}
	}
	slices.Values(l.Properties)(yield)
}

// addTo counts the layer in budget.
func (l Layer) addTo(budget *props.Budget) error {
	if l.size() == 0 || l.restored {
		return nil
	}
	if err := budget.AddDocument(); err != nil {
		return &props.Error{File: l.Name, Err: err}
	}
	for p := range l.all {
		if err := budget.Add(p.Key, p.Value); err != nil {
			return &props.Error{File: cmp.Or(p.Source, l.Name), Line: p.Line, Err: err}
		}
	}
	return nil
}

// A builder applies layers in order, lowest first.
type builder struct {
	*Snapshot
	rank     int
	declared [][]*entry // by layer
	adHoc    []*entry
	lists    []*node
	aboveEnv bool // the environment has been applied

	spare  []soleNode // allocated together
	parent *node      // of the newest node, and probably of the next
}

// A soleNode is a node with room for the one entry that nearly all have.
type soleNode struct {
	node
	room [1]*entry
}

func (in inputs) build() *Snapshot {
	layers := slices.Concat([]Layer{in.defaults}, in.layers)
	var (
		budget props.Budget
		fault  error
	)
	// A layer that breaks a limit is left out, and the snapshot is faulty.
	tooLarge := func(layer Layer) bool {
		before := budget
		err := layer.addTo(&budget)
		if err != nil {
			budget, fault = before, cmp.Or(fault, err)
		}
		return err != nil
	}
	adHoc := slices.DeleteFunc(slices.Concat(in.flags, []Layer{in.overrides}), tooLarge)
	layers = slices.DeleteFunc(layers, tooLarge)
	size := 0
	for _, layer := range layers {
		size += layer.size()
	}
	b := builder{Snapshot: &Snapshot{
		nodes:    make(map[string]*node, size+size/4),
		env:      in.env.clone(),
		profiles: in.profiles,
		imports:  in.imports,
		version:  in.version,
		fault:    fault,
	}}
	for _, layer := range layers {
		b.declared = append(b.declared, b.applyLayer(layer, false))
	}
	b.applyEnvironment()
	b.aboveEnv = true
	for _, layer := range adHoc {
		b.adHoc = append(b.adHoc, b.applyLayer(layer, true)...)
	}
	slices.Reverse(b.declared)
	b.entries = slices.DeleteFunc(slices.Concat(append(b.declared, b.adHoc)...), func(e *entry) bool { return e.dropped })
	for i, e := range b.entries {
		e.order = i
	}
	b.resolve(in.generate)
	return b.Snapshot
}

// node returns the node of a canonical key, which it adds if need be.
func (b *builder) node(key string) *node {
	if n := b.nodes[key]; n != nil {
		return n
	}
	if len(b.spare) == 0 {
		b.spare = make([]soleNode, min(len(b.nodes)+4, 128))
	}
	n := &b.spare[0].node
	n.key, n.entries, b.spare = key, b.spare[0].room[:0], b.spare[1:]
	b.nodes[key] = n
	dot := strings.LastIndexByte(key, '.')
	if dot < 0 {
		return n
	}
	if b.parent == nil || b.parent.key != key[:dot] {
		b.parent = b.node(key[:dot])
	}
	n.parent = b.parent
	if n.parent.first == nil {
		n.parent.first = n
	} else {
		n.parent.last.next = n
	}
	n.parent.last = n
	return n
}

func (b *builder) canonical(key string) string {
	var buf [128]byte
	if folded := props.AppendCanonical(buf[:0], key); string(folded) != key {
		return string(folded)
	}
	return key
}

// applyLayer applies a layer and returns the entries it added. An ad hoc layer leaves
// the spelling and position of existing keys alone.
func (b *builder) applyLayer(layer Layer, adHoc bool) []*entry {
	b.rank++
	added := make([]*entry, 0, layer.size())
	storage := make([]entry, layer.size())
	for given := range layer.all {
		p := &storage[len(added)]
		p.Property, p.rank, p.adHoc = given, b.rank, adHoc
		key := b.canonical(p.Key)
		p.Source = cmp.Or(p.Source, layer.Name)
		p.Secret = p.Secret || props.IsSecret(key) || hasSecretDefault(p.Value)
		n := b.node(key)
		if len(n.entries) >= maxSpellings {
			b.fault = cmp.Or(b.fault, p.Errorf("the key is spelt in more than %d ways", maxSpellings))
			continue
		}
		b.replaceLists(n)
		replaced := n.replacedBy(p.Key, b.rank)
		if adHoc && len(replaced) > 0 {
			for _, e := range replaced {
				p.Key = e.Key
				e.Property, e.rank = p.Property, b.rank
			}
			continue
		}
		for _, e := range replaced {
			e.dropped = true
		}
		n.entries = append(slices.DeleteFunc(n.entries, func(e *entry) bool { return e.dropped }), p)
		p.twin = len(n.entries) > 1 && n.entries[len(n.entries)-2].rank == b.rank
		added = append(added, p)
	}
	return added
}

// replacedBy returns the entries that a key replaces: the one spelt the
// same, or if there is none, those of lower layers.
func (n *node) replacedBy(key string, rank int) []*entry {
	var lower []*entry
	for i, e := range n.entries {
		if e.Key == key {
			return n.entries[i : i+1]
		}
		if e.rank < rank {
			lower = append(lower, e)
		}
	}
	return lower
}

// replaceLists makes lists come whole from one layer. A layer gives a list by
// giving its item 0, or a plain value in its place.
func (b *builder) replaceLists(n *node) {
	// Another spelling in the same layer has dropped the items already.
	again := len(n.entries) > 0 && n.entries[len(n.entries)-1].rank == b.rank
	if n.listRank != 0 && !again || b.aboveEnv {
		b.dropItems(n)
	}
	for ; n.parent != nil; n = n.parent {
		if list := n.parent; strings.HasSuffix(n.key, ".0") && list.listRank != b.rank {
			if list.listRank == 0 {
				b.lists = append(b.lists, list)
			}
			list.listRank = b.rank
			b.drop(list, false)
			b.dropItems(list)
		}
	}
}

// dropItems removes what lower layers gave as the items of a list.
func (b *builder) dropItems(list *node) {
	for child := list.first; child != nil; child = child.next {
		if list.listRank != 0 && props.IsIndex(child.key[len(list.key)+1:]) {
			b.drop(child, true)
		}
	}
	if !b.aboveEnv {
		return
	}
	for _, v := range b.env.all {
		rest, ok := cutWords(v.words, list.key)
		index, _ := props.Cut(rest)
		v.dropped = v.dropped || ok && (rest == "" || props.IsIndex(index))
	}
}

func (b *builder) drop(n *node, descendants bool) {
	n.entries = slices.DeleteFunc(n.entries, func(e *entry) bool {
		e.dropped = e.rank < b.rank
		return e.dropped
	})
	if descendants {
		for child := n.first; child != nil; child = child.next {
			b.drop(child, true)
		}
	}
}

// applyEnvironment applies the variables that spell a known key. The others are
// found when someone asks for them.
func (b *builder) applyEnvironment() {
	b.rank++
	var whole, lists []*node // the keys that a variable sets, and the lists whose item 0 one sets
	for _, v := range b.env.all {
		v.rank, v.adHoc = b.rank, true
		var buf [128]byte
		b.matchWords(buf[:0], v.words, func(n *node, rest string) {
			if rest == "" {
				whole = append(whole, n)
			} else if rest == "0" || strings.HasPrefix(rest, "0.") {
				lists = append(lists, n)
			}
		})
	}
	for _, list := range b.lists {
		if b.env.find(list.key, false) != nil {
			b.collapse(list)
		}
	}
	for _, n := range lists {
		b.drop(n, false)
		b.dropItems(n)
	}
	for _, n := range whole {
		if v := b.env.find(n.key, false); v != nil && len(n.entries) > 0 {
			v.applied = true
			for _, e := range n.entries {
				e.Property = Property{Key: e.Key, Value: v.Value, Source: v.Source, Secret: e.Secret || v.Secret}
				e.rank = b.rank
			}
		}
	}
}

// collapse turns a list into one entry under the list's own spelling, for a
// variable to replace.
func (b *builder) collapse(list *node) {
	items := b.nodes[list.key+".0"].collect(nil)
	b.dropItems(list)
	if len(items) == 0 {
		return
	}
	first := items[0]
	if c, ok := (cursor{rest: first.Key}).skip(list.key); ok {
		first.Key = strings.TrimSuffix(strings.TrimSuffix(first.Key, c.rest), ".")
		first.dropped = false
		list.entries = append(list.entries, first)
	}
}
