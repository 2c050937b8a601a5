package server

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/virga/virga/internal/spring/props"
)

// maxSimpleKey keeps a key, however it is escaped, within the 1,024 characters
// that YAML allows without a "?".
const maxSimpleKey = 128

// yaml writes block style itself, because the library's encoder keeps hundreds
// of bytes for each node until the document ends.
func (o *output) yaml(root *branch) {
	if len(root.children) == 0 {
		o.write("{}\n")
		return
	}
	o.yamlNode(root, "")
}

// yamlNode writes b, whose first line has been indented already.
func (o *output) yamlNode(b *branch, indent string) {
	if p := b.value; p != nil {
		switch p.Kind {
		case props.Bool, props.Number:
			o.write(p.Value)
		case props.NonFinite:
			o.write(strings.NewReplacer("Infinity", ".inf", "NaN", ".nan").Replace(p.Value))
		default:
			o.yamlString(p.Value)
		}
		o.write("\n")
		return
	}
	lead, inner := "", indent+"  "
	if items := b.items(); items != nil {
		for _, c := range items {
			o.write(lead, "- ")
			o.yamlNode(c, inner)
			lead = indent
		}
		return
	}
	b.fields("", func(name string, c *branch) {
		o.write(lead)
		lead = indent
		if len(name) > maxSimpleKey {
			o.write("? ")
			o.yamlString(name)
			o.write("\n", indent)
		} else {
			o.yamlString(name)
		}
		if c.value != nil {
			o.write(": ")
		} else {
			o.write(":\n", inner)
		}
		o.yamlNode(c, inner)
	})
}

// isString reports whether s, unquoted, is a string in both YAML 1.1 and 1.2.
func isString(s string) bool {
	_, kind := props.Scalar(s)
	unquoted := yaml.Node{Kind: yaml.ScalarNode, Value: s}
	return kind == props.String && unquoted.ShortTag() == "!!str" && s != "<<" && s != "="
}

// startsWithSyntax matches the indicators that an unquoted text cannot start with.
var startsWithSyntax = regexp.MustCompile("^(?:[ #,\\[\\]{}&*!|>'\"%@`]|[-?:](?: |$)|---|\\.\\.\\.)")

func (o *output) yamlString(s string) {
	unprintable := func(r rune) bool { return !strconv.IsPrint(r) }
	switch {
	case strings.ContainsFunc(s, unprintable) || !isString(s):
		o.write(`"`)
		o.writeEscaped(s, func(text string) string {
			quoted := strconv.Quote(text) // YAML has all of Go's escapes
			return quoted[1 : len(quoted)-1]
		})
		o.write(`"`)
	case startsWithSyntax.MatchString(s) || strings.Contains(s, ": ") || strings.Contains(s, " #") ||
		strings.HasSuffix(s, ":") || strings.HasSuffix(s, " "):
		o.write("'")
		o.writeEscaped(s, func(text string) string { return strings.ReplaceAll(text, "'", "''") })
		o.write("'")
	default:
		o.write(s)
	}
}
