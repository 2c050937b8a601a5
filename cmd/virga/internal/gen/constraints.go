package gen

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/types"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/virga/virga/internal/transport/apidoc"
	"github.com/virga/virga/internal/transport/rules"
)

// constrain adds the rules in tags to s, which is the schema of t, and reports whether
// a request needs the value. sendsZero says that a zero value is written, so that the
// schema must allow it if the rules do.
func (ss *schemaSet) constrain(s *schema, t types.Type, tags reflect.StructTag, sendsZero bool) (required bool) {
	tag, err := rules.Of(tags)
	typ := mirror(t)
	// The tags of a result are not checked, and may be for another validator.
	if err != nil || (&rules.Tag{Own: unconditional(tag)}).Check(typ, reflect.TypeFor[struct{}]()) != nil {
		return false
	}
	required = !acceptsZero(unconditional(tag), typ)
	if inner := ss.components[strings.TrimPrefix(s.Ref, apidoc.SchemaRef)]; inner != nil && typ.Kind() == reflect.Struct {
		required = required || inner.Required != nil && !tag.OmitsZero() && !tag.Shallow
	}
	s.apply(tag, typ, sendsZero && !required)
	return required
}

var namesAnotherField = regexp.MustCompile(`^(required_|excluded_|skip_|field|\w+field=)`)

// unconditional returns the rules of tag that depend on no other field.
func unconditional(tag *rules.Tag) string {
	var own []string
	for _, rule := range tag.List() {
		if strings.HasPrefix(rule, "skip_") {
			break
		}
		if !namesAnotherField.MatchString(rule) {
			own = append(own, rule)
		} else if strings.HasPrefix(rule, "required_") || strings.HasPrefix(rule, "excluded_") {
			own = append(own, "omitnil") // the validator lets these rules decide about nil
		}
	}
	return strings.Join(own, ",")
}

func acceptsZero(own string, typ reflect.Type) bool {
	_, ok := rules.Test(own, reflect.Zero(typ), nil)
	return ok
}

// apply expresses in s the rules that JSON Schema has words for, and names the others
// in the description.
func (s *schema) apply(tag *rules.Tag, typ reflect.Type, allowZero bool) {
	isPointer := typ.Kind() == reflect.Pointer
	allowZero = allowZero && !isPointer
	typ = rules.Indirect(typ)
	if tag.Pattern != nil && s.Type == "string" {
		s.setPattern(tag.Pattern.String(), allowZero)
	}
	var others []string
	conditional := false
	for _, rule := range tag.List() {
		name, param, _ := strings.Cut(rule, "=")
		conditional = conditional || name == "skip_unless"
		switch {
		case strings.HasPrefix(name, "omit"), name == "required" && (isPointer || typ.Kind() != reflect.String && !isNumberOrBool(typ)):
		case conditional, strings.Contains(rule, "|"), namesAnotherField.MatchString(rule), !s.isFormOf(typ):
			others = append(others, rule)
		case name == "oneof":
			s.setEnum(param, typ, allowZero && !acceptsZero(rule, typ))
		case allowZero && !acceptsZero(rule, typ), !s.express(name, param):
			others = append(others, rule)
		}
	}
	if others != nil {
		s.describe("Must satisfy `" + strings.Join(others, ",") + "`.")
	}

	keys, items := tag.Inner()
	switch {
	case s.Items != nil && typ.Kind() != reflect.Struct:
		s.Items.applyToItem(items, typ.Elem())
	case s.AdditionalProperties != nil && typ.Kind() == reflect.Map:
		s.AdditionalProperties.applyToItem(items, typ.Elem())
		if tag.Keys != nil {
			s.PropertyNames = &schema{Type: "string"}
			s.PropertyNames.applyToItem(keys, typ.Key())
		}
	}
}

// goSyntax matches each escape of a pattern, and the other syntax that JavaScript lacks.
var goSyntax = regexp.MustCompile(`\\[xpP]\{[^}]*\}|\\.|\(\?P<|\(\?[imsU-]|\[:\^?[a-z]+:\]|\[\^?\]`)

