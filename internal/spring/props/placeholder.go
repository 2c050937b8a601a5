package props

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrUnresolved is wrapped by the error for a placeholder that has neither a
// value nor a default.
var ErrUnresolved = errors.New("has no value and no default")

// ErrRunaway is wrapped by the errors for a cycle and for passing a limit.
var ErrRunaway = errors.New("placeholders cannot be filled")

var (
	errPlaceholderDepth = fmt.Errorf("%w: they are nested more than %d deep", ErrRunaway, MaxDepth)
	errPlaceholderSize  = fmt.Errorf("%w: they expand to more than %w of %d MiB", ErrRunaway, ErrLimit, MaxText>>20)
)

// A Value is a text in which placeholders are, or have been, filled.
type Value struct {
	// Key is the key as written, or empty for a text that is not a property.
	// Values with one Key are taken to be the same.
	Key  string
	Text string
	// Literal is set for a text in which "${" means nothing.
	Literal bool
	// Secret spreads to every value that is built from this one.
	Secret bool
	// Err marks a value that is known to be unusable, and spreads likewise.
	Err error
}

// A Resolver fills ${name} and ${name:default} placeholders, which may nest;
// \${ is a literal ${. It remembers its results and has one size budget, so it
// serves one set of properties, on one goroutine.
type Resolver struct {
	// Lookup finds the unresolved value of a name, in any spelling.
	Lookup func(name string) (Value, bool)
	// Generate, if set, is asked for names that Lookup does not know. The place
	// tells one use of the name from another, and is the same on every run.
	Generate func(name, place string) (string, bool)
	// Lenient leaves a placeholder without a value as it is written. Cycles and
	// excess are errors still.
	Lenient bool
	Share   Share

	done  map[string]resolution
	path  []string // the keys being resolved, outermost first
	spent int      // bytes of placeholders, of the keys that they name and of their values
}

type resolution struct {
	value Value
	err   error
}

// An expansion is the state of the one value that is being resolved.
type expansion struct {
	key, text string
	secret    bool
	generated int
}

// Resolve returns v with its placeholders filled. After an error it returns v
// as it was.
func (r *Resolver) Resolve(v Value) (Value, error) { return r.resolve(v, 0) }

func (r *Resolver) resolve(v Value, depth int) (Value, error) {
	if v.Err != nil || v.Literal {
		return v, v.Err
	}
	if known, ok := r.done[v.Key]; ok {
		return known.value, known.err
	}
	if !strings.Contains(v.Text, "${") {
		return v, nil
	}
	if i := slices.Index(r.path, v.Key); i >= 0 {
		return v, fmt.Errorf("%w: they form a cycle, %.2000s -> %.200s", ErrRunaway, strings.Join(r.path[i:], " -> "), v.Key)
	}
	r.path = append(r.path, v.Key)
	e := expansion{key: v.Key, text: v.Text, secret: v.Secret}
	text, err := r.expand(&e, v.Text, depth)
	r.path = r.path[:len(r.path)-1]
	if err == nil {
		v.Text, v.Secret, v.Literal = text, e.secret, true
	}
	if v.Key != "" {
		if r.done == nil {
			r.done = map[string]resolution{}
		}
		r.done[v.Key] = resolution{v, err}
	}
	return v, err
}

func (r *Resolver) expand(e *expansion, text string, depth int) (string, error) {
	if depth > MaxDepth {
		return "", errPlaceholderDepth
	}
	var out strings.Builder
	for {
		start := strings.Index(text, "${")
		if start < 0 {
			break
		}
		if start > 0 && text[start-1] == '\\' {
			out.WriteString(text[:start-1])
			out.WriteString("${")
			text = text[start+2:]
			continue
		}
		length := indexOutsideBraces(text[start+2:], '}')
		if length < 0 {
			break
		}
		if !r.spend(length) {
			return "", errPlaceholderSize
		}
		filled, err := r.fill(e, text[start+2:start+2+length], depth+1)
		if err != nil {
			return "", err
		}
		if !r.spend(len(filled)) {
			return "", errPlaceholderSize
		}
		out.WriteString(text[:start])
		out.WriteString(filled)
		text = text[start+3+length:]
	}
	if out.Len() == 0 {
		return text, nil
	}
	out.WriteString(text)
	return out.String(), nil
}

// spend counts text that is read or written, and reports whether the limit holds.
func (r *Resolver) spend(size int) bool {
	r.spent += size
	return r.spent <= r.Share.Of(MaxText)
}

// fill returns the text for the placeholder whose braces enclose body.
func (r *Resolver) fill(e *expansion, body string, depth int) (string, error) {
	written, colon := body, indexOutsideBraces(body, ':')
	if colon >= 0 {
		written = body[:colon]
	}
	name, err := r.expand(e, written, depth)
	if err != nil {
		return "", err
	}
	name = strings.TrimSpace(name)
	v, ok := r.Lookup(name)
	if !r.spend(len(v.Key)) {
		return "", errPlaceholderSize
	}
	if ok && means(name, v.Key, e.key, colon >= 0) {
		v, err := r.resolve(v, depth)
		e.secret = e.secret || v.Secret
		return v.Text, err
	}
	if r.Generate != nil {
		if !r.spend(len(e.key)) {
			return "", errPlaceholderSize
		}
		if text, ok := r.Generate(name, fmt.Sprint(Canonical(e.key), "#", e.generated)); ok {
			e.generated++
			return text, nil
		}
	}
	switch {
	case colon >= 0:
		return r.expand(e, body[colon+1:], depth)
	case r.Lenient, r.namesGroup(e, name):
		return "${" + body + "}", nil
	}
	return "", fmt.Errorf("placeholder ${%.200s} %w", written, ErrUnresolved)
}

// namesGroup reports whether name is that of a group in a regular expression, as in a
// gateway's RewritePath. The expression is in the same value, or in the key regexp beside it.
func (r *Resolver) namesGroup(e *expansion, name string) bool {
	group := "(?<" + name + ">"
	expression, _ := r.Lookup(e.key[:strings.LastIndexByte(e.key, '.')+1] + "regexp")
	return r.spend(len(e.text)+len(expression.Text)) && (strings.Contains(e.text, group) || strings.Contains(expression.Text, group))
}

// means reports whether a placeholder's name, used in the value of owner,
// really refers to the key that relaxed matching found for it.
func means(name, key, owner string, hasDefault bool) bool {
	if key == owner {
		return name == key && !hasDefault // which is then reported as a cycle
	}
	// In "timeout: 5" beside "wait: ${TIMEOUT:9}", TIMEOUT is a variable.
	variable := name == strings.ToUpper(name) && !strings.Contains(name, ".")
	return !variable || key == strings.ToUpper(key)
}

func indexOutsideBraces(s string, c byte) int {
	depth := 0
	for i := range len(s) {
		switch {
		case s[i] == c && depth == 0:
			return i
		case s[i] == '{':
			depth++
		case s[i] == '}':
			depth--
		}
	}
	return -1
}
