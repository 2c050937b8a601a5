package wire

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

const (
	classKey      = "@class"
	emptyMapClass = "java.util.Collections$EmptyMap"
)

// Metadata is a map of text. In XML its keys are the names of elements.
type Metadata map[string]string

func (m Metadata) validate() (size int, err error) {
	if len(m) > MaxMetadataKeys {
		return 0, fmt.Errorf("metadata is %w: %d keys, and the limit is %d", ErrTooLarge, len(m), MaxMetadataKeys)
	}
	for key, value := range m {
		if key == "" || key == classKey {
			return 0, fmt.Errorf("a metadata key cannot be %q", key)
		}
		if err := checkText(key, MaxName, ""); err != nil {
			return 0, fmt.Errorf("metadata key %.40q %w", key, err)
		}
		if err := checkText(value, MaxText, "\t\r\n"); err != nil {
			return 0, fmt.Errorf("the value of metadata key %.40q %w", key, err)
		}
		size += len(key) + len(value)
	}
	return size, nil
}

// MarshalJSON implements [json.Marshaler].
func (m Metadata) MarshalJSON() ([]byte, error) {
	if len(m) == 0 {
		return []byte(`{"` + classKey + `":"` + emptyMapClass + `"}`), nil
	}
	return json.Marshal(map[string]string(m))
}

// UnmarshalJSON implements [json.Unmarshaler]. Numbers and booleans become the
// text that was written.
func (m *Metadata) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if json.Unmarshal(data, &raw) != nil {
		return errors.New("metadata is not an object")
	}
	delete(raw, classKey)
	for key, value := range raw {
		var text string
		switch first := value[0]; {
		case first == '{' || first == '[':
			return fmt.Errorf("the value of metadata key %.40q is not text", key)
		case first == '"' && !slices.Contains(value, '\\'):
			text = string(value[1 : len(value)-1])
		case first == '"' || first == 'n':
			if err := json.Unmarshal(value, &text); err != nil {
				return err
			}
		default:
			text = string(value)
		}
		m.set(key, text)
	}
	return nil
}

func (m *Metadata) set(key, value string) {
	if *m == nil {
		*m = Metadata{}
	}
	(*m)[key] = value
}

// MarshalXML implements [xml.Marshaler].
func (m Metadata) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	if len(m) == 0 {
		start.Attr = []xml.Attr{{Name: xml.Name{Local: "class"}, Value: emptyMapClass}}
	}
	if err := e.EncodeToken(start); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if err := e.EncodeElement(m[key], xml.StartElement{Name: xml.Name{Local: escapeName(key)}}); err != nil {
			return err
		}
	}
	return e.EncodeToken(start.End())
}

// UnmarshalXML implements [xml.Unmarshaler].
func (m *Metadata) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	var doc struct {
		Pairs []struct {
			XMLName xml.Name
			Value   string     `xml:",chardata"`
			Nested  []struct{} `xml:",any"`
		} `xml:",any"`
	}
	if err := d.DecodeElement(&doc, &start); err != nil {
		return err
	}
	for _, pair := range doc.Pairs {
		key := unescapeName(pair.XMLName.Local)
		if pair.XMLName.Space != "" && pair.XMLName.Space != start.Name.Space {
			key = pair.XMLName.Space + ":" + key // a colon in a key, not a namespace
		}
		if len(pair.Nested) > 0 {
			return fmt.Errorf("the value of metadata key %.40q is not text", key)
		}
		m.set(key, pair.Value)
	}
	return nil
}

// escapeName makes an XML name of any key, in the encoding of XStream, with which
// Java clients read XML.
func escapeName(key string) string {
	var name strings.Builder
	for i, c := range utf16.Encode([]rune(key)) {
		switch {
		case c == '_':
			name.WriteString("__")
		case c == '$':
			name.WriteString("_-")
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z',
			i > 0 && (c == '-' || c == '.' || '0' <= c && c <= '9'):
			name.WriteByte(byte(c))
		default:
			fmt.Fprintf(&name, "_.%04x", c)
		}
	}
	return name.String()
}

var nameEscape = regexp.MustCompile(`__|_-|(?:_\.[0-9a-fA-F]{4})+`)

// unescapeName undoes escapeName. Other underscores are kept, because clients that
// do not use XStream mean them literally.
func unescapeName(name string) string {
	return nameEscape.ReplaceAllStringFunc(name, func(escape string) string {
		switch escape {
		case "__":
			return "_"
		case "_-":
			return "$"
		}
		var units []uint16
		for hex := range strings.SplitSeq(escape[2:], "_.") {
			unit, _ := strconv.ParseUint(hex, 16, 16) // the pattern admits nothing else
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
