// Package content converts the text of a message between UTF-8 and the charset
// that its Content-Type declares.
package content

import (
	"fmt"
	"mime"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

// A Charset is an encoding of text. The zero value is UTF-8.
type Charset struct{ encoding encoding.Encoding }

// CharsetOf returns the charset that contentType declares, or else UTF-8.
func CharsetOf(contentType string) (Charset, error) {
	_, parameters, ok := strings.Cut(contentType, ";")
	if !ok || strings.EqualFold(strings.TrimSpace(parameters), "charset=utf-8") {
		return Charset{}, nil // most messages need no parsing
	}
	_, values, _ := mime.ParseMediaType("a/b;" + parameters)
	name := values["charset"]
	switch strings.ToLower(name) {
	case "", "utf-8", "utf8":
		return Charset{}, nil
	case "gb2312":
		name = "GBK" // which contains it
	}
	e, _ := ianaindex.IANA.Encoding(name)
	if e == nil {
		return Charset{}, fmt.Errorf("the charset %.40q is not supported", name)
	}
	return Charset{e}, nil
}

// Decode returns data as UTF-8, which may be data itself. Bytes that are not valid
// in another charset become U+FFFD, as they do in Java.
func (c Charset) Decode(data []byte) []byte {
	if c.encoding == nil {
		return data
	}
	text, _ := c.encoding.NewDecoder().Bytes(data) // a decoder replaces what it cannot read
	return text
}

// DecodeString is like [Charset.Decode] for a string.
func (c Charset) DecodeString(data string) string {
	if c.encoding == nil {
		return data
	}
	return string(c.Decode([]byte(data)))
}

// Encode returns UTF-8 text in the charset. It fails if the charset lacks one of
// the characters.
func (c Charset) Encode(text []byte) ([]byte, error) {
	if c.encoding == nil {
		return text, nil
	}
	return c.encoding.NewEncoder().Bytes(text)
}
