package rules

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// Classes of rules, by name.
var (
	presenceRule = regexp.MustCompile(`^(omit.*|required.*|excluded_.*|skip_unless|isdefault)$`)
	// Any other rule reads its value as text, so that nothing else can pass it.
	anyKindRule = regexp.MustCompile(`^(len|min|max|(eq|ne|lte?|gte?)(field|csfield)?|n?oneof|unique|notblank|number|numeric|boolean|` +
		`json|latitude|longitude|port|luhn_checksum|iso.*_numeric(_eu)?|(eu_)?country_code)$`)
	// These would let a caller probe the server's files and network.
	hostRule = regexp.MustCompile(`^(file|filepath|dir|dirpath|image|mimetype|uds_exists|(tcp|udp|ip|unix)[46]?_addr)$`)

	namesFields     = regexp.MustCompile(`field$|^field|^(required|excluded)_with`)
	namesFieldPairs = regexp.MustCompile(`_(if|unless)$`)
)

// Check returns why the tag cannot work on a value of type t in a struct of type
// parent. The validator itself would find out only on a request, by a panic or by
// refusing every value.
func (t *Tag) Check(typ, parent reflect.Type) error {
	typ = Indirect(typ)
	for _, alternatives := range t.List() {
		for rule := range strings.SplitSeq(alternatives, "|") {
			if err := checkRule(rule, typ, parent); err != nil {
				return fmt.Errorf("the rule %q %w", rule, err)
			}
		}
	}
	keys, items := t.Inner()
	switch kind := typ.Kind(); {
	case t.Keys != nil && kind != reflect.Map:
		return errors.New("keys is only for a map")
	case t.Items == nil && t.Pattern == nil:
		return nil
	case kind == reflect.Map:
		return errors.Join(keys.Check(typ.Key(), parent), items.Check(typ.Elem(), parent))
	case kind == reflect.Slice, kind == reflect.Array:
		return items.Check(typ.Elem(), parent)
	case t.Items != nil:
		return errors.New("dive is only for a slice, an array or a map")
	case kind != reflect.String:
		return errors.New("a pattern is only for strings")
	}
	return nil
}

// checkRule returns an error that completes a sentence about the rule.
func checkRule(rule string, typ, parent reflect.Type) (err error) {
	name, param, _ := strings.Cut(rule, "=")
	defer func() {
		switch text := fmt.Sprint(recover()); {
		case text == "<nil>":
		case strings.HasPrefix(text, "Undefined validation"), strings.HasPrefix(text, "Invalid validation"):
			err = errors.New("is not known; put a check of your own in a Validate method")
		case strings.HasPrefix(text, "Bad field type"):
			err = errors.New("does not apply to this type")
		default:
			err = fmt.Errorf("is malformed: %s", text)
		}
	}()
	switch {
	case hostRule.MatchString(name):
		return errors.New("would look at the server's own files or network")
	case name == "validateFn":
		return errors.New("is not needed: a Validate method is always called")
	case name == "keys", name == "endkeys":
		return errors.New("must be part of dive,keys,...,endkeys")
	}
	// The items of a list are compared only if there are two.
	sample := reflect.New(typ).Elem()
	if typ.Kind() == reflect.Slice {
		sample = reflect.MakeSlice(typ, 2, 2)
	}
	Test(rule, sample, reflect.New(parent).Interface())

	kind := typ.Kind()
	switch {
	case presenceRule.MatchString(name), kind == reflect.String:
	case kind == reflect.Interface:
		return errors.New("does not apply to a value of unknown type")
	case IsComposite(typ):
		return errors.New("does not apply to a struct")
	case kind == reflect.Struct && !IsTime(typ): // a Valuer, of whose value nothing is known
	case IsTime(typ) && param != "" && !strings.HasSuffix(name, "field"):
		return errors.New("takes no parameter for a time: gt and lt compare it with the present")
	case anyKindRule.MatchString(name):
	case kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		return errors.New("is for strings; put dive before it to check each item")
	default:
		return errors.New("is only for strings")
	}
	return checkFields(name, param, parent)
}

// checkFields checks the names of other fields in a rule's parameter.
func checkFields(rule, param string, parent reflect.Type) error {
	names := strings.Fields(param)
	switch {
	case namesFieldPairs.MatchString(rule):
		names = names[:min(len(names), 1)] // the values may be quoted and hold spaces
	case !namesFields.MatchString(rule):
		return nil
	case len(names) == 0:
		return errors.New("must name a field")
	}
	for _, name := range names {
		first, _, _ := strings.Cut(name, ".")
		first, _, _ = strings.Cut(first, "[")
		if _, ok := parent.FieldByName(first); !ok {
			return fmt.Errorf("names %s, which is not the Go name of a field beside it", first)
		}
	}
	return nil
}
