// Package ant matches strings against Spring's Ant-style patterns.
//
// A pattern and a string are cut into segments at a separator, and empty
// segments are ignored. Within a segment, ? is one character, * and {name}
// are any run of characters, and {name:regexp} is a run that the expression
// matches. A segment ** stands for any number of segments. Case matters.
package ant

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Kind says what a [Segment] can match.
type Kind uint8

// The kinds of segment.
const (
	Literal Kind = iota // exactly its text
	One                 // one segment, by a wildcard
	Many                // **: any number of segments, none included
)

// A Segment is one non-empty part of a pattern.
type Segment struct {
	Text string // as written
	Kind Kind

	glob string         // Text with each {name} turned into *
	re   *regexp.Regexp // in place of glob, if a variable has an expression
}

// A Pattern is a compiled pattern. It is immutable.
type Pattern struct {
	text     string
	sep      byte
	segments []Segment
	many     bool
}

var restVariable = regexp.MustCompile(`/\{\*[^}/]*\}$`)

// ExpandRest replaces a final {*name} with **. That is how a Path predicate takes the
// rest of a path, and Ant would take one segment.
func ExpandRest(pattern string) string { return restVariable.ReplaceAllString(pattern, "/**") }

// Compile prepares a pattern whose segments are divided by sep. It fails only
// for a malformed {variable}.
func Compile(pattern string, sep byte) (*Pattern, error) {
	p := &Pattern{text: pattern, sep: sep}
	for text, rest := Next(pattern, sep); text != ""; text, rest = Next(rest, sep) {
		seg, err := compileSegment(text)
		if err != nil {
			return nil, fmt.Errorf("pattern %q: %w", pattern, err)
		}
		p.many = p.many || seg.Kind == Many
		p.segments = append(p.segments, seg)
	}
	return p, nil
}

// String returns the pattern as written.
func (p *Pattern) String() string { return p.text }

// Segments returns the pattern's segments, which the caller must not change.
// Every matching string starts with the leading [Literal] ones, as cut by [Next].
func (p *Pattern) Segments() []Segment { return p.segments }

// Next returns the first non-empty segment of s, or "" if there is none, and
// what follows it.
func Next(s string, sep byte) (segment, rest string) {
	for s != "" && s[0] == sep {
		s = s[1:]
	}
	if i := strings.IndexByte(s, sep); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

// Match reports whether the pattern matches all of s. Both must agree on a
// leading separator and, unless the pattern has **, on a trailing one; but a
// last * also matches the nothing after a trailing separator.
//
// Match does not allocate, and takes time at worst proportional to the
// product of the two lengths.
func (p *Pattern) Match(s string) bool {
	if p.leading(s) != p.leading(p.text) {
		return false
	}
	// Only the latest ** is ever given more input: whatever an earlier one
	// could take, the latest can take as well.
	i, rest := 0, s
	retry, retryRest := -1, ""
	for {
		if i < len(p.segments) && p.segments[i].Kind == Many {
			i++
			if i == len(p.segments) {
				return true
			}
			retry, retryRest = i, rest
			continue
		}
		text, after := Next(rest, p.sep)
		switch {
		case text == "":
			return p.endsAt(i, s)
		case i < len(p.segments) && p.segments[i].match(text):
			i, rest = i+1, after
		case retry < 0:
			return false
		default:
			_, retryRest = Next(retryRest, p.sep)
			i, rest = retry, retryRest
		}
	}
}

// endsAt reports whether s may run out with the first i segments matched.
func (p *Pattern) endsAt(i int, s string) bool {
	if i == len(p.segments) {
		return p.many || p.trailing(s) == p.trailing(p.text)
	}
	return !p.many && i == len(p.segments)-1 && p.segments[i].Text == "*" && p.trailing(s)
}

func (p *Pattern) leading(s string) bool  { return s != "" && s[0] == p.sep }
func (p *Pattern) trailing(s string) bool { return s != "" && s[len(s)-1] == p.sep }

func (seg *Segment) match(s string) bool {
	switch {
	case seg.Kind == Literal:
		return s == seg.Text
	case seg.re != nil:
		return seg.re.MatchString(s)
	default:
		return Glob(seg.glob, s)
	}
}

// Glob reports whether all of s matches a pattern in which only * and ? are
// special, and no character is a separator.
func Glob(pattern, s string) bool {
	retry, retryRest, starred := "", "", false
	for {
		if pattern != "" && pattern[0] == '*' {
			pattern = pattern[1:]
			if pattern == "" {
				return true
			}
			retry, retryRest, starred = pattern, s, true
			continue
		}
		switch {
		case s == "":
			return pattern == ""
		case pattern != "" && pattern[0] == '?':
			pattern, s = pattern[1:], dropRune(s)
		case pattern != "" && pattern[0] == s[0]:
			pattern, s = pattern[1:], s[1:]
		case !starred:
			return false
		default:
			retryRest = dropRune(retryRest)
			pattern, s = retry, retryRest
		}
	}
}

func dropRune(s string) string {
	_, n := utf8.DecodeRuneInString(s)
	return s[n:]
}

func compileSegment(text string) (Segment, error) {
	if text == "**" {
		return Segment{Text: text, Kind: Many}, nil
	}
	if !strings.ContainsAny(text, "*?{") {
		return Segment{Text: text}, nil
	}
	var glob, expr strings.Builder
	constrained := false
	for rest := text; rest != ""; {
		n := strings.IndexAny(rest, "*?{")
		switch {
		case n != 0:
			if n < 0 {
				n = len(rest)
			}
			glob.WriteString(rest[:n])
			expr.WriteString(regexp.QuoteMeta(rest[:n]))
		case rest[0] == '*':
			n = 1
			glob.WriteByte('*')
			expr.WriteString(".*")
		case rest[0] == '?':
			n = 1
			glob.WriteByte('?')
			expr.WriteByte('.')
		default:
			n = variableLen(rest)
			if n < 0 {
				return Segment{}, errors.New("a { is not closed within its segment")
			}
			_, constraint, ok := strings.Cut(rest[1:n-1], ":")
			if !ok {
				constraint = ".*"
			}
			constrained = constrained || ok
			glob.WriteByte('*')
			expr.WriteString("(?:" + constraint + ")")
		}
		rest = rest[n:]
	}
	if !constrained {
		return Segment{Text: text, Kind: One, glob: glob.String()}, nil
	}
	re, err := regexp.Compile("^(?s:" + expr.String() + ")$")
	return Segment{Text: text, Kind: One, re: re}, err
}

// variableLen returns the length of the {variable} that starts s, or -1.
func variableLen(s string) int {
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}
