package props

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

func readYAML(text []byte, c *collector) *Error {
	if !utf8.Valid(text) {
		return &Error{Line: lineAt(text, bytes.IndexRune(text, utf8.RuneError)), Err: errNotUTF8}
	}
	if err := refuseTagDirective(text); err != nil {
		return err
	}
	share := c.budget.Share
	f := flattener{out: c, nodesLeft: share.Of(maxTokens), bytesLeft: share.Of(MaxText)}
	decoder := newMeteredDecoder(text, share.Of(maxTokens))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case decoder.exceeded:
			return &Error{Line: decoder.line(text), Err: errTokens}
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return syntaxError(text, err)
		}
		root := doc.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		if misplacedSpace(root) {
			return &Error{Line: root.Line, Err: errNoBreakSpace}
		}
		if target(root).Kind != yaml.MappingNode {
			return errorAt(root.Line, `expected "key: value" lines, with a space after each colon`)
		}
		c.unique = true
		if err := f.walk(make([]byte, 0, 256), root, root.Line, 0); err != nil {
			return err
		}
		if err := c.endDocument(); err != nil {
			return err
		}
	}
}

// A flattener turns YAML trees into properties. It limits its own work, since
// aliases can repeat nodes that make no property.
type flattener struct {
	out       *collector
	nodesLeft int
	bytesLeft int
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (f *flattener) spend(line, depth, size int) *Error {
	f.nodesLeft--
	f.bytesLeft -= size
	switch {
	case depth > MaxDepth:
		return errorAt(line, "nested more than %d levels deep, or an alias contains itself", MaxDepth)
	case f.nodesLeft < 0:
		return errorAt(line, "aliases expand to more than %w of %d values", ErrLimit, maxTokens)
	case f.bytesLeft < 0:
		return errorAt(line, "keys and aliases expand to more than %w of %d MiB", ErrLimit, MaxText>>20)
	}
	return nil
}

// walk emits n under key. Siblings reuse the bytes after key in turn.
func (f *flattener) walk(key []byte, n *yaml.Node, line, depth int) *Error {
	n = target(n)
	if err := f.spend(line, depth, len(key)+len(n.Value)); err != nil {
		return err
	}
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		return errorAt(line, "%.200s: put a value that starts with ! in quotes", key)
	}
	switch {
	case misplacedSpace(n):
		return &Error{Line: n.Line, Err: errNoBreakSpace}
	case n.Kind == yaml.MappingNode:
		return f.mapping(key, n, depth)
	case n.Kind == yaml.SequenceNode && len(n.Content) > 0:
		for i, item := range n.Content {
			indexed := append(strconv.AppendInt(append(key, '['), int64(i), 10), ']')
			if err := f.walk(indexed, item, item.Line, depth+1); err != nil {
				return err
			}
		}
	case n.Kind == yaml.SequenceNode || n.Tag == "!!null":
		return f.out.add(Property{Key: string(key), Line: line, Kind: Null})
	case f.out.standIns && n.Style == 0 && strings.HasPrefix(n.Value, standIn):
		return f.out.add(Property{Key: string(key), Value: n.Value, Line: line, Kind: Unfilled})
	default:
		value, kind := scalarOf(n)
		if !f.out.typed {
			value = n.Value
		}
		return f.out.add(Property{Key: string(key), Value: value, Line: line, Kind: kind})
	}
	return nil
}

// name returns a mapping's key as a part of a property's key. One that is not a
// string is put in brackets.
func (f *flattener) name(n *yaml.Node) string {
	text, isString := n.Value, n.Tag != "!!int" && n.Tag != "!!float" && n.Tag != "!!bool"
	if f.out.typed {
		value, kind := scalarOf(n)
		text, isString = cmp.Or(value, "null"), kind == String
	}
	if isString {
		return n.Value
	}
	return "[" + text + "]"
}

func (f *flattener) mapping(key []byte, n *yaml.Node, depth int) *Error {
	pairs, err := f.pairs(n, depth)
	if err != nil {
		return err
	}
	for i := 0; i < len(pairs); i += 2 {
		name, child := f.name(target(pairs[i])), key
		// Only such a name can spell a key that nesting spells too.
		if name == "" || strings.IndexByte(name, '.') >= 0 || strings.IndexByte(name, '[') >= 0 {
			f.out.unique = false
		}
		if len(key) > 0 && !strings.HasPrefix(name, "[") {
			child = append(child, '.')
		}
		child = append(child, name...)
		if err := f.walk(child, pairs[i+1], pairs[i].Line, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// pairs returns the keys and values of a mapping in turn, with merge keys
// replaced by what they bring. The mapping's own keys win, then earlier merges.
func (f *flattener) pairs(n *yaml.Node, depth int) ([]*yaml.Node, *Error) {
	if plainKeys(n) {
		return n.Content, nil
	}
	seen := make(map[string]int, len(n.Content)/2)
	merges := false
	for i := 0; i < len(n.Content); i += 2 {
		name, line := target(n.Content[i]), n.Content[i].Line
		if name.Kind != yaml.ScalarNode {
			return nil, errorAt(line, "a key must be text; put a key in [brackets] or a value in {{braces}} in quotes")
		}
		if misplacedSpace(name) {
			return nil, &Error{Line: line, Err: errNoBreakSpace}
		}
		if name.Tag == "!!merge" {
			merges = true
			continue
		}
		if first, ok := seen[name.Value]; ok {
			return nil, errorAt(line, "duplicate key %.200q, first given on line %d", name.Value, first)
		}
		seen[name.Value] = line
	}
	if !merges {
		return n.Content, nil
	}
	var all []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		name, value := n.Content[i], target(n.Content[i+1])
		if target(name).Tag != "!!merge" {
			all = append(all, name, value)
			continue
		}
		merged, err := f.merge(value, seen, name.Line, depth+1)
		if err != nil {
			return nil, err
		}
		all = append(all, merged...)
	}
	return all, nil
}

// plainKeys reports whether a mapping is short and has nothing for pairs to
// find, as nearly all are. It needs no map to tell.
func plainKeys(n *yaml.Node) bool {
	if len(n.Content) > 2*16 {
		return false
	}
	for i := 0; i < len(n.Content); i += 2 {
		name := n.Content[i]
		if name.Kind != yaml.ScalarNode || name.Tag == "!!merge" || misplacedSpace(name) {
			return false
		}
		for j := 0; j < i; j += 2 {
			if n.Content[j].Value == name.Value {
				return false
			}
		}
	}
	return true
}

// merge returns the pairs of a merge key's value whose keys are not yet seen.
func (f *flattener) merge(value *yaml.Node, seen map[string]int, line, depth int) ([]*yaml.Node, *Error) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	var merged []*yaml.Node
	for _, source := range sources {
		source = target(source)
		if source.Kind != yaml.MappingNode {
			return nil, errorAt(line, "<< takes a mapping or a list of mappings")
		}
		if err := f.spend(line, depth, 0); err != nil {
			return nil, err
		}
		pairs, err := f.pairs(source, depth)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(pairs); i += 2 {
			name := target(pairs[i]).Value
			if err := f.spend(line, depth, len(name)); err != nil {
				return nil, err
			}
			if _, ok := seen[name]; !ok {
				seen[name] = line
				merged = append(merged, pairs[i], pairs[i+1])
			}
		}
	}
	return merged, nil
}
