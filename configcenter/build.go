package configcenter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/props"
)

// maxSpellings bounds the keys that differ only in case, dashes or underscores.
const maxSpellings = 1000

// inputs is everything that a snapshot is built from. Lists of layers are in
// rising order of precedence.
type inputs struct {
	defaults  Layer
	files     []Layer
	remote    []Layer
	environ   []string
	flags     []Layer // SPRING_APPLICATION_JSON, then the command line
	overrides Layer

	profiles []string
	version  string
	seed     seed
	dir      string
}

func layerOf(name string, doc props.Document) Layer {
	layer := Layer{Name: name, Properties: make([]Property, len(doc.Properties))}
	for i, p := range doc.Properties {
		layer.Properties[i] = Property{Key: p.Key, Value: p.Value, Line: p.Line}
	}
	return layer
}

// A builder lays one layer over another, lowest first.
type builder struct {
	*Snapshot
	rank     int
	declared [][]*entry // by layer
	adHoc    []*entry
	lists    []*node
	aboveEnv bool // the environment has been laid
}

func (in inputs) build() *Snapshot {
	layers := slices.Concat([]Layer{in.defaults}, in.files, in.remote)
	if yieldsToLocal(in.remote) {
		layers = slices.Concat([]Layer{in.defaults}, in.remote, in.files)
	}
	size := 0
	for _, layer := range layers {
		size += len(layer.Properties)
	}
	b := builder{Snapshot: &Snapshot{
		nodes:    make(map[string]*node, size+size/4),
		env:      readEnvironment(in.environ),
		profiles: in.profiles,
		version:  in.version,
	}}
	for _, layer := range layers {
		b.declared = append(b.declared, b.lay(layer, false))
	}
	b.layEnvironment()
	b.aboveEnv = true
	for _, layer := range slices.Concat(in.flags, []Layer{in.overrides}) {
		b.adHoc = append(b.adHoc, b.lay(layer, true)...)
	}
	slices.Reverse(b.declared)
	b.entries = slices.DeleteFunc(slices.Concat(append(b.declared, b.adHoc)...), func(e *entry) bool { return e.dropped })
	for i, e := range b.entries {
		e.order = i
	}
	b.resolve(in.generate)
	return b.Snapshot
}

// yieldsToLocal reports whether the remote layers ask to rank below the files.
func yieldsToLocal(remote []Layer) bool {
	none, allowed := false, true
	for _, layer := range remote {
		for _, p := range layer.Properties {
			if !strings.HasPrefix(p.Key, "spring.cloud.config.") {
				continue
			}
			switch on, err := p.Bool(); props.Canonical(p.Key) {
			case "spring.cloud.config.overridenone":
				none = on
			case "spring.cloud.config.allowoverride":
				allowed = on || err != nil
			}
		}
	}
	return none && allowed
}

func (b *builder) node(key string) *node {
	n := b.nodes[key]
	if n == nil {
		n = &node{key: key}
		b.nodes[key] = n
		if dot := strings.LastIndexByte(key, '.'); dot >= 0 {
			n.parent = b.node(key[:dot])
			n.parent.children = append(n.parent.children, n)
		}
	}
	return n
}

// lay applies a layer and returns the entries it added. An ad hoc layer leaves
// the spelling and position of existing keys alone.
func (b *builder) lay(layer Layer, adHoc bool) []*entry {
	b.rank++
	added := make([]*entry, 0, len(layer.Properties))
	storage := make([]entry, len(layer.Properties))
	for i, p := range layer.Properties {
		key := props.Canonical(p.Key)
		p.Source = cmp.Or(p.Source, layer.Name)
		if strings.Count(key, ".") > props.MaxDepth {
			p.Key = p.Key[:props.MaxDepth] + "..."
			b.fault = cmp.Or(b.fault, p.Errorf("the key has more than %d levels", props.MaxDepth))
			continue
		}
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
				e.Property, e.rank = p, b.rank
			}
			continue
		}
		for _, e := range replaced {
			e.dropped = true
		}
		e := &storage[i]
		*e = entry{Property: p, rank: b.rank, adHoc: adHoc}
		n.entries = append(slices.DeleteFunc(n.entries, func(e *entry) bool { return e.dropped }), e)
		e.twin = len(n.entries) > 1 && n.entries[len(n.entries)-2].rank == b.rank
		added = append(added, e)
	}
	return added
}

// replacedBy returns the entries that give way to a key: the one spelt the
// same, or failing that those of lower layers.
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
	if n.listRank != 0 || b.aboveEnv {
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
	for _, child := range list.children {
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
		for _, child := range n.children {
			b.drop(child, true)
		}
	}
}

// layEnvironment applies the variables that spell a known key. The others are
// found when someone asks for them.
func (b *builder) layEnvironment() {
	b.rank++
	if len(b.env.all) == 0 {
		return
	}
	starts := map[string][]*variable{} // variables that give an item 0, by folded list
	for _, v := range b.env.all {
		v.rank, v.adHoc = b.rank, true
		for i, words := 0, v.words+"."; i < len(words); i++ {
			if strings.HasPrefix(words[i:], ".0.") {
				list := strings.ReplaceAll(words[:i], ".", "")
				starts[list] = append(starts[list], v)
			}
		}
	}
	for _, list := range b.lists {
		if b.env.find(list.key, false) != nil {
			b.collapse(list)
		}
	}
	for key, n := range b.nodes {
		if len(starts) > 0 && slices.ContainsFunc(starts[strings.ReplaceAll(key, ".", "")], func(v *variable) bool {
			_, ok := cutWords(v.words, key)
			return ok
		}) {
			b.drop(n, false)
			b.dropItems(n)
		}
	}
	for key, n := range b.nodes {
		if len(n.entries) == 0 {
			continue
		}
		if v := b.env.find(key, false); v != nil {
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
