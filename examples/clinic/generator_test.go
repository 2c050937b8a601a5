package clinic

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
)

// smallIDs is how many rows of each kind exist, so that random ids find some.
const smallIDs = 10

// A schema has the keywords of JSON Schema that the clinic's documents use.
type schema struct {
	Ref                   string `json:"$ref"`
	Type, Format, Pattern string
	Enum                  []any
	MinLength, MaxLength  int
	MaxItems              int
	Minimum               *int64
	Items                 *schema
	Properties            map[string]*schema
	Required              []string
}

// A generator makes the values of one request. They match their schemas, unless it is hostile.
type generator struct {
	*rand.Rand
	schemas map[string]*schema
	hostile bool
	// broken names a rule that the request breaks, so that it must be refused.
	broken string
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func (g *generator) misbehaves() bool { return g.hostile && g.IntN(10) == 0 }

func (g *generator) value(s *schema) any {
	if s.Ref != "" {
		return g.value(g.schemas[path.Base(s.Ref)])
	}
	if g.misbehaves() { // some of these are converted, as Jackson would, and others refused
		return pick[any](g.Rand, nil, true, -1, 1.5, json.Number("1e400"), json.Number("9223372036854775808"),
			"", " ", "a\x00", "\xff", "0000-00-00", "0000-01-01", "9999-12-31", "+10000-01-01", []any{}, []any{nil}, []any{99999, 1, 1}, map[string]any{})
	}
	if g.misbehaves() {
		if value, rule := g.violation(s); rule != "" {
			g.broken = rule
			return value
		}
	}
	switch {
	case s.Enum != nil:
		return pick(g.Rand, s.Enum...)
	case s.Type == "object":
		object := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			switch required := slices.Contains(s.Required, name); {
			case required && g.misbehaves():
				g.broken = "required"
			case required || g.IntN(2) == 0:
				object[name] = g.value(s.Properties[name])
			}
		}
		return object
	case s.Type == "array":
		list := make([]any, g.IntN(4))
		for i := range list {
			list[i] = g.value(s.Items)
		}
		return list
	case s.Type == "integer" && g.IntN(10) == 0:
		return map[bool]int64{true: math.MaxInt64, false: math.MaxInt32}[s.Format == "int64"]
	case s.Type == "integer":
		return 1 + g.IntN(smallIDs)
	case s.Format == "date":
		return time.Date(1900+g.IntN(120), 1, g.IntN(366), 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	case s.Type == "string":
		return g.text(s)
	}
	panic("no value for the type " + s.Type)
}

// violation returns a value that breaks one of the schema's rules, if it has any.
func (g *generator) violation(s *schema) (value any, rule string) {
	switch {
	case s.Enum != nil:
		return "unlisted", "enum"
	case s.MaxLength > 0:
		return strings.Repeat("猫", s.MaxLength+1), "maxLength"
	case s.Pattern != "" && !regexp.MustCompile(s.Pattern).MatchString("?"):
		return "?", "pattern"
	case s.MaxItems > 0:
		return slices.Repeat([]any{1}, s.MaxItems+1), "maxItems"
	case s.Minimum != nil:
		return *s.Minimum - 1, "minimum"
	case s.Type == "integer" || s.Format == "date":
		return "text", "type"
	}
	return nil, ""
}

// text is often as long as it may be, and has characters that are special somewhere.
func (g *generator) text(s *schema) string {
	letters := []rune(`aZ9 é猫🐈'"%_\/&=+<;$`)
	longest := cmp.Or(s.MaxLength, 40)
	text := make([]rune, pick(g.Rand, longest, s.MinLength, s.MinLength+g.IntN(longest-s.MinLength+1)))
	for i := range text {
		text[i] = pick(g.Rand, letters...)
	}
	if regexp.MustCompile(s.Pattern).MatchString(string(text)) {
		return string(text)
	}
	return g.matching(must(syntax.Parse(s.Pattern, syntax.Perl)).Simplify())
}

// matching returns a text that matches re.
func (g *generator) matching(re *syntax.Regexp) (text string) {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		return string(max(pick(g.Rand, re.Rune...), '!'))
	case syntax.OpAlternate:
		return g.matching(pick(g.Rand, re.Sub...))
	case syntax.OpQuest, syntax.OpStar:
		if g.IntN(3) == 0 {
			return ""
		}
	}
	for _, sub := range re.Sub {
		text += g.matching(sub)
	}
	return text
}
