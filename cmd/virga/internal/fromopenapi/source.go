package fromopenapi

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	notePrefix   = "// TODO(openapi): "
	commentWidth = 100
)

// A comment is the text above a declaration.
type comment struct {
	paragraphs []string
	notes      []string
	directives []string // without "//virga:"; each holds only text that isWord accepts, or Go's quoted strings
}

// say adds a paragraph, unless it is empty or already there.
func (c *comment) say(text string) {
	if text = strings.TrimSpace(text); text != "" && !slices.Contains(c.paragraphs, text) {
		c.paragraphs = append(c.paragraphs, text)
	}
}

func (c *comment) deprecate(deprecated bool) {
	if deprecated {
		c.say("Deprecated: the service may remove it.")
	}
}

// note records something that the source does not express.
func (c *comment) note(format string, args ...any) {
	if text := oneLine(fmt.Sprintf(format, args...)); !slices.Contains(c.notes, text) {
		c.notes = append(c.notes, text)
	}
}

func (c *comment) direct(words ...string) {
	c.directives = append(c.directives, strings.Join(words, " "))
}

func (c *comment) add(other comment) {
	c.paragraphs = append(c.paragraphs, other.paragraphs...)
	c.notes = append(c.notes, other.notes...)
	c.directives = append(c.directives, other.directives...)
}

// String returns whole lines of Go.
func (c comment) String() string {
	var blocks []string
	for _, paragraph := range c.paragraphs {
		blocks = append(blocks, commentLines(paragraph))
	}
	if len(c.notes) > 0 {
		blocks = append(blocks, notePrefix+strings.Join(c.notes, "\n"+notePrefix)+"\n")
	}
	if len(c.directives) > 0 {
		blocks = append(blocks, "//virga:"+strings.Join(c.directives, "\n//virga:")+"\n")
	}
	return strings.Join(blocks, "//\n")
}

// commentLines wraps text, and keeps its line breaks and indentation.
func commentLines(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString("//")
		indent := strings.Repeat(" ", len(line)-len(strings.TrimLeft(line, " \t")))
		width := 0
		for word := range strings.FieldsSeq(oneLine(line)) {
			if width > 0 && width+len(word) > commentWidth {
				b.WriteString("\n//")
				width = 0
			}
			if width == 0 {
				b.WriteString(indent)
				// Even after a space, gofmt obeys +build, and gen reports a directive.
				if strings.HasPrefix(word, "+build") || strings.HasPrefix(word, "virga:") || strings.HasPrefix(word, "TODO(openapi)") {
					word = strconv.Quote(word)
				}
			}
			b.WriteString(" " + word)
			width += 1 + len(word)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// oneLine replaces line breaks and invisible characters with spaces.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, " "), isBlank), " ")
}

func isBlank(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

// isWord reports whether text can stand as it is in a directive or a struct tag.
func isWord(text string) bool {
	return text != "" && text == oneLine(text) && !strings.ContainsAny(text, " ,\"\\") && !strings.HasPrefix(text, "//")
}

// A tags is the tag of a struct field.
type tags []string

// set adds a key, unless its value is empty.
func (t *tags) set(key, value string) {
	if value != "" {
		*t = append(*t, key+":"+strconv.Quote(value))
	}
}

func (t tags) String() string {
	text := strings.Join(t, " ")
	if strconv.CanBackquote(text) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// imports are the packages that the source may use. An empty one starts a group.
var imports = []string{
	"context", "encoding/json", "io", "iter", "net/url", "time", "",
	"github.com/google/uuid", "",
	"github.com/virga/virga/httpapi",
}

// assemble returns a formatted file, which imports what body uses.
func assemble(head, body string) ([]byte, error) {
	file, err := parser.ParseFile(token.NewFileSet(), "", head+body, parser.SkipObjectResolution)
	if err != nil {
		return nil, fmt.Errorf("the translation is not valid Go: %w", err)
	}
	used := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			used[fmt.Sprint(selector.X)] = true
		}
	}
	var block strings.Builder
	for _, name := range imports {
		if name == "" {
			block.WriteString("\n")
		} else if used[path.Base(name)] {
			fmt.Fprintf(&block, "%q\n", name)
		}
	}
	return format.Source(fmt.Appendf(nil, "%s\nimport (\n%s)\n\n%s", head, &block, body))
}

func notesIn(source []byte) (notes []Note) {
	for i, line := range bytes.Split(source, []byte("\n")) {
		if text, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte(notePrefix)); ok {
			notes = append(notes, Note{Line: i + 1, Text: string(text)})
		}
	}
	return notes
}
