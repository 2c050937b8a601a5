package configcenter

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"

	"github.com/virga/virga/internal/props"
)

// maxFaults is how many faulty keys one error names.
const maxFaults = 20

// Decode stores the properties at and under prefix in what dst points to.
// Whatever has no property, or is not a string and has an empty one, keeps its
// value, so dst may hold defaults. Maps merge with their defaults and lists
// replace them; neither is changed in place. Keys that match no field are
// ignored.
//
// A field's key is its name in any spelling, or its `config:"name"` tag; "-"
// skips it. Map keys keep their case. Besides structs, maps, slices, pointers
// and basic types, Decode knows [time.Duration] (a bare number is
// milliseconds), [DataSize], [url.URL] and [encoding.TextUnmarshaler]. The
// error joins a [*KeyError] for each value that does not fit.
func (s *Snapshot) Decode(prefix string, dst any) error {
	// Viper folds the case of keys and guesses at types. It is therefore given
	// views, which the hook opens once the destination's type is known.
	var d decoder
	v := viper.New()
	v.Set("root", opaque{s.view(prefix)})
	err := v.UnmarshalKey("root", dst, viper.DecodeHook(d.open), func(c *mapstructure.DecoderConfig) {
		c.TagName, c.Squash = "-", true
		c.MatchName = func(key, field string) bool { return key == field }
	})
	if err != nil {
		return fmt.Errorf("decode %s: %w", prefix, err)
	}
	slices.SortFunc(d.faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(d.faults[:min(len(d.faults), maxFaults)]...)
}

// An opaque keeps viper from looking into a view.
type opaque struct{ view }

type decoder struct{ faults []error }

func (d *decoder) fail(err error) {
	if err != nil {
		d.faults = append(d.faults, err)
	}
}

// open is the decode hook. It returns the next level of a view in the shape
// that the destination wants, or nil when nothing is left to do.
func (d *decoder) open(from, to reflect.Value) (any, error) {
	o, ok := reflect.TypeAssert[opaque](reflect.Indirect(from))
	if !ok {
		return from.Interface(), nil
	}
	v := o.view
	p, hasValue := v.value()
	switch kind := to.Kind(); {
	case len(v) == 0:
	case kind == reflect.Pointer:
		if len(v) > 1 || !hasValue || !p.blank() || to.Type().Elem().Kind() == reflect.String {
			unshare(to)
			return o, nil
		}
	case isScalar(to.Type()):
		if !hasValue {
			d.misfit(v, "expected one value at the key above this one")
		} else if !p.blank() || kind == reflect.String {
			d.fail(setScalar(to, p))
		}
	case kind == reflect.Interface && to.NumMethod() == 0:
		to.Set(d.untyped(v))
	case kind == reflect.Slice || kind == reflect.Array:
		return d.list(v, to), nil
	case kind != reflect.Struct && kind != reflect.Map:
		d.misfit(v, "cannot be stored in a "+to.Type().String())
	case hasValue && len(v) == 1:
		if !p.blank() {
			d.misfit(v, "expected keys under this one, not a value")
		}
	case kind == reflect.Struct:
		fields := map[string]any{}
		openStruct(v, to, fields)
		return fields, nil
	default:
		return openMap(v, to), nil
	}
	return nil, nil
}

// misfit reports properties of the wrong shape. A variable is excused, since
// any of them may start with a key's name by chance.
func (d *decoder) misfit(v view, problem string) {
	for _, c := range v {
		if !c.env {
			d.fail(c.Errorf("%s", problem))
			return
		}
	}
}

func (d *decoder) list(v view, to reflect.Value) any {
	items, ok := v.items()
	switch {
	case !ok:
		d.misfit(v, "expected a list at the key above this one")
		return nil
	case to.Kind() == reflect.Array && len(items) > to.Len():
		d.fail(v[0].Errorf("the list has %d items, and may have %d", len(items), to.Len()))
		return nil
	}
	to.SetZero()
	list := make([]opaque, len(items))
	for i, item := range items {
		list[i] = opaque{item}
	}
	return list
}

// untyped decodes into a string, a []any or a map[string]any.
func (d *decoder) untyped(v view) reflect.Value {
	if p, ok := v.value(); ok && len(v) == 1 {
		text, err := p.Text()
		d.fail(err)
		return reflect.ValueOf(text)
	}
	if len(v.under("0")) > 0 {
		items, _ := v.items()
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = d.untyped(item).Interface()
		}
		return reflect.ValueOf(list)
	}
	m := map[string]any{}
	for _, g := range v.groups(reflect.TypeFor[any](), nil) {
		m[g.name] = d.untyped(g.view).Interface()
	}
	return reflect.ValueOf(m)
}

