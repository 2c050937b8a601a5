package props

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A profileTest is a compiled profile expression.
type profileTest func(active []string) bool

// Active reports whether the document applies under the given profiles. No
// profiles means the one named "default". A document is selected by
// spring.config.activate.on-profile or the older spring.profiles, each a list
// of expressions of which one must hold; without either it always applies.
func (d Document) Active(profiles []string) bool {
	if len(profiles) == 0 {
		profiles = []string{"default"}
	}
	return !d.Conditional() || slices.ContainsFunc(d.selectors, func(t profileTest) bool { return t(profiles) })
}

// OnPlatform reports whether the document applies on a cloud platform, which is
// empty for none.
func (d Document) OnPlatform(platform string) bool {
	return d.Platform == "" || strings.EqualFold(d.Platform, cmp.Or(platform, "none"))
}

// NewDocument returns a document of properties that have been parsed elsewhere. Its
// error is an [*Error] for the named file.
func NewDocument(name string, properties []Property) (Document, error) {
	d := Document{Properties: properties}
	if err := d.readSelectors(); err != nil {
		err.File = name
		return d, err
	}
	return d, nil
}

// Conditional reports whether the document has a profile selector.
func (d Document) Conditional() bool { return len(d.selectors) > 0 }

func (d *Document) readSelectors() *Error {
	for _, p := range d.Properties {
		if len(p.Key) < len("spring.") || !strings.EqualFold(p.Key[:len("spring.")], "spring.") {
			continue
		}
		key := Canonical(p.Key)
		if dot := strings.LastIndexByte(key, '.'); IsIndex(key[dot+1:]) {
			key = key[:dot]
		}
		switch key {
		case "spring.config.activate.oncloudplatform":
			d.Platform = strings.TrimSpace(p.Value)
		case "spring.config.activate.onprofile", "spring.profiles":
			for _, expression := range SplitList(p.Value) {
				test, err := compileProfiles(expression)
				if err != nil {
					return errorAt(p.Line, "%.200s: %w", p.Key, err)
				}
				d.selectors = append(d.selectors, test)
			}
		}
	}
	return nil
}

var (
	profileToken  = regexp.MustCompile(`[()&|!]|[^()&|!\s]+`)
	errExpression = errors.New("malformed profile expression; join names with !, & and |, in parentheses where & and | meet")
)

func compileProfiles(expression string) (profileTest, error) {
	p := profileParser{tokens: profileToken.FindAllString(expression, -1)}
	test := p.expression(0)
	if test == nil || len(p.tokens) > 0 {
		return nil, errExpression
	}
	return test, nil
}

// A profileParser's methods return nil for a malformed expression.
type profileParser struct{ tokens []string }

func (p *profileParser) accept(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *profileParser) expression(depth int) profileTest {
	operands := []profileTest{p.operand(depth)}
	operator := "|"
	if len(p.tokens) > 0 && p.tokens[0] == "&" {
		operator = "&"
	}
	for p.accept(operator) {
		operands = append(operands, p.operand(depth))
	}
	if slices.ContainsFunc(operands, func(t profileTest) bool { return t == nil }) {
		return nil
	}
	decisive := operator == "|"
	return func(active []string) bool {
		for _, test := range operands {
			if test(active) == decisive {
				return decisive
			}
		}
		return !decisive
	}
}

func (p *profileParser) operand(depth int) profileTest {
	switch {
	case depth > MaxDepth || len(p.tokens) == 0:
	case p.accept("!"):
		if test := p.operand(depth + 1); test != nil {
			return func(active []string) bool { return !test(active) }
		}
	case p.accept("("):
		if test := p.expression(depth + 1); p.accept(")") {
			return test
		}
	case !strings.ContainsAny(p.tokens[0], ")&|"):
		name := p.tokens[0]
		p.tokens = p.tokens[1:]
		return func(active []string) bool { return slices.Contains(active, name) }
	}
	return nil
}
