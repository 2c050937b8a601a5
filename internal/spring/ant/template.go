package ant

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/spring/javaregex"
)

// A Template is a pattern that captures its variables: Spring's PathPattern, or
// an Ant pattern for a host name. Its expressions are in Java's syntax. It is immutable.
type Template struct {
	sep      byte
	segments []templateSegment
	names    []string
	// slashed means that a path pattern ends in a slash. strict means that a
	// path may not end in one unless the pattern does.
	slashed, strict bool
}

type templateSegment struct {
	Segment          // its re, if any, is in the syntax of package regexp
	names   []string // of the variables
	groups  []int    // of re, for each variable
}

// A Variable is a value that a [Template] has captured.
type Variable struct {
	Name string
	// Value is decoded.
	Value string
	// Raw is set for {*name}. It holds the segments as encoded, each after a slash.
	Raw string
}

// CompilePath compiles a PathPattern. Beyond the syntax of a [Pattern], a last
// segment {*name} captures the rest of the path. ** may come first or last. With
// trailingSlash, /a also matches /a/.
func CompilePath(pattern string, trailingSlash bool) (*Template, error) {
	t, err := compileTemplate(pattern, '/')
	if err != nil {
		return nil, err
	}
	t.slashed, t.strict = strings.HasSuffix(pattern, "/"), !trailingSlash
	first := slices.IndexFunc(t.segments, func(s templateSegment) bool { return s.Kind == Many })
	if first >= 0 && first < len(t.segments)-1 {
		if first > 0 || t.segments[0].Text != "**" || slices.ContainsFunc(t.segments[1:], func(s templateSegment) bool { return s.Kind == Many }) {
			return nil, fmt.Errorf("pattern %q: nothing may follow ** or {*name}, unless a single ** comes first", pattern)
		}
	}
	return t, nil
}

// CompileHost compiles a pattern whose segments are divided by dots.
func CompileHost(pattern string) (*Template, error) {
	if strings.Count(pattern, "**") > 2 {
		return nil, fmt.Errorf("pattern %q: it may have ** at most twice", pattern)
	}
	return compileTemplate(pattern, '.')
}

func compileTemplate(pattern string, sep byte) (*Template, error) {
	t := &Template{sep: sep}
	for rest := pattern; rest != ""; {
		n := 0
		for n < len(rest) && rest[n] != sep {
			if n++; rest[n-1] == '{' {
				n += max(variableLen(rest[n-1:])-1, 0)
			}
		}
		if n > 0 {
			s, err := compileTemplateSegment(rest[:n])
			if err != nil {
				return nil, fmt.Errorf("pattern %q: %w", pattern, err)
			}
			t.segments, t.names = append(t.segments, s), append(t.names, s.names...)
		}
		rest = rest[min(n+1, len(rest)):]
	}
	return t, nil
}

var (
	variableName  = regexp.MustCompile(`^[\pL_$][\pL\d_$-]*$`)
	wholeVariable = regexp.MustCompile(`^\{(\*?)([\pL_$][\pL\d_$-]*)\}$`)
)

