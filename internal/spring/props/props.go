// Package props reads Spring-style configuration files into flat properties,
// and holds the rules that the config client and server share: how names are
// compared, which documents are active and how placeholders are filled.
package props

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Extensions returns the file extensions that Parse knows. Where files differ
// only in extension, the earlier one wins.
func Extensions() []string { return []string{".properties", ".yml", ".yaml"} }

// A Kind is the type that Spring gives a value.
type Kind uint8

// From [Share.ParseTyped], a Bool or a Number is valid JSON.
const (
	String Kind = iota
	Bool
	Number
	NonFinite // Infinity, -Infinity or NaN
	Null      // null, ~, nothing at all, or []; the value is empty
	Unfilled  // see ParseUnbuilt
)

func (k Kind) kind() Kind { return k }

// KindOf returns the Kind that v embeds, which may be hidden from v's users.
func KindOf(v interface{ kind() Kind }) Kind { return v.kind() }

// A Property is one key and its value.
type Property struct {
	Key   string // such as "zuul.routes.shop.path" or "hosts[0].name"
	Value string // unquoted and unescaped, with placeholders left in
	Line  int    // counted from 1
	Kind  Kind
}

// A Document is a part of a file, between "---" lines in YAML or "#---" lines
// in a properties file.
type Document struct {
	// Properties are in the order written, and no two have the same Key.
	// Selector keys are among them.
	Properties []Property
	// Platform is the value of spring.config.activate.on-cloud-platform, which
	// Active does not consider.
	Platform string

	selectors []profileTest
}

// An Error is a fault in a file. It never quotes a value.
type Error struct {
	File string
	Line int // zero if the fault has no one line
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Err.Error()
	}
	return e.File + ":" + strconv.Itoa(e.Line) + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

var (
	// ErrTooLarge is the error for a file larger than [MaxFileSize].
	ErrTooLarge = fmt.Errorf("the file is larger than %w of %d MiB", ErrLimit, MaxFileSize>>20)
	errNotUTF8  = errors.New("the text is not UTF-8; save the file as UTF-8")
	// Text copied from a web page has these, and they look like spaces.
	errNoBreakSpace = errors.New("a no-break space (U+00A0) stands where a plain space is needed")
)

// Read reads r to its end, or to one byte past MaxFileSize, which is enough
// for Parse to refuse it.
func Read(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, MaxFileSize+1))
}

// Parse returns the documents of a file, leaving out empty ones. The extension
// of name chooses the format. Every error is an [*Error].
func Parse(name string, data []byte) ([]Document, error) { return Whole.Parse(name, data) }

// Parse is [Parse] within a share of the limits.
func (s Share) Parse(name string, data []byte) ([]Document, error) {
	return s.parse(name, data, readerFor(name))
}

// ParseTyped is Parse for a config server, whose Java clients must get the values
// that Spring would read. YAML keys and values are converted as by [Scalar], and
// an entry of a properties file that is not UTF-8 is ISO-8859-1.
func (s Share) ParseTyped(name string, data []byte) ([]Document, error) {
	return s.parse(name, data, func(text []byte, c *collector) *Error {
		c.typed = true
		return readerFor(name)(text, c)
	})
}

func readerFor(name string) func([]byte, *collector) *Error {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yml", ".yaml":
		return readYAML
	case ".properties":
		return readProperties
	}
	return func([]byte, *collector) *Error { return errorAt(0, "the name must end in .yml, .yaml or .properties") }
}

// ParseYAML is Parse for YAML under any name.
func ParseYAML(name string, data []byte) ([]Document, error) {
	return Whole.parse(name, data, readYAML)
}

// ParseProperties is Parse for Java properties under any name.
func ParseProperties(name string, data []byte) ([]Document, error) {
	return Whole.parse(name, data, readProperties)
}

// Text returns the content of a file as UTF-8 without a byte order mark.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

func (s Share) parse(name string, data []byte, read func([]byte, *collector) *Error) ([]Document, error) {
	if len(data) > s.Of(MaxFileSize) {
		return nil, &Error{File: name, Err: ErrTooLarge}
	}
	text, err := Text(data)
	if err != nil {
		return nil, &Error{File: name, Err: err}
	}
	if i := bytes.IndexByte(text, 0); i >= 0 {
		return nil, &Error{File: name, Line: lineAt(text, i), Err: errNotUTF8}
	}
	c := collector{budget: Budget{Share: s}, current: make([]Property, 0, min(1+bytes.Count(text, []byte{'\n'}), s.Of(1<<17)))}
	if err := read(text, &c); err != nil {
		err.File = name
		return nil, err
	}
	return c.documents, nil
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:offset], []byte{'\n'})
}

// A collector gathers the documents of one file.
type collector struct {
	budget    Budget
	documents []Document
	current   []Property
	unique    bool // no key in current is given twice
	standIns  bool // the text has them in place of some @ signs
	typed     bool // see ParseTyped
}

func (c *collector) add(p Property) *Error {
	if err := c.budget.Add(p.Key, p.Value); err != nil {
		return &Error{Line: p.Line, Err: err}
	}
	if c.standIns {
		p = withoutStandIns(p)
	}
	c.current = append(c.current, p)
	return nil
}

func (c *collector) endDocument() *Error {
	if len(c.current) == 0 {
		return nil
	}
	doc := Document{Properties: slices.Clip(c.current)}
	c.current = c.current[len(c.current):]
	if !c.unique {
		doc.Properties = withoutRepeats(doc.Properties)
	}
	if err := doc.readSelectors(); err != nil {
		return err
	}
	c.documents = append(c.documents, doc)
	return nil
}

// withoutRepeats gives a key that is given again its first position and its
// last value.
func withoutRepeats(all []Property) []Property {
	position, kept := make(map[string]int, len(all)), all[:0]
	for _, p := range all {
		if i, ok := position[p.Key]; ok {
			kept[i] = p
			continue
		}
		position[p.Key] = len(kept)
		kept = append(kept, p)
	}
	return slices.Clip(kept)
}
