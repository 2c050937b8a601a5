// Package rules parses and checks the rules of a validate tag, for the handlers that
// apply them and for the generator that documents them.
package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-playground/validator/v10"
	"github.com/go-playground/validator/v10/non-standard/validators"
)

// A Tag holds the rules for one value, and for the keys and items inside it.
type Tag struct {
	// Own are the rules for the value itself, as validator takes them.
	Own string
	// Keys and Items are the rules after "dive". They may be nil.
	Keys, Items *Tag
	// Shallow leaves what is inside the value unchecked. The tag "-" has only this.
	Shallow bool
	// Pattern must match the whole of a string.
	Pattern *regexp.Regexp
}

// quotedText matches the values of a struct tag, and ruleKey its keys that hold rules.
var quotedText, ruleKey = regexp.MustCompile(`"(\\.|[^"\\])*"`), regexp.MustCompile(`(?:^|[\s",;])(validate|pattern)\s*:`)

// Of returns the rules in a field's tags. Package reflect takes a malformed tag for an
// absent one, which would let every value pass.
func Of(tags reflect.StructTag) (*Tag, error) {
	for _, key := range ruleKey.FindAllStringSubmatch(quotedText.ReplaceAllString(string(tags), `""`), -1) {
		if _, ok := tags.Lookup(key[1]); !ok {
			return nil, fmt.Errorf(`the tag is malformed: write %s:"..." after a space, with each backslash doubled`, key[1])
		}
	}
	return Parse(tags.Get("validate"), tags.Get("pattern"))
}

// Parse reads a validate tag and a pattern tag. A pattern on a list is for its items.
func Parse(validate, pattern string) (*Tag, error) {
	if validate == "-" {
		return &Tag{Shallow: true}, nil
	}
	tag, err := parse(strings.FieldsFunc(validate, func(r rune) bool { return r == ',' }))
	if err != nil || pattern == "" {
		return tag, err
	}
	if _, err = regexp.Compile(pattern); err != nil {
		return nil, fmt.Errorf("pattern: %w", err)
	}
	tag.Pattern, err = regexp.Compile("^(?:" + pattern + ")$")
	return tag, err
}

func parse(rules []string) (tag *Tag, err error) {
	tag = new(Tag)
	if i := slices.Index(rules, "dive"); i >= 0 {
		inner := rules[i+1:]
		rules = rules[:i]
		if len(inner) > 0 && inner[0] == "keys" {
			end := slices.Index(inner, "endkeys")
			if end < 0 {
				return nil, errors.New("keys has no endkeys")
			}
			if tag.Keys, err = parse(inner[1:end]); err != nil {
				return nil, err
			}
			inner = inner[end+1:]
		}
		if tag.Items, err = parse(inner); err != nil {
			return nil, err
		}
	}
	own := slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return rule == "structonly" || rule == "nostructlevel" })
	tag.Own, tag.Shallow = strings.Join(own, ","), len(own) < len(rules)
	return tag, nil
}

// Inner returns the rules for the keys and the items of a list or map. Neither is nil.
func (t *Tag) Inner() (keys, items *Tag) {
	keys, items = new(Tag), new(Tag)
	if t.Keys != nil {
		*keys = *t.Keys
	}
	if t.Items != nil {
		*items = *t.Items
	}
	items.Pattern = t.Pattern
	return keys, items
}

// List returns the rules in Own. Alternatives, such as a|b, are one rule.
func (t *Tag) List() []string {
	return strings.FieldsFunc(t.Own, func(r rune) bool { return r == ',' })
}

// OmitsZero reports whether a zero value is exempt from the rules.
func (t *Tag) OmitsZero() bool {
	return slices.ContainsFunc(t.List(), func(rule string) bool { return rule == "omitempty" || rule == "omitzero" })
}

var engine = sync.OnceValue(func() *validator.Validate {
	v := validator.New()
	_ = v.RegisterValidation("notblank", validators.NotBlank) // fails only for an empty name
	return v
})

// A Failure is the first rule that a value breaks.
type Failure struct{ Rule, Param string }

// Test applies rules to value. parent points to the struct that holds it, for rules
// that name another field.
func Test(rules string, value reflect.Value, parent any) (_ Failure, ok bool) {
	var operand any
	switch typ := Indirect(value.Type()); {
	case typ == numberType:
		operand = asFloat(value)
	case IsComposite(typ):
		// The validator would ignore the rules and check the fields, which is the
		// caller's job. Only rules about presence apply.
		operand = !value.IsZero()
	default:
		operand = value.Interface()
	}
	failures, _ := errors.AsType[validator.ValidationErrors](engine().VarWithValue(operand, parent, rules))
	if len(failures) == 0 {
		return Failure{}, true
	}
	return Failure{failures[0].Tag(), failures[0].Param()}, false
}

var numberType = reflect.TypeFor[json.Number]()

// asFloat converts a json.Number, or a pointer to one, which the validator would take
// for a string and measure by its length.
func asFloat(number reflect.Value) any {
	isPointer := number.Kind() == reflect.Pointer
	for number.Kind() == reflect.Pointer {
		if number = number.Elem(); !number.IsValid() {
			return (*float64)(nil)
		}
	}
	f, _ := strconv.ParseFloat(number.String(), 64) // zero if it is empty, and infinite if it is too large
	if isPointer || number.Len() > 0 {              // "0" is not an absent value
		return &f
	}
	return f
}

// Indirect returns what t points to, through any number of pointers.
func Indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// IsTime reports whether t is time.Time or a type defined by it.
func IsTime(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[time.Time]())
}

// IsComposite reports whether t is a struct that the validator cannot compare.
func IsComposite(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !IsTime(t) && !t.Implements(reflect.TypeFor[validator.Valuer]())
}