func compileTemplateSegment(text string) (s templateSegment, err error) {
	if !strings.Contains(text, "{") {
		s.Segment, err = compileSegment(text)
		return s, err
	}
	s.Segment = Segment{Text: text, Kind: One, glob: "*"}
	if m := wholeVariable.FindStringSubmatch(text); m != nil {
		if s.names = m[2:]; m[1] != "" {
			s.Kind = Many
		}
		return s, nil
	}
	var expr strings.Builder
	for rest := text; rest != ""; {
		literal, _, found := strings.Cut(rest, "{")
		expr.WriteString(strings.NewReplacer(`\*`, "(?s:.*)", `\?`, "(?s:.)").Replace(regexp.QuoteMeta(literal)))
		if rest = rest[len(literal):]; !found {
			break
		}
		n := variableLen(rest)
		if n < 0 {
			return s, errors.New("a { is not closed")
		}
		name, constraint, constrained := strings.Cut(rest[1:n-1], ":")
		if !variableName.MatchString(name) {
			return s, fmt.Errorf("%q is not the name of a variable", name)
		}
		if !constrained {
			constraint = "(?s).*"
		}
		if constraint, err = javaregex.Translate(constraint); err != nil {
			return s, err
		}
		fmt.Fprintf(&expr, "(?P<_%d>%s)", len(s.names), constraint)
		s.names, rest = append(s.names, name), rest[n:]
	}
	if s.re, err = regexp.Compile(`\A` + expr.String() + `\z`); err != nil {
		return s, err
	}
	for i := range s.names {
		s.groups = append(s.groups, s.re.SubexpIndex("_"+strconv.Itoa(i)))
	}
	return s, nil
}

// Names returns the names of the variables, which the caller must not change.
func (t *Template) Names() []string { return t.names }

// Outline returns a [Pattern] that matches at least the paths that t matches,
// once they are decoded.
func (t *Template) Outline() *Pattern {
	var text strings.Builder
	for i, s := range t.segments {
		if s.Kind == Many || s.Text == "*" && i == len(t.segments)-1 {
			break
		}
		if s.Kind == One {
			s.Text = "*"
		}
		text.WriteString("/" + s.Text)
	}
	p, _ := Compile(text.String()+"/**", '/') // it has no variable
	return p
}

// Match reports whether t matches all of s, and if so appends its variables to vars.
// A path is given as it is encoded. Its empty segments and ;parameters are ignored.
func (t *Template) Match(s string, vars []Variable) ([]Variable, bool) {
	if more, ok := t.match(t.segments, s, vars); ok {
		return more, true
	}
	return vars, false
}

func (t *Template) match(segments []templateSegment, s string, vars []Variable) ([]Variable, bool) {
	for i := range segments {
		seg, last := &segments[i], i == len(segments)-1
		if seg.Kind == Many && last {
			if seg.names != nil {
				raw := withoutParameters(s)
				vars = append(vars, Variable{Name: seg.names[0], Value: decode(raw), Raw: raw})
			}
			return vars, true
		}
		if seg.Kind == Many {
			for text := "any"; text != ""; text, s = t.next(s) {
				if more, ok := t.match(segments[i+1:], s, vars); ok {
					return more, true
				}
			}
			return nil, false
		}
		text, rest := t.next(s)
		if text == "" {
			return vars, last && seg.Text == "*" && t.sep == '/' && s != ""
		}
		var ok bool
		if vars, ok = seg.capture(text, vars); !ok {
			return nil, false
		}
		s = rest
	}
	if text, _ := t.next(s); text != "" {
		return nil, false
	}
	return vars, t.slashed == (s != "") || !t.slashed && !t.strict
}

// next is like [Next], but also decodes a segment of a path.
func (t *Template) next(s string) (segment, rest string) {
	if t.sep != '/' {
		return Next(s, t.sep)
	}
	for rest = s; rest != "" && segment == ""; {
		segment, rest = Next(rest, '/')
		segment, _, _ = strings.Cut(segment, ";")
	}
	return decode(segment), rest
}

func (seg *templateSegment) capture(text string, vars []Variable) ([]Variable, bool) {
	switch {
	case seg.names == nil:
		return vars, seg.match(text)
	case seg.re == nil:
		return append(vars, Variable{Name: seg.names[0], Value: text}), true
	}
	m := seg.re.FindStringSubmatch(text)
	if m == nil {
		return nil, false
	}
	for i, name := range seg.names {
		vars = append(vars, Variable{Name: name, Value: m[seg.groups[i]]})
	}
	return vars, true
}

func decode(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

var parameters = regexp.MustCompile(`;[^/]*`)

func withoutParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	return parameters.ReplaceAllString(path, "")
}
