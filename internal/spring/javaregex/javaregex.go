// Package javaregex runs regular expressions that were written for
// java.util.regex. It refuses those that package regexp cannot match the same way.
package javaregex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

var (
	flagGroup    = regexp.MustCompile(`^\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?[:)]`)
	unicodeValue = regexp.MustCompile(`^\\u([0-9a-fA-F]{4})`)
	property     = regexp.MustCompile(`^\\([pP])\{(\w+)\}`)
)

// posixClasses are Java's names for classes of ASCII characters.
const posixClasses = " Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space "

// Compile returns an expression that matches what Java's matches method accepts:
// only a whole string.
func Compile(expr string) (*regexp.Regexp, error) {
	translated, err := Translate(expr)
	if err != nil {
		return nil, err
	}
	return regexp.Compile(`\A(?:` + translated + `)\z`)
}

// Translate returns expr in the syntax of package regexp.
func Translate(expr string) (string, error) {
	t := translator{rest: expr, dotAll: []bool{false}}
	var err error
	for t.rest != "" && err == nil {
		err = t.next()
	}
	if err == nil {
		_, err = syntax.Parse(t.out.String(), syntax.Perl)
	}
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		err = fmt.Errorf("%s (there is no lookaround, back reference, atomic group or possessive quantifier)", e.Code)
	}
	if err != nil {
		return "", fmt.Errorf("the regular expression %q cannot be matched as in Java: %w", expr, err)
	}
	return t.out.String(), nil
}

type translator struct {
	rest    string
	out     strings.Builder
	inClass bool
	dotAll  []bool // the flag s, for each open group
}

// emit replaces the next n bytes with text.
func (t *translator) emit(n int, text string) {
	t.out.WriteString(text)
	t.rest = t.rest[n:]
}

func (t *translator) next() error {
	n := 1
	switch c := t.rest[0]; {
	case c == '\\' && len(t.rest) > 1:
		return t.escape()
	case t.inClass && (c == '[' || strings.HasPrefix(t.rest, "&&")):
		return errors.New("a character class cannot hold another, or an intersection")
	case t.inClass:
		t.inClass = c != ']'
	case c == '[':
		t.inClass = true
		n = len(t.rest) - len(strings.TrimPrefix(strings.TrimPrefix(t.rest[1:], "^"), "]")) // a first ] is a member
	case c == '(':
		return t.group()
	case c == ')' && len(t.dotAll) > 1:
		t.dotAll = t.dotAll[:len(t.dotAll)-1]
	case c == '.' && !t.dotAll[len(t.dotAll)-1]:
		t.emit(1, `[^\n\r\x{85}\x{2028}\x{2029}]`)
		return nil
	}
	t.emit(n, t.rest[:n])
	return nil
}

func (t *translator) group() error {
	t.dotAll = append(t.dotAll, t.dotAll[len(t.dotAll)-1])
	m := flagGroup.FindStringSubmatch(t.rest)
	if m == nil {
		t.emit(1, "(")
		return nil
	}
	if strings.Trim(m[1]+m[2], "ius") != "" {
		return errors.New("only the flags i, u and s are supported")
	}
	if strings.HasSuffix(m[0], ")") {
		t.dotAll = t.dotAll[:len(t.dotAll)-1]
	}
	dotAll := &t.dotAll[len(t.dotAll)-1]
	*dotAll = (*dotAll || strings.Contains(m[1], "s")) && !strings.Contains(m[2], "s")
	t.emit(len(m[0]), strings.ReplaceAll(m[0], "u", "")) // case is always folded as in Unicode
	return nil
}

func (t *translator) escape() error {
	posix := func(n int, name string, negated bool) {
		if negated {
			name = "^" + name
		}
		class := "[:" + strings.ToLower(name) + ":]"
		if !t.inClass {
			class = "[" + class + "]"
		}
		t.emit(n, class)
	}
	c, code, class := t.rest[1], unicodeValue.FindStringSubmatch(t.rest), property.FindStringSubmatch(t.rest)
	switch {
	case c == 'Q':
		quoted, rest, _ := strings.Cut(t.rest[2:], `\E`)
		t.emit(len(t.rest)-len(rest), strings.ReplaceAll(regexp.QuoteMeta(quoted), "-", `\-`))
	case c == 's' || c == 'S': // Java's includes the vertical tab
		posix(2, "space", c == 'S')
	case code != nil:
		t.emit(len(code[0]), `\x{`+code[1]+`}`)
	case class != nil && strings.Contains(posixClasses, " "+class[2]+" "):
		posix(len(class[0]), class[2], class[1] == "P")
	case c == 'v' || '0' <= c && c <= '9':
		return fmt.Errorf(`\%c is not supported`, c)
	default:
		t.emit(2, t.rest[:2])
	}
	return nil
}
