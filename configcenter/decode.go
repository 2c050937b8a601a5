package configcenter

import (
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
	d := decoder{viper: viper.New(), shapes: shapes{}}
	if err := d.decode(s.view(prefix), dst); err != nil {
		return fmt.Errorf("decode %s: %w", prefix, err)
	}
	slices.SortFunc(d.faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(d.faults[:min(len(d.faults), maxFaults)]...)
}

// An opaque keeps viper from looking into a view.
type opaque struct{ view }

type decoder struct {
	shapes
	viper   *viper.Viper
	faults  []error
	scratch view
}

// decode has viper walk dst. Viper folds the case of keys and guesses at types.
// It is therefore given views, which the hook opens once the destination's type
// is known.
func (d *decoder) decode(v view, dst any) error {
	d.viper.Set("root", opaque{v})
	return d.viper.UnmarshalKey("root", dst, viper.DecodeHook(d.open), func(c *mapstructure.DecoderConfig) {
		c.TagName = "-"
		c.MatchName = func(key, field string) bool { return key == field }
	})
}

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
	case d.shapeOf(to.Type()).scalar:
		d.scalar(v, to)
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
		if fields := d.openStruct(v, to); fields != nil {
			return fields, nil
		}
	default:
		return d.openMap(v, to), nil
	}
	return nil, nil
}

func (d *decoder) scalar(v view, to reflect.Value) {
	if p, ok := v.value(); !ok {
		d.misfit(v, "expected one value at the key above this one")
	} else if !p.blank() || to.Kind() == reflect.String {
		d.fail(setScalar(to, p))
	}
}

// misfit reports properties of the wrong shape. It ignores environment variables,
// since any of them may start with a key's name by chance.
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
	if len(v.under(nil, "0")) > 0 {
		items, _ := v.items()
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = d.untyped(item).Interface()
		}
		return reflect.ValueOf(list)
	}
	m := map[string]any{}
	for _, g := range v.groups(&shape{}, nil) {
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

// openStruct sets the scalar fields, and returns the views of the others.
func (d *decoder) openStruct(v view, to reflect.Value) (fields map[string]any) {
	for i, f := range d.shapeOf(to.Type()).fields {
		sub, field := v, to.Field(i)
		if f.keyed {
			if f.key == "" {
				continue
			}
			d.scratch = v.under(d.scratch[:0], f.key)
			if len(d.scratch) == 0 {
				continue
			}
			if f.scalar {
				d.scalar(d.scratch, field)
				continue
			}
			sub = slices.Clone(d.scratch)
		}
		if field.Kind() == reflect.Pointer && field.CanSet() && (f.embedded || !field.IsNil()) {
			unshare(field)
		}
		if !f.embedded {
			if fields == nil {
				fields = map[string]any{}
			}
			fields[f.name] = opaque{sub}
		} else if field.Kind() == reflect.Struct || field.CanSet() {
			// Its fields may have the same names as these, or as another's.
			inner := reflect.Indirect(field)
			for name, o := range d.openStruct(sub, inner) {
				d.fail(d.decode(o.(opaque).view, inner.FieldByName(name).Addr().Interface()))
			}
		}
	}
	return fields
}

func (d *decoder) openMap(v view, to reflect.Value) any {
	merged := reflect.MakeMap(to.Type())
	var known []string
	for key, value := range to.Seq2() {
		merged.SetMapIndex(key, value)
		if key.Kind() == reflect.String {
			known = append(known, key.String())
		}
	}
	to.Set(merged)
	groups := v.groups(d.shapeOf(indirect(to.Type().Elem())), known)
	if to.Type().Key() == reflect.TypeFor[string]() {
		m := make(map[string]opaque, len(groups))
		for _, g := range groups {
			m[g.name] = opaque{g.view}
		}
		return m
	}
	m := make(map[*opaque]opaque, len(groups))
	for _, g := range groups {
		first := g.view[0]
		key := Property{Key: first.Key, Value: g.name, Source: first.Source, Line: first.Line}
		m[&opaque{viewOf(key)}] = opaque{g.view}
	}
	return m
}

func setScalar(to reflect.Value, p Property) error {
	switch to.Addr().Interface().(type) {
	case *time.Duration:
		d, err := p.Duration(time.Millisecond)
		return store(to.SetInt, int64(d), err)
	case *DataSize:
		size, err := p.DataSize()
		return store(to.SetInt, size, err)
	case *url.URL:
		u, err := convert(p, "a URL", url.Parse)
		return store(to.Set, reflect.ValueOf(u).Elem(), err)
	case encoding.TextUnmarshaler:
		fresh, err := convert(p, "a valid "+to.Type().String(), func(s string) (reflect.Value, error) {
			fresh := reflect.New(to.Type())
			return fresh.Elem(), fresh.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(s))
		})
		return store(to.Set, fresh, err)
	}
	switch {
	case to.Kind() == reflect.Bool:
		on, err := p.Bool()
		return store(to.SetBool, on, err)
	case to.CanInt():
		n, err := p.signed(to.Type().Bits())
		return store(to.SetInt, n, err)
	case to.CanUint():
		n, err := p.unsigned(to.Type().Bits())
		return store(to.SetUint, n, err)
	case to.CanFloat():
		f, err := p.float(to.Type().Bits())
		return store(to.SetFloat, f, err)
	}
	text, err := p.Text()
	if to.Kind() == reflect.Slice {
		return store(to.SetBytes, []byte(text), err)
	}
	return store(to.SetString, text, err)
}

func store[T any](set func(T), value T, err error) error {
	if err == nil {
		set(value)
	}
	return err
}
