package props

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// maxTokens bounds the tree that the YAML library builds before a Budget can see
// any of it. A token makes at most two nodes, and "key: value" is four tokens.
// A comment counts as two, since the library keeps a large record of each.
const maxTokens = 1_000_000

var errTokens = fmt.Errorf("the file has more than %w of %d YAML tokens, which is about %d values", ErrLimit, maxTokens, maxTokens/4)

// A meteredDecoder stops the library at a number of tokens.
//
// The library has no such limit, and only its scanner can tell a million list
// items from one long text with a million commas. But it asks for its input 512
// bytes at a time, so Read can look at the scanner's own counts. These are
// unexported fields of the library; TestLimitsHoldBeforeMemoryIsSpent fails with
// a version that does not have them.
type meteredDecoder struct {
	*yaml.Decoder
	text             *bytes.Reader
	tokens, comments reflect.Value
	limit            int
	exceeded         bool
}

func newMeteredDecoder(text []byte, limit int) *meteredDecoder {
	d := &meteredDecoder{text: bytes.NewReader(text), limit: limit}
	d.Decoder = yaml.NewDecoder(d)
	scanner := field(field(reflect.ValueOf(d.Decoder), "parser"), "parser")
	d.tokens, d.comments = field(scanner, "tokens_parsed"), field(scanner, "comments")
	return d
}

// field returns the zero Value if there is no such field, so that a program
// that chooses another version of the library can still read its files.
func field(v reflect.Value, name string) reflect.Value {
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return v.FieldByName(name)
}

func (d *meteredDecoder) Read(p []byte) (int, error) {
	if d.tokens.CanInt() && d.comments.Kind() == reflect.Slice && int(d.tokens.Int())+2*d.comments.Len() > d.limit {
		d.exceeded = true
		return 0, errTokens
	}
	return d.text.Read(p)
}

// line returns the line up to which the library has read.
func (d *meteredDecoder) line(text []byte) int { return lineAt(text, len(text)-d.text.Len()) }

var tagDirective = regexp.MustCompile(`(?:^|[\n\r\x{85}\x{2028}\x{2029}])\x{feff}?(%TAG)[ \t]`)

// refuseTagDirective keeps the library from copying a directive's prefix, which
// may be megabytes long, into every node that has a tag.
func refuseTagDirective(text []byte) *Error {
	if !bytes.Contains(text, []byte("%TAG")) {
		return nil
	}
	if at := tagDirective.FindSubmatchIndex(text); at != nil {
		return errorAt(lineAt(text, at[2]), "the %%TAG directive is not supported")
	}
	return nil
}
