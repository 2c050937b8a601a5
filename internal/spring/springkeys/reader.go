// Package springkeys is the only place that knows the names of configuration
// keys: a snapshot goes in, and the plain settings of other packages come out.
//
// Each area is a function of a [Reader]. The Reader gathers their errors, so
// that a user sees every bad key at once, and remembers what they read, so that
// no key is silently ignored.
package springkeys

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// A Reader reads the keys of one snapshot, on one goroutine.
//
// Wherever several keys are given they are alternatives, such as a service's
// key and then the global one, and the first that has a value wins. An empty
// value counts as none, except for a list.
type Reader struct {
	snapshot *configcenter.Snapshot
	asked    map[string]bool   // every key looked for, as spelt in the code; nil if not kept
	read     map[string]string // identity to key, for those that were there
	refused  map[string]bool   // by identity, the keys that would protect something
	errs     []error
	failed   map[string]bool // the texts of errs
}

// NewReader returns a Reader that has read nothing yet.
func NewReader(s *configcenter.Snapshot) *Reader {
	return &Reader{snapshot: s, read: map[string]string{}, refused: map[string]bool{}, failed: map[string]bool{}}
}

// NewRecorder returns a Reader that also keeps the absent keys that it looked for,
// which are dozens of keys for each service or route.
func NewRecorder(s *configcenter.Snapshot) *Reader {
	r := NewReader(s)
	r.asked = map[string]bool{}
	return r
}

// Read applies one area's function to a snapshot.
func Read[T any](s *configcenter.Snapshot, area func(*Reader) T) (T, error) {
	r := NewReader(s)
	settings := area(r)
	return settings, r.Err()
}

// Snapshot returns what is being read. Look-ups made on it are not remembered.
func (r *Reader) Snapshot() *configcenter.Snapshot { return r.snapshot }

// Names is [configcenter.Snapshot.Names].
func (r *Reader) Names(prefix string, next ...string) []string {
	return r.snapshot.Names(prefix, next...)
}

// Lookup returns the first of the keys that has a value.
func (r *Reader) Lookup(keys ...string) (first configcenter.Property, found bool) {
	for _, key := range keys {
		r.ask(key)
		p, ok := r.snapshot.Lookup(key)
		if !ok {
			continue
		}
		r.mark(p)
		if !found && (p.Value != "" || p.Err != nil) {
			first, found = p, true
		}
	}
	return first, found
}

// Accept marks keys as acted on without reading them: those that ask for what
// virga does anyway, or that something else has read.
func (r *Reader) Accept(keys ...string) { r.Lookup(keys...) }

// Get parses the first of the keys that has a value. It reports false if there
// is none or, having recorded the error, if the value is bad.
func Get[T any](r *Reader, parse Parser[T], keys ...string) (value T, ok bool) {
	p, found := r.Lookup(keys...)
	if !found {
		return value, false
	}
	value, err := parse(p)
	r.Fail(err)
	return value, err == nil
}

// Set is Get into dst, which keeps its default if there is no good value.
func Set[T any](r *Reader, dst *T, parse Parser[T], keys ...string) bool {
	value, ok := Get(r, parse, keys...)
	if ok {
		*dst = value
	}
	return ok
}

// Or is Get with a default.
func Or[T any](r *Reader, value T, parse Parser[T], keys ...string) T {
	Set(r, &value, parse, keys...)
	return value
}

// Opt is Get for a setting in which nil means unset.
func Opt[T any](r *Reader, parse Parser[T], keys ...string) *T {
	if value, ok := Get(r, parse, keys...); ok {
		return &value
	}
	return nil
}

// List parses the items, indexed or comma-separated, of the first of the keys
// that is present, even if it is empty. Bad items are recorded and left out.
func List[T any](r *Reader, parse Parser[T], keys ...string) (values []T, found bool) {
	for _, key := range keys {
		r.Accept(key)
		items, ok := r.snapshot.List(key)
		for _, item := range items {
			r.mark(item)
			if found {
				continue
			}
			if value, err := parse(item); err != nil {
				r.Fail(err)
			} else {
				values = append(values, value)
			}
		}
		found = found || ok
	}
	return values, found
}

// Map returns the values under prefix by the rest of their keys, spelt as
// written, or nil if there are none.
func (r *Reader) Map(prefix string) map[string]string { return r.MapOf(prefix, Text) }

