// Package result says how the result of a typed call travels. That follows from the
// declared type and not from the value, because the type is all that a client knows.
package result

import (
	"encoding"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
)

// A Kind is a way of sending a body.
type Kind uint8

// The kinds of body, with the Go types that have them.
const (
	JSON     Kind = iota // any other type
	Text                 // string
	Bytes                // []byte, or a type of that kind with a Headers method
	None                 // struct{}
	Download             // io.ReadCloser
	Events               // iter.Seq2[T, error]
)

// IsStream reports whether the body is read after the call has returned.
func (k Kind) IsStream() bool { return k == Download || k == Events }

// MediaType returns the default Content-Type.
func (k Kind) MediaType() string {
	return [...]string{
		JSON: "application/json", Text: "text/plain; charset=utf-8", Bytes: "application/octet-stream",
		Download: "application/octet-stream", Events: "text/event-stream",
	}[k]
}

// A Shape describes the type of a result.
type Shape struct {
	Kind Kind
	// Body is the type itself, or T for an httpapi.Response[T].
	Body       reflect.Type
	IsResponse bool
}

// ShapeOf returns the shape of a result of the given type.
func ShapeOf(result reflect.Type) Shape {
	s := Shape{Body: result}
	if s.IsResponse = isInstance(s.Body, httpapiPath, "Response"); s.IsResponse {
		s.Body = s.Body.Field(2).Type
	}
	switch t := s.Body; {
	case t == reflect.TypeFor[string]():
		s.Kind = Text
	case t == reflect.TypeFor[[]byte](), isDocument(t):
		s.Kind = Bytes
	case t == reflect.TypeFor[struct{}]():
		s.Kind = None
	case t == reflect.TypeFor[io.ReadCloser]():
		s.Kind = Download
	case isInstance(t, "iter", "Seq2") && t.In(0).In(1) == reflect.TypeFor[error]():
		s.Kind = Events
	}
	return s
}

// isDocument reports whether t is a named []byte that states its own content type.
func isDocument(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]() &&
		t.Implements(reflect.TypeFor[interface{ Headers() http.Header }]()) &&
		!t.Implements(reflect.TypeFor[json.Marshaler]()) && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

const httpapiPath = "github.com/virga/virga/httpapi"

// isInstance reports whether t is an instance of the generic type path.name.
func isInstance(t reflect.Type, path, name string) bool {
	return t.PkgPath() == path && strings.HasPrefix(t.Name(), name+"[")
}

// ResponseFields returns the fields of an httpapi.Response.
func ResponseFields(response reflect.Value) (status, header, body reflect.Value) {
	return response.Field(0), response.Field(1), response.Field(2)
}

// EventFields returns the fields of an httpapi.Event. For an item of any other type,
// data is the item itself, and id and name are invalid.
func EventFields(item reflect.Value) (id, name, data reflect.Value) {
	if !isInstance(item.Type(), httpapiPath, "Event") {
		return id, name, item
	}
	return item.Field(0), item.Field(1), item.Field(2)
}

// ErrorEvent is the name of the event that ends a stream whose source has failed.
const ErrorEvent = "error"
