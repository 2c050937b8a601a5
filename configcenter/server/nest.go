package server

import (
	"strconv"
	"strings"

	"github.com/virga/virga/internal/spring/props"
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
		add(prefix+c.name, c)
		if c.value != nil {
			c.fields(prefix+c.name+".", add)
		}
	}
}

func (o *output) json(b *branch) {
	if b.value != nil {
		o.jsonValue(*b.value)
		return
	}
	comma := ""
	if items := b.items(); items != nil {
		o.write("[")
		for _, c := range items {
			o.write(comma)
			o.json(c)
			comma = ","
		}
		o.write("]")
		return
	}
	o.write("{")
	b.fields("", func(name string, c *branch) {
		o.write(comma)
		o.jsonString(name)
		o.write(":")
		o.json(c)
		comma = ","
	})
	o.write("}")
}