// setPattern writes a pattern in JavaScript's syntax, which OpenAPI uses. One that
// has no simple translation goes in the description.
func (s *schema) setPattern(pattern string, allowEmpty bool) {
	ok := true
	translated := goSyntax.ReplaceAllStringFunc(pattern, func(part string) string {
		code, err := strconv.ParseUint(strings.Trim(strings.TrimPrefix(part, `\x`), "{}"), 16, 16)
		switch same := map[string]string{`\A`: "^", `\z`: "$", "(?P<": "(?<"}[part]; {
		case same != "":
			return same
		case err == nil:
			return fmt.Sprintf(`\u%04x`, code)
		case part[0] != '\\', part == `\Q`, part == `\p`, part == `\P`, len(part) > 2 && unicode.Categories[strings.Trim(part[2:], "{}")] == nil:
			ok = false
		}
		return part
	})
	switch {
	case !ok:
		s.describe("Must match `" + pattern + "`, in Go's syntax.")
	case allowEmpty:
		s.Pattern = strings.TrimSuffix(translated, "$") + "?$"
	default:
		s.Pattern = translated
	}
}

func (s *schema) applyToItem(tag *rules.Tag, typ reflect.Type) {
	if own := unconditional(tag); (&rules.Tag{Own: own}).Check(typ, reflect.TypeFor[struct{}]()) == nil {
		s.apply(tag, typ, acceptsZero(own, typ))
	}
}

func isNumberOrBool(t reflect.Type) bool {
	return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Float64
}

// isFormOf reports whether s describes the value that rules see, and not some text for it.
func (s *schema) isFormOf(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		return s.Type == "array"
	case reflect.Map:
		return s.Type == "object"
	default:
		return s.Type != nil && s.Type == basicSchema(t).Type
	}
}

var (
	enumValue      = regexp.MustCompile(`'[^']*'|\S+`)
	enumUnescaping = strings.NewReplacer("'", "", "0x2C", ",", "0x7C", "|")
)

func (s *schema) setEnum(param string, typ reflect.Type, withZero bool) {
	for _, text := range enumValue.FindAllString(param, -1) {
		if text = enumUnescaping.Replace(text); s.Type == "string" {
			s.Enum = append(s.Enum, text)
		} else if n, ok := jsonNumber(text); ok {
			s.Enum = append(s.Enum, n)
		}
	}
	if withZero {
		s.Enum = append(s.Enum, reflect.Zero(typ).Interface())
	}
}

func jsonNumber(text string) (json.Number, bool) {
	_, err := strconv.ParseFloat(text, 64)
	return json.Number(text), err == nil && json.Valid([]byte(text))
}

var (
	ruleFormats = map[string]string{
		"email": "email", "url": "uri", "http_url": "uri", "uuid": "uuid", "uuid4": "uuid", "ipv4": "ipv4", "ipv6": "ipv6",
	}
	rulePatterns = map[string]string{
		"notblank": `\S`, "alpha": `^[a-zA-Z]+$`, "alphanum": `^[a-zA-Z0-9]+$`, "number": `^[0-9]+$`,
	}
)

// express adds one rule to s, and reports whether it could.
func (s *schema) express(rule, param string) bool {
	switch isString := s.Type == "string"; {
	case rule == "unique" && param == "" && s.Type == "array":
		s.UniqueItems = true
	case isString && rule == "required":
		s.MinLength = cmp.Or(s.MinLength, "1")
	case isString && ruleFormats[rule] != "":
		s.Format = ruleFormats[rule]
	case isString && rulePatterns[rule] != "" && s.Pattern == "":
		s.Pattern = rulePatterns[rule]
	default:
		limit, ok := jsonNumber(param)
		return ok && s.bound(rule, limit)
	}
	return true
}

func (s *schema) bound(rule string, limit json.Number) bool {
	least, most := &s.Minimum, &s.Maximum
	switch s.Type {
	case "string":
		least, most = &s.MinLength, &s.MaxLength
	case "array":
		least, most = &s.MinItems, &s.MaxItems
	case "object":
		least, most = &s.MinProperties, &s.MaxProperties
	}
	size, _ := limit.Int64()
	switch isNumber := least == &s.Minimum; {
	case !isNumber && size < 0:
		return false
	case rule == "len":
		*least, *most = limit, limit
	case rule == "min", rule == "gte":
		*least = limit
	case rule == "max", rule == "lte":
		*most = limit
	case rule == "gt" && isNumber:
		s.ExclusiveMinimum = limit
	case rule == "lt" && isNumber:
		s.ExclusiveMaximum = limit
	case rule == "gt":
		*least = number(size + 1)
	case rule == "lt" && size > 0:
		*most = number(size - 1)
	default:
		return false
	}
	return true
}
