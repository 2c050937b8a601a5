package gatewaykeys

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

// A node is a key and those below it. Routes are read from such a tree, since
// their arguments have any names, and their order matters. A nil node is an absent key.
type node struct {
	name string
	// first is the node's own property if set, and otherwise the first below it.
	first    configcenter.Property
	set      bool
	children []*node
	byName   map[string]*node
}

// tree returns the keys below prefix, and marks them all as read.
func (r gatewayReader) tree(prefix string) *node {
	r.Map(prefix)
	var root *node
	for p := range r.Snapshot().All(prefix) {
		elements := props.Split(p.Key)
		for want := names.Fold(prefix); want != "" && len(elements) > 0; elements = elements[1:] {
			want = strings.TrimPrefix(want, names.Fold(elements[0]))
		}
		root = cmp.Or(root, &node{first: p})
		n := root
		for _, name := range elements {
			n = n.add(name, p)
		}
		n.first, n.set = p, true
	}
	return root
}

func (n *node) add(name string, p configcenter.Property) *node {
	id := name
	if !strings.Contains(name, "/") { // a path is not folded
		id = names.Fold(name)
	}
	if n.byName == nil {
		n.byName = map[string]*node{}
	}
	if n.byName[id] == nil {
		n.byName[id] = &node{name: name, first: p}
		n.children = append(n.children, n.byName[id])
	}
	return n.byName[id]
}

func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	return n.byName[names.Fold(name)]
}

// items returns the entries of a map as written, or those of a list by index.
func (n *node) items() []*node {
	if n == nil {
		return nil
	}
	return slices.SortedStableFunc(slices.Values(n.children), func(a, b *node) int {
		i, _ := strconv.Atoi(a.name)
		j, _ := strconv.Atoi(b.name)
		return cmp.Compare(i, j)
	})
}

func (n *node) text() string {
	if n == nil || !n.set {
		return ""
	}
	return strings.TrimSpace(n.first.Value)
}

// values returns a list that is written with indexes or with commas.
func (n *node) values() []string {
	values := props.SplitList(n.text())
	for _, item := range n.items() {
		values = append(values, props.SplitList(item.text())...)
	}
	return values
}

func (n *node) firstError() error {
	err := n.first.Err
	for _, child := range n.children {
		err = cmp.Or(err, child.firstError())
	}
	return err
}

func (n *node) hasSecret() bool {
	return n != nil && (n.first.Secret || slices.ContainsFunc(n.children, (*node).hasSecret))
}

// valueOf parses a node's value, or returns otherwise if it has none.
func valueOf[T any](r gatewayReader, n *node, otherwise T, parse keys.Parser[T]) T {
	if n.text() == "" {
		return otherwise
	}
	value, err := parse(n.first)
	r.Fail(err)
	return value
}

// only refuses the children of n other than those listed. A misspelt one may
// be what was meant to protect a route.
func (r gatewayReader) only(n *node, known string) {
	for _, child := range n.items() {
		if !slices.ContainsFunc(strings.Fields(known), func(name string) bool { return names.Fold(name) == names.Fold(child.name) }) {
			r.Fail(child.first.Errorf("there is no such key; those here are %s", strings.Join(strings.Fields(known), ", ")))
		}
	}
}

// definitions reads a list of predicates or filters, and records where each is for
// the errors about field.
func (r gatewayReader) definitions(list *node, route, field string) []gateway.Definition {
	definitions := []gateway.Definition{}
	add := func(d gateway.Definition, from configcenter.Property) {
		r.track(route, field+"["+strconv.Itoa(len(definitions))+"]", from.Key)
		if d.Name == "" && from.Err == nil {
			r.Fail(from.Errorf("want a name and arguments, such as StripPrefix=1"))
		}
		definitions = append(definitions, d)
	}
	// As in Spring, a list that is a single value is split at its commas.
	for _, text := range props.SplitList(list.text()) {
		add(shortForm(text, list.first), list.first)
	}
	for _, item := range list.items() {
		if item.set {
			add(shortForm(item.text(), item.first), item.first)
			continue
		}
		r.only(item, "name args")
		add(gateway.Definition{Name: item.child("name").text(), Args: appendArgs(nil, item.child("args"), "")}, item.first)
	}
	return definitions
}

func shortForm(text string, from configcenter.Property) gateway.Definition {
	d := gateway.Define(text)[0]
	for i := range d.Args {
		d.Args[i].Secret = from.Secret
	}
	return d
}

// generatedName is the name that Spring gives an argument of the short form.
var generatedName = regexp.MustCompile(`(?i)^_?genkey_?\d+$`)

// appendArgs appends the values below n, each named by the keys that lead to it.
func appendArgs(args gateway.Args, n *node, name string) gateway.Args {
	for _, child := range n.items() {
		own := name
		if !props.IsIndex(child.name) && !generatedName.MatchString(child.name) {
			own = strings.TrimPrefix(name+"."+child.name, ".")
		}
		if child.set {
			args = append(args, gateway.Arg{Name: own, Value: child.first.Value, Secret: child.first.Secret})
		}
		args = appendArgs(args, child, own)
	}
	return args
}