// MapOf is Map with a parser for the values.
func (r *Reader) MapOf(prefix string, parse Parser[string]) map[string]string {
	r.ask(prefix + ".*")
	var values map[string]string
	for p := range r.snapshot.All(prefix) {
		r.mark(p)
		name := nameUnder(prefix, p.Key)
		text, err := parse(p)
		r.Fail(err)
		if err != nil || name == "" {
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		values[name] = text
	}
	return values
}

// nameUnder returns what follows prefix in key, however key spells the prefix.
func nameUnder(prefix, key string) string {
	want, elements := names.Fold(prefix), props.Split(key)
	for len(elements) > 0 && want != "" {
		want, elements = strings.TrimPrefix(want, names.Fold(elements[0])), elements[1:]
	}
	return strings.Join(elements, ".")
}

// Fail records an error, once. A nil error is ignored.
func (r *Reader) Fail(err error) {
	if err != nil && !r.failed[err.Error()] {
		r.failed[err.Error()] = true
		r.errs = append(r.errs, err)
	}
}

// Adopt records what a module's ReadKeys has returned: the keys, and each of the joined errors.
func (r *Reader) Adopt(keys []string, err error) {
	r.Accept(keys...)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			r.Fail(err)
		}
	} else {
		r.Fail(err)
	}
}

// Failf records an error about a key, with its file and line if it is set.
func (r *Reader) Failf(key, format string, args ...any) {
	if p, ok := r.snapshot.Lookup(key); ok {
		r.Fail(p.Errorf(format, args...))
	} else {
		r.Fail(fmt.Errorf("%s: %w", key, fmt.Errorf(format, args...)))
	}
}

// Err joins the errors recorded so far.
func (r *Reader) Err() error { return errors.Join(r.errs...) }

// Errors returns them one by one.
func (r *Reader) Errors() []error { return slices.Clone(r.errs) }

// Asked returns every key that a Reader from [NewRecorder] looked for, sorted. A
// map's key ends in ".*".
func (r *Reader) Asked() []string { return slices.Sorted(maps.Keys(r.asked)) }

func (r *Reader) ask(key string) {
	if r.asked != nil {
		r.asked[key] = true
	}
}

// Keys returns the keys that were found, for another Reader to Accept.
func (r *Reader) Keys() []string { return slices.Sorted(maps.Values(r.read)) }

// Unread returns the properties that are addressed to Spring Cloud or virga and
// that nothing has read, in declared order.
func (r *Reader) Unread() []configcenter.Property {
	var unread []configcenter.Property
	for p := range r.snapshot.All("") {
		if Addressed(p.Key) && !r.Used(p) {
			unread = append(unread, p)
		}
	}
	return unread
}

// Refused reports whether [RefuseUnenforced] has refused a property.
func (r *Reader) Refused(p configcenter.Property) bool { return r.refused[identity(p)] }

// Used reports whether a property has been read or refused, here or in loading the
// snapshot.
func (r *Reader) Used(p configcenter.Property) bool {
	_, read := r.read[identity(p)]
	return read || r.Refused(p) || configcenter.ActsOn(p.Key)
}

func (r *Reader) mark(p configcenter.Property) { r.read[identity(p)] = p.Key }

// unmark leaves a property to be reported after all.
func (r *Reader) unmark(p configcenter.Property) { delete(r.read, identity(p)) }

// identity is the same for a property however it was reached. A variable's key
// can be guessed in several ways, but its name is one.
func identity(p configcenter.Property) string {
	if strings.HasPrefix(p.Source, "environment variable ") {
		return p.Source
	}
	return props.Canonical(p.Key)
}

// Addressed reports whether key is meant for the kit rather than the service.
func Addressed(key string) bool {
	key = props.Canonical(key)
	return strings.Contains(key, ".ribbon.") || slices.ContainsFunc(
		[]string{"hystrix.", "resilience4j.", "ribbon.", "niws.", "feign.", "zuul.", "eureka.", "spring.cloud.", "virga."},
		func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// AcceptIf accepts each key whose value asks for something that virga does anyway: one of
// done, in any spelling of a bool or with any package before a class. A key with
// another value stays unread, and so is reported.
func (r *Reader) AcceptIf(keys []string, done ...string) {
	for _, key := range keys {
		p, _ := r.Snapshot().Lookup(key)
		value := strings.TrimSpace(p.Value)
		asks := []string{value, value[strings.LastIndexByte(value, '.')+1:]}
		if on, err := p.Bool(); err == nil {
			asks = append(asks, strconv.FormatBool(on))
		}
		for _, value := range asks {
			if slices.ContainsFunc(done, func(done string) bool { return strings.EqualFold(done, value) }) {
				r.Accept(key)
			}
		}
	}
}
