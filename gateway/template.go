package gateway

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A place is where the text of a template goes. It decides how that is encoded.
type place uint8

const (
	inHeader place = iota
	inPath
	inQuery
)

// A template is text with {variables}.
type template struct {
	place place
	// parts holds encoded text, and a variable's name at each odd index.
	parts []string
}

var placeholder = regexp.MustCompile(`\{([\pL_$][\pL\d_$-]*)\}`)

// template compiles text. Its errors do not quote it, since it may be a credential.
func (b *builder) template(text string, where place) (*template, error) {
	t, end := &template{place: where}, 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		name := text[m[2]:m[3]]
		if !slices.Contains(b.variables, name) {
			return t, fmt.Errorf("no Path or Host predicate of the route captures {%s}", name)
		}
		t.parts, end = append(t.parts, where.encode(text[end:m[0]]), name), m[1]
	}
	t.parts = append(t.parts, where.encode(text[end:]))
	if where == inHeader && !httpguts.ValidHeaderFieldValue(text) {
		return t, errors.New("the value has a character that a header cannot hold")
	}
	return t, nil
}

func (a *arguments) template(text string, where place) *template {
	t, err := a.builder.template(text, where)
	a.check(err)
	return t
}

// The bytes, beyond letters and digits, that a segment of a path may hold as they are.
const segmentBytes = "-._~!$&'()*+,=:@"

// encode encodes the fixed text of a template. What is encoded already stays so.
func (p place) encode(text string) string {
	keep := segmentBytes + "/;"
	switch p {
	case inHeader:
		return text
	case inQuery:
		keep += "?"
	case inPath:
	}
	if _, err := url.PathUnescape(text); err == nil {
		keep += "%"
	}
	return escape(text, keep)
}

// escape percent-encodes all bytes but letters, digits and those in keep.
func escape(text, keep string) string {
	var escaped []byte
	for i := range len(text) {
		c := text[i]
		switch lower := c | 0x20; {
		case 'a' <= lower && lower <= 'z', '0' <= c && c <= '9', strings.IndexByte(keep, c) >= 0:
			if escaped != nil {
				escaped = append(escaped, c)
			}
		case escaped == nil:
			escaped = fmt.Appendf(nil, "%s%%%02X", text[:i], c)
		default:
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		}
	}
	if escaped == nil {
		return text
	}
	return string(escaped)
}

// expand fills in the exchange's variables. A value stays one segment of a path, or
// one value of a query, except that {*name} keeps its segments.
func (t *template) expand(x *Exchange) string {
	text := t.parts[0]
	for i := 1; i < len(t.parts); i += 2 {
		v := x.variable(t.parts[i])
		switch {
		case t.place == inQuery:
			v.Value = escape(v.Value, "-._~/:@,")
		case t.place == inPath && v.Raw != "":
			text, v.Value = strings.TrimSuffix(text, "/"), v.Raw
		case t.place == inPath:
			v.Value = escape(v.Value, segmentBytes)
		}
		text += v.Value + t.parts[i+1]
	}
	return text
}

// headerValues returns the value as a header holds it. Its holder may append to
// it, but must not change it.
func (t *template) headerValues(x *Exchange) ([]string, error) {
	if len(t.parts) == 1 {
		return t.parts[:1:1], nil
	}
	value := t.expand(x)
	if !httpguts.ValidHeaderFieldValue(value) {
		return nil, errBadVariable
	}
	return []string{value}, nil
}