// unshare points a pointer at a copy, so that defaults are never written to.
func unshare(pointer reflect.Value) {
	fresh := reflect.New(pointer.Type().Elem())
	if !pointer.IsNil() {
		fresh.Elem().Set(pointer.Elem())
	}
	pointer.Set(fresh)
}

// fieldKey returns the canonical key of a field, or "" if it has none.
func fieldKey(f reflect.StructField) string {
	tag, _, _ := strings.Cut(cmp.Or(f.Tag.Get("config"), f.Tag.Get("mapstructure")), ",")
	if !f.IsExported() {
		return ""
	}
	return props.Canonical(cmp.Or(tag, f.Name))
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func openStruct(v view, to reflect.Value, fields map[string]any) {
	for f, field := range to.Fields() {
		sub, key := v, fieldKey(f)
		embedded := f.Anonymous && indirect(f.Type).Kind() == reflect.Struct
		if tagged := f.Tag.Get("config") != ""; tagged || !embedded {
			if sub = v.under(key); key == "" || len(sub) == 0 {
				continue
			}
		}
		if f.Type.Kind() == reflect.Pointer && field.CanSet() && (embedded || !field.IsNil()) {
			unshare(field)
		}
		if !embedded {
			fields[f.Name] = opaque{sub}
		} else if field.Kind() == reflect.Struct || field.CanSet() {
			openStruct(sub, reflect.Indirect(field), fields)
		}
	}
}

func openMap(v view, to reflect.Value) map[*opaque]opaque {
	merged := reflect.MakeMap(to.Type())
	var known []string
	for key, value := range to.Seq2() {
		merged.SetMapIndex(key, value)
		if key.Kind() == reflect.String {
			known = append(known, key.String())
		}
	}
	to.Set(merged)
	m := map[*opaque]opaque{}
	for _, g := range v.groups(indirect(to.Type().Elem()), known) {
		first := g.view[0]
		key := Property{Key: first.Key, Value: g.name, Source: first.Source, Line: first.Line}
		m[&opaque{viewOf(key)}] = opaque{g.view}
	}
	return m
}

func isScalar(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case kind == reflect.String, reflect.Bool <= kind && kind <= reflect.Float64:
		return true
	case kind == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		return true
	}
	return t == reflect.TypeFor[url.URL]() || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func setScalar(to reflect.Value, p Property) error {
	fresh := reflect.New(to.Type())
	var value any
	var err error
	switch target := fresh.Interface().(type) {
	case *time.Duration:
		value, err = p.Duration(time.Millisecond)
	case *DataSize:
		value, err = p.DataSize()
	case *url.URL:
		value, err = convert(p, "a URL", func(s string) (url.URL, error) {
			err := target.UnmarshalBinary([]byte(s))
			return *target, err
		})
	case encoding.TextUnmarshaler:
		value, err = convert(p, "a valid "+to.Type().String(), func(s string) (any, error) {
			err := target.UnmarshalText([]byte(s))
			return fresh.Elem().Interface(), err
		})
	default:
		switch {
		case to.Kind() == reflect.Bool:
			value, err = p.Bool()
		case to.CanInt():
			value, err = p.signed(to.Type().Bits())
		case to.CanUint():
			value, err = p.unsigned(to.Type().Bits())
		case to.CanFloat():
			value, err = p.float(to.Type().Bits())
		default:
			value, err = p.Text()
		}
	}
	if err == nil {
		to.Set(reflect.ValueOf(value).Convert(to.Type()))
	}
	return err
}
