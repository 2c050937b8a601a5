package server

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/virga/virga/internal/props"
)

// A branch is flat properties put back into a tree.
type branch struct {
	name     string
	indexed  bool // it was written as [0]
	value    *props.Property
	children []*branch
	byName   map[string]*branch
}

func nest(merged []setting) *branch {
	root := new(branch)
	for i := range merged {
		b := root
		for key := merged[i].Key; b == root || key != ""; {
			bracketed := strings.HasPrefix(key, "[")
			var name string
			name, key = props.Cut(key)
			indexed := bracketed && props.IsIndex(name)
			if bracketed && !indexed {
				name = "[" + name + "]"
			}
			b = b.child(name, indexed)
		}
		b.value = &merged[i].Property
	}
	return root
}

func (b *branch) child(name string, indexed bool) *branch {
	c := b.byName[name]
	if c == nil {
		if b.byName == nil {
			b.byName = map[string]*branch{}
		}
		c = &branch{name: name, indexed: indexed}
		b.byName[name], b.children = c, append(b.children, c)
	}
	return c
}

// items returns the children in order if they are exactly [0] to [n-1].
func (b *branch) items() (items []*branch) {
	for i := range b.children {
		c := b.byName[strconv.Itoa(i)]
		if c == nil || !c.indexed || c.value != nil && c.children != nil {
			return nil
		}
		items = append(items, c)
	}
	return items
}

// fields calls add for each child. Where a key is both a value and a parent,
// as logging.level may be, what is below it gets a dotted name beside it.
func (b *branch) fields(prefix string, add func(name string, c *branch)) {
	for _, c := range b.children {
		if add(prefix+c.name, c); c.value != nil {
			c.fields(prefix+c.name+".", add)
		}
	}
}

func (b *branch) appendJSON(out []byte) []byte {
	if b.value != nil {
		return appendValue(out, *b.value)
	}
	if items := b.items(); items != nil {
		out = append(out, '[')
		for _, c := range items {
			out = append(c.appendJSON(out), ',')
		}
		return append(out[:len(out)-1], ']')
	}
	out = append(out, '{')
	b.fields("", func(name string, c *branch) {
		out = append(c.appendJSON(append(appendString(out, name), ':')), ',')
	})
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

func renderYAML(root *branch) ([]byte, error) {
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(root.yaml()), enc.Close())
	return out.Bytes(), err
}

func (b *branch) yaml() *yaml.Node {
	if p := b.value; p != nil && (p.Kind == props.Bool || p.Kind == props.Number) {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: p.Value}
	} else if p != nil {
		return yamlString(p.Value)
	}
	if items := b.items(); items != nil {
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, c := range items {
			n.Content = append(n.Content, c.yaml())
		}
		return n
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	b.fields("", func(name string, c *branch) { n.Content = append(n.Content, yamlString(name), c.yaml()) })
	return n
}

// needsQuotes matches what Java's YAML 1.1 parser would not read as a string,
// and line breaks, for which block styles are not always exact.
var needsQuotes = regexp.MustCompile(`^(?i:yes|no|on|off|<<|=|[-+]?[0-9][0-9_.:]*)$|[\n\r\x{85}\x{2028}\x{2029}]`)

func yamlString(s string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	if needsQuotes.MatchString(s) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
