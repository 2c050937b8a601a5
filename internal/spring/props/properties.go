package props

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"
)

const blanks = " \t\f"

// readProperties finds the entries itself, because the properties library
// knows neither line numbers nor documents, and breaks a continued line that
// ends in CRLF. The library reads the escapes.
func readProperties(data []byte, c *collector) *Error {
	for lines := newLineScanner(data); lines.scan(); {
		if separatesDocuments(lines) {
			if err := c.endDocument(); err != nil {
				return err
			}
		}
		entry, line := strings.TrimLeft(lines.text, blanks), lines.number
		if entry == "" || entry[0] == '#' || entry[0] == '!' {
			continue
		}
		if continues(entry) {
			entry = joinLines(lines)
		}
		if entry == "" {
			continue
		}
		if c.typed && !utf8.ValidString(entry) {
			entry, _ = charmap.ISO8859_1.NewDecoder().String(entry) // every byte is a character
		}
		p, err := readEntry(entry, line)
		if err != nil {
			return err
		}
		if err := addEntry(c, p); err != nil {
			return err
		}
	}
	return c.endDocument()
}

// addEntry adds p, or its items if it is written as "list[]=a,b".
func addEntry(c *collector, p Property) *Error {
	list, ok := strings.CutSuffix(p.Key, "[]")
	if !ok {
		return c.add(p)
	}
	n := 0
	for item := range strings.SplitSeq(p.Value, ",") {
		if err := c.add(Property{Key: list + "[" + strconv.Itoa(n) + "]", Value: strings.TrimLeft(item, blanks), Line: p.Line}); err != nil {
			return err
		}
		n++
	}
	return nil
}

// A lineScanner steps through lines that end in LF, CRLF or CR.
type lineScanner struct {
	previous, text, rest string
	number               int // of text
}

func newLineScanner(data []byte) *lineScanner {
	return &lineScanner{rest: strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")}
}

func (s *lineScanner) scan() bool {
	if s.rest == "" {
		return false
	}
	s.previous = s.text
	s.text, s.rest, _ = strings.Cut(s.rest, "\n")
	s.number++
	return true
}

// separatesDocuments reports whether the line is "#---" or "!---". Straight
// after a comment of the same sort it is only decoration, unless a selector
// follows: reading that one as part of the last document would switch it off.
func separatesDocuments(lines *lineScanner) bool {
	line := strings.TrimRight(lines.text, blanks)
	if line != "#---" && line != "!---" {
		return false
	}
	return !strings.HasPrefix(lines.previous, line[:1]) || strings.HasPrefix(lines.rest, "spring.config.activate.")
}

func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

// joinLines returns the entry that starts at the current line, and advances to
// its last line.
func joinLines(lines *lineScanner) string {
	var entry strings.Builder
	for more := true; more; more = lines.scan() {
		part := strings.TrimLeft(lines.text, blanks)
		if !continues(part) {
			entry.WriteString(part)
			break
		}
		entry.WriteString(part[:len(part)-1])
	}
	return entry.String()
}

var spaceAroundKey = regexp.MustCompile(`^[^\s=:]*\s*(?:[=:]\s*)?\x{a0}`)

func readEntry(entry string, line int) (Property, *Error) {
	if !utf8.ValidString(entry) {
		return Property{}, &Error{Line: line, Err: errNotUTF8}
	}
	if strings.Contains(entry, "\u00a0") && spaceAroundKey.MatchString(entry) {
		return Property{}, &Error{Line: line, Err: errNoBreakSpace}
	}
	end := strings.IndexAny(entry, blanks+"=:")
	switch {
	case end == 0:
		return Property{}, errorAt(line, "a value has no key")
	case strings.Contains(entry, `\`):
		loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
		loaded, err := loader.LoadBytes([]byte(joinSurrogates(entry)))
		if err != nil {
			return Property{}, errorAt(line, `\u must be followed by four hex digits; write a backslash as \\`)
		}
		key := loaded.Keys()[0]
		value, _ := loaded.Get(key)
		return Property{Key: key, Value: value, Line: line}, nil
	case end < 0:
		return Property{Key: entry, Line: line}, nil
	}
	value := strings.TrimLeft(entry[end:], blanks)
	if value != "" && (value[0] == '=' || value[0] == ':') {
		value = strings.TrimLeft(value[1:], blanks)
	}
	return Property{Key: entry[:end], Value: value, Line: line}, nil
}

var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates replaces the two escapes with which Java writes an emoji. The
// library would read them as two broken characters.
func joinSurrogates(entry string) string {
	return surrogatePair.ReplaceAllStringFunc(entry, func(pair string) string {
		if pair == `\\` {
			return pair
		}
		high, _ := strconv.ParseUint(pair[2:6], 16, 16)
		low, _ := strconv.ParseUint(pair[8:], 16, 16)
		return string(utf16.DecodeRune(rune(high), rune(low)))
	})
}
