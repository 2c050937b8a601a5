package javaregex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Replacer does what Java's replaceAll does. It is safe for concurrent use.
type Replacer struct {
	re *regexp.Regexp
	// resumed matches one character and then re. It is nil if no match of re is empty.
	resumed *regexp.Regexp
	parts   []part
}

// A part of a replacement is text, followed by a group unless that is negative.
type part struct {
	text  string
	group int
}

// NewReplacer compiles an expression and its replacement, in which $1 and ${name}
// are groups, and a backslash quotes the next character.
func NewReplacer(expr, replacement string) (*Replacer, error) {
	translated, err := Translate(expr)
	if err != nil {
		return nil, err
	}
	r := new(Replacer)
	if r.re, err = regexp.Compile(translated); err != nil {
		return nil, err
	}
	if tree, _ := syntax.Parse(translated, syntax.Perl); mayBeEmpty(tree) {
		if r.resumed, err = regexp.Compile(`\A(?s:.)(?:` + translated + `)`); err != nil {
			return nil, err
		}
	}
	var text strings.Builder
	for rest := replacement; rest != ""; {
		switch {
		case rest == `\`:
			return nil, errors.New("the replacement ends in a backslash")
		case rest[0] == '\\':
			text.WriteByte(rest[1])
			rest = rest[2:]
		case rest[0] == '$':
			var group int
			if group, rest = r.cutGroup(rest[1:]); group < 0 {
				return nil, fmt.Errorf("the replacement %q has a $ that names no group of the expression", replacement)
			}
			r.parts = append(r.parts, part{text.String(), group})
			text.Reset()
		default:
			text.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	r.parts = append(r.parts, part{text.String(), -1})
	return r, nil
}

// cutGroup reads the name or number that starts s. A number has as many digits
// as still make it a group's. The group is -1 if there is no such group.
func (r *Replacer) cutGroup(s string) (group int, rest string) {
	if name, rest, closed := strings.Cut(s, "}"); closed && name != "" && name[0] == '{' {
		return r.re.SubexpIndex(name[1:]), rest
	}
	for group = -1; s != "" && '0' <= s[0] && s[0] <= '9'; s = s[1:] {
		longer := max(group, 0)*10 + int(s[0]-'0')
		if longer > r.re.NumSubexp() {
			break
		}
		group = longer
	}
	return group, s
}

func mayBeEmpty(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !mayBeEmpty(sub) })
	default:
		return true
	}
}

// Text returns the replacement without its groups.
func (r *Replacer) Text() (text string) {
	for _, p := range r.parts {
		text += p.text
	}
	return text
}

// Replace replaces every match in s.
func (r *Replacer) Replace(s string) string {
	matches := r.re.FindAllStringSubmatchIndex(s, -1)
	if matches == nil {
		return s
	}
	out, end := make([]byte, 0, 256), 0
	for _, m := range matches {
		out, end = r.expand(append(out, s[end:m[0]]...), s, m), m[1]
		if r.resumed == nil || m[0] == end {
			continue
		}
		// Unlike package regexp, Java also counts an empty match right after another match.
		_, size := utf8.DecodeLastRuneInString(s[:end])
		if next := r.resumed.FindStringSubmatchIndex(s[end-size:]); next != nil && next[1] == size {
			next[0] = size
			out = r.expand(out, s[end-size:], next)
		}
	}
	return string(append(out, s[end:]...))
}

func (r *Replacer) expand(out []byte, s string, match []int) []byte {
	for _, p := range r.parts {
		out = append(out, p.text...)
		if p.group >= 0 && match[2*p.group] >= 0 {
			out = append(out, s[match[2*p.group]:match[2*p.group+1]]...)
		}
	}
	return out
}
