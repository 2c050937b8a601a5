package validate

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/rules"
)

// A walk is one check of a value. The validator library has a walk of its own, but
// that skips lists without dive, and collects any number of errors.
type walk struct {
	path     []step
	failures httpapi.FieldErrors
	answer   error // a Validate method's own

	shortPath [4]step
}

// A step is a field's name, a map's key or a list's index.
type step struct {
	name  string
	key   reflect.Value
	index int // counted from one, so that zero is none
}

// A parent is the struct that holds the value being checked.
type parent struct {
	pointer any
	place   string
}

func (w *walk) done() bool { return w.answer != nil || len(w.failures) >= MaxErrors }

// check checks v, which is addressable.
func (w *walk) check(n *node, v reflect.Value, in parent) {
	if n.Own != "" {
		if failure, ok := rules.Test(n.Own, v, in.pointer); !ok {
			if v.Kind() == reflect.Pointer && v.IsNil() {
				failure = rules.Failure{Rule: "required"}
			}
			w.fail("", failure.Rule, failure.Message(v.Type(), in.wireName))
			return
		}
	}
	if n.omitsZero && v.IsZero() {
		return
	}
	isPointer := v.Kind() == reflect.Pointer
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return
		}
		v = v.Elem()
	}

	before := len(w.failures)
	switch {
	case n.object != nil:
		w.checkFields(n.object, v)
	case v.Kind() == reflect.Map:
		w.checkMap(n, v, in)
	case n.items != nil:
		for i := 0; i < v.Len() && !w.done(); i++ {
			w.descend(step{index: i + 1}, n.items, v.Index(i), in)
		}
	case n.Pattern != nil && v.Kind() == reflect.String && (isPointer || v.Len() > 0) && !n.Pattern.MatchString(v.String()):
		w.fail("", "pattern", "must match "+n.Pattern.String())
	}
	if n.hasMethod && len(w.failures) == before && !w.done() {
		w.report(v.Addr().Interface().(selfValidating).Validate())
	}
}

func (w *walk) descend(s step, n *node, v reflect.Value, in parent) {
	w.path = append(w.path, s)
	w.check(n, v, in)
	w.path = w.path[:len(w.path)-1]
}

func (w *walk) checkFields(o *object, v reflect.Value) {
	// Unlike Addr, this also works for an embedded struct whose type is not exported.
	in := parent{reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Interface(), o.place}
	for _, f := range o.fields {
		if !w.done() {
			w.descend(step{name: f.name}, f.node, v.Field(f.index), in)
		}
	}
}

func (w *walk) checkMap(n *node, m reflect.Value, in parent) {
	if n.keys == nil && n.items == nil {
		return
	}
	before := len(w.failures)
	key, item := reflect.New(m.Type().Key()).Elem(), reflect.New(m.Type().Elem()).Elem()
	for entry := m.MapRange(); entry.Next() && !w.done(); {
		key.SetIterKey(entry)
		item.SetIterValue(entry)
		if n.keys != nil {
			w.descend(step{key: key}, n.keys, key, in)
		}
		if n.items != nil && !w.done() {
			w.descend(step{key: key}, n.items, item, in)
		}
	}
	slices.SortStableFunc(w.failures[before:], func(a, b httpapi.FieldError) int { return strings.Compare(a.Field, b.Field) })
}

// report records the error of a Validate method.
func (w *walk) report(err error) {
	if err == nil {
		return
	}
	if fields, ok := errors.AsType[httpapi.FieldErrors](err); ok {
		for _, f := range fields[:min(len(fields), MaxErrors-len(w.failures))] {
			w.fail(f.Field, f.Rule, f.Message)
		}
	} else if _, ok := errors.AsType[*httpapi.Error](err); ok {
		w.answer = err
	} else {
		w.fail("", "", err.Error())
	}
}

// maxPath cuts the name of a value that is nested very deeply.
const maxPath = 1 << 10

// fail records a failure of the current value, or of the field below it.
func (w *walk) fail(below, rule, message string) {
	var path []byte
	for _, s := range append(slices.Clip(w.path), step{name: below}) {
		switch {
		case len(path) > maxPath:
		case s.index > 0:
			path = fmt.Appendf(path, "[%d]", s.index-1)
		case s.key.IsValid():
			path = fmt.Appendf(path, "[%.64s]", fmt.Sprint(s.key))
		case s.name != "" && s.name[0] != '[' && len(path) > 0:
			path = append(append(path, '.'), s.name...)
		default:
			path = append(path, s.name...)
		}
	}
	w.failures = append(w.failures, httpapi.FieldError{Field: string(path), Rule: rule, Message: message})
}

// wireName returns the wire name of the field with the given Go name.
func (p parent) wireName(goName string) string {
	f, ok := reflect.TypeOf(p.pointer).Elem().FieldByName(goName)
	if !ok {
		return goName
	}
	name, _ := nameOf(f, p.place)
	return name
}
