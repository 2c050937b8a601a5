// Package validate checks a request's values by their struct tags and Validate
// methods. The handlers that "virga gen" writes use it where a type has either.
//
// The validate tag takes the rules of github.com/go-playground/validator, and
// notblank. A pattern tag holds a regular expression that the whole of a string must
// match, unless it is empty. Structs inside slices and maps are checked without dive.
//
// A method "Validate() error" is called if the value that has it, and all inside it,
// passed. The caller sees its error's text. It may return [httpapi.FieldErrors] to
// name fields, or an [*httpapi.Error] to choose the whole answer.
package validate

import (
	"reflect"

	"github.com/virga/virga/httpapi"
)

// MaxErrors is the number of failing values after which a check stops.
const MaxErrors = 100

// A Validator checks values of type T. It is safe for concurrent use.
type Validator[T any] struct{ root *node }

// New returns a Validator, or an error that names a tag that cannot work.
func New[T any]() (*Validator[T], error) {
	root, err := compile(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return &Validator[T]{root}, nil
}

// Check returns nil, [httpapi.FieldErrors], or the [*httpapi.Error] of a Validate
// method. Fields have their JSON names.
func (v *Validator[T]) Check(value *T) error {
	if v.root == nil {
		return nil
	}
	w := new(walk)
	w.path = w.shortPath[:0]
	w.check(v.root, reflect.ValueOf(value).Elem(), parent{})
	switch {
	case w.answer != nil:
		return w.answer
	case w.failures != nil:
		return w.failures
	}
	return nil
}

// Args wraps the decode function of [httpapi.Handle], so that arguments that are not
// valid are answered with 400. It panics if a tag cannot work.
//
// A field of T may have the tag param:"PLACE" or param:"PLACE,NAME", where PLACE is
// path, query, header, form or body. Without a name, the field adds nothing to the
// names of the values inside it.
func Args[T any](decode func(*httpapi.Params) T) func(*httpapi.Params) T {
	v, err := New[T]()
	if err != nil {
		panic(err)
	}
	return func(p *httpapi.Params) T {
		args := decode(p)
		if p.Err() == nil {
			p.Fail(v.Check(&args))
		}
		return args
	}
}
