package fromopenapi

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/virga/virga/internal/spring/javaregex"
)

// limits are the constraints of a value, which several schemas may add to.
type limits struct {
	low, high       bound // of a number, or of the size of anything else
	pattern, format string
	enum            []string
	unchecked       []string // keywords that have no rule
}

type bound struct {
	value          float64
	set, exclusive bool
}

// tighten moves b, if value is stricter. sign is 1 for a lower bound and -1 for an upper one.
func (b *bound) tighten(value float64, exclusive bool, sign float64) {
	if !b.set || value*sign > b.value*sign || value == b.value && exclusive {
		*b = bound{value, true, exclusive}
	}
}

func (b *bound) add(plain *float64, exclusive openapi3.ExclusiveBound, sign float64) {
	if plain != nil {
		b.tighten(*plain, exclusive.IsTrue(), sign)
	}
	if exclusive.Value != nil {
		b.tighten(*exclusive.Value, true, sign)
	}
}

func (l *limits) add(s *openapi3.Schema, k kind) {
	var (
		least uint64
		most  *uint64
	)
	switch k {
	case integerKind, floatKind, decimalKind:
		l.low.add(s.Min, s.ExclusiveMin, 1)
		l.high.add(s.Max, s.ExclusiveMax, -1)
	case textKind:
		least, most = s.MinLength, s.MaxLength
		if s.Pattern != "" && l.pattern != "" && s.Pattern != l.pattern {
			l.unchecked = append(slices.Clip(l.unchecked), "every pattern")
		}
		l.pattern, l.format = cmp.Or(s.Pattern, l.pattern), cmp.Or(s.Format, l.format)
	case bytesKind, timeKind, opaqueKind: // these limit a text that the handler does not see
		if s.MinLength > 0 || s.MaxLength != nil || s.Pattern != "" {
			l.unchecked = append(slices.Clip(l.unchecked), "the length or pattern")
		}
	case listKind:
		least, most = s.MinItems, s.MaxItems
	case mapKind:
		least, most = s.MinProps, s.MaxProps
	}
	if least > 0 {
		l.low.tighten(float64(least), false, 1)
	}
	if most != nil && *most < math.MaxInt32 { // which is the default of @Size
		l.high.tighten(float64(*most), false, -1)
	}
	values := enumOf(s, map[kind]string{textKind: openapi3.TypeString, integerKind: openapi3.TypeInteger}[k])
	before := slices.Sorted(slices.Values(l.enum))
	isNew := func(value string) bool { _, found := slices.BinarySearch(before, value); return !found }
	if shared := slices.DeleteFunc(slices.Clone(values), isNew); len(shared) > 0 {
		l.enum = shared
	} else if len(values) > 0 {
		l.enum = values
	}
	// uniqueItems is not here: it stands for a Set, and Jackson accepts a repeated item.
	for keyword, present := range map[string]bool{
		"enum":       len(values) == 0 && (len(s.Enum) > 0 || s.Const != nil),
		"multipleOf": s.MultipleOf != nil, "not": s.Not != nil, "if": s.If != nil, "contains": s.Contains != nil,
		"prefixItems": len(s.PrefixItems) > 0, "patternProperties": len(s.PatternProperties) > 0, "propertyNames": s.PropertyNames != nil,
		"dependentRequired": len(s.DependentRequired) > 0, "dependentSchemas": len(s.DependentSchemas) > 0,
		"oneOf": k != rawKind && countCases(s.OneOf) > 1, "anyOf": k != rawKind && countCases(s.AnyOf) > 1,
	} {
		if present && !slices.Contains(l.unchecked, keyword) {
			l.unchecked = append(slices.Clip(l.unchecked), keyword)
		}
	}
}

func countCases(cases openapi3.SchemaRefs) int {
	return len(slices.DeleteFunc(slices.Clone(cases), isNull))
}

// enumOf returns the values of the given JSON type that s lists, as text.
func enumOf(s *openapi3.Schema, jsonType string) (values []string) {
	seen := map[string]bool{}
	for _, value := range append(slices.Clip(s.Enum), s.Const) {
		_, isString := value.(string)
		text, ok := scalarText(value)
		if jsonType == openapi3.TypeInteger { // springdoc writes allowableValues as strings
			n, err := strconv.ParseInt(text, 10, integerBits(s.Format))
			text, ok = strconv.FormatInt(n, 10), err == nil && (n >= 0 || !strings.HasPrefix(s.Format, "uint"))
		} else {
			ok = ok && jsonType == openapi3.TypeString && (isString || s.Type.Includes(jsonType))
		}
		if ok && !seen[text] {
			seen[text], values = true, append(values, text)
		}
	}
	return values
}

func integerBits(format string) int {
	if strings.HasSuffix(format, "32") {
		return 32
	}
	return 64
}

// enumKey is equal for enums that can share a Go type, and empty for other schemas.
func enumKey(s *openapi3.Schema) string {
	types := typesOf(s)
	if len(types) != 1 || len(enumOf(s, types[0])) == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s %q", types[0], s.Format, enumOf(s, types[0]))
}

// scalarText returns a string, number or bool of the document as a parameter would hold it.
func scalarText(value any) (text string, ok bool) {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case string, bool, int, int64, uint64:
		return fmt.Sprint(value), true
	}
	return "", false
}

// refusesZero reports whether Go's zero value breaks the rules, and so can stand for
// an absent value.
func (g goType) refusesZero() bool {
	l := g.limits
	switch g.kind {
	case textKind:
		if pattern, err := javaregex.Compile(cmp.Or(l.pattern, ".*")); err == nil && !pattern.MatchString("") {
			return true
		}
		return l.low.value > 0 || len(l.enum) > 0 && !slices.Contains(l.enum, "")
	case integerKind, floatKind:
		return l.low.set && (l.low.value > 0 || l.low.value == 0 && l.low.exclusive) || len(l.enum) > 0 && !slices.Contains(l.enum, "0")
	}
	return g.kind == timeKind
}

// formatRules are the validator's rules for the formats of a string.
var formatRules = map[string]string{"email": "email", "ipv4": "ipv4", "ipv6": "ipv6"}

// rules returns the validator's rules for a value that is present, without its
// pattern. It adds a note to c for each constraint that has no rule.
func (g goType) rules(subject string, c *comment) (rules []string) {
	l := g.limits
	unchecked := slices.Clone(l.unchecked)
	for _, rule := range []string{g.boundRule(l.low, "min=", "gt=", math.Ceil), g.boundRule(l.high, "max=", "lt=", math.Floor)} {
		if rule != "" {
			rules = append(rules, rule)
		}
	}
	if rule, ok := oneOfRule(l.enum); !ok {
		unchecked = append(unchecked, "enum")
	} else if rule != "" {
		rules = append(rules, rule)
	}
	if rule := formatRules[l.format]; rule == "email" && !g.refusesZero() {
		rules = append(rules, "omitzero", rule) // @Email accepts an empty string
	} else if rule != "" {
		rules = append(rules, rule)
	}
	if g.kind == listKind || g.kind == mapKind {
		items := g.elem.rules("each item of "+subject, c)
		if len(items) > 0 && g.elem.nullable {
			items = slices.Insert(items, 0, "omitempty")
		}
		if len(items) > 0 {
			rules = slices.Concat(rules, []string{"dive"}, items)
		}
	}
	if len(unchecked) > 0 {
		slices.Sort(unchecked)
		c.note("a handler does not check %s for %s", strings.Join(slices.Compact(unchecked), " or "), subject)
	}
	return rules
}

func (g goType) boundRule(b bound, inclusive, exclusive string, round func(float64) float64) string {
	if g.kind == integerKind && round(b.value) != b.value {
		b.value, b.exclusive = round(b.value), false
	}
	// The largest Long has lost digits on its way through a float64.
	if !b.set || math.IsInf(b.value, 0) || math.IsNaN(b.value) || g.kind != floatKind && g.kind != decimalKind && math.Abs(b.value) >= 1<<63 {
		return ""
	}
	text, _ := scalarText(b.value + 0) // adding zero turns -0 into 0
	if b.exclusive {
		return exclusive + text
	}
	return inclusive + text
}

// oneOfRule reports false if a value cannot be written in a rule.
func oneOfRule(values []string) (rule string, ok bool) {
	if len(values) == 0 {
		return "", true
	}
	quoted := slices.Clone(values)
	for i, value := range values {
		parts := strings.Split(value, " ")
		if strings.ContainsAny(value, "'|") || strings.Contains(value, "0x") || slices.ContainsFunc(parts, func(part string) bool { return !isWord(part) }) {
			return "", false
		}
		if len(parts) > 1 {
			quoted[i] = "'" + value + "'"
		}
	}
	return "oneof=" + strings.Join(quoted, " "), true
}

// pattern returns the regular expression of a string, or of the strings in a list or map.
func (g goType) pattern() string {
	if g.kind == listKind || g.kind == mapKind {
		return g.elem.pattern()
	}
	return g.limits.pattern
}

// goPattern returns the pattern in Go's syntax, or adds a note to c if there is none.
func (g goType) goPattern(c *comment) string {
	translated, err := javaregex.Translate(g.pattern())
	if err != nil {
		c.note("%v", err)
		return ""
	}
	if _, err := regexp.Compile(g.pattern()); err == nil {
		return g.pattern() // the translation is harder to read
	}
	return translated
}
