package httpapi

import (
	"reflect"

	"github.com/go-kit/kit/endpoint"
	kithttp "github.com/go-kit/kit/transport/http"
)

// The default limits of a request's body. Past them the answer is 413.
const (
	DefaultMaxBodyBytes   = 32 << 20 // a body that is read into memory
	DefaultMaxUploadBytes = 1 << 30  // a multipart body, which is not
)

// An Option adjusts a handler made by [Handle].
type Option func(*options)

type options struct {
	args        reflect.Type
	contentType string
	middleware  []endpoint.Middleware
	before      []kithttp.RequestFunc
	maxBody     int64
	maxUpload   int64
}

// WithMiddleware wraps the handler's endpoint. The first middleware is the
// outermost. Its request is the handler's Args and its response the Result.
func WithMiddleware(middleware ...endpoint.Middleware) Option {
	return func(o *options) { o.middleware = append(o.middleware, middleware...) }
}

// WithBefore runs go-kit request functions before the arguments are read. They
// are how a header reaches middleware: by way of the context.
func WithBefore(before ...kithttp.RequestFunc) Option {
	return func(o *options) { o.before = append(o.before, before...) }
}

// WithMaxBodyBytes replaces [DefaultMaxBodyBytes]. A larger limit also allows a
// body's values more memory once they are decoded.
func WithMaxBodyBytes(n int64) Option {
	return func(o *options) { o.maxBody = n }
}

// WithMaxUploadBytes replaces [DefaultMaxUploadBytes].
func WithMaxUploadBytes(n int64) Option {
	return func(o *options) { o.maxUpload = n }
}

// WithContentType replaces the Content-Type that follows from the result's type. A
// string result is declared as UTF-8.
func WithContentType(mediaType string) Option {
	return func(o *options) { o.contentType = mediaType }
}

// For applies opts only to the handler whose arguments have the type Args. That
// selects one method of a generated Mount function:
//
//	MountOwners(mux, impl, httpapi.For[OwnersCreateArgs](httpapi.WithMiddleware(audit)))
func For[Args any](opts ...Option) Option {
	return func(o *options) {
		// A stray * must not leave a method without its guard.
		if t := reflect.TypeFor[Args](); t == o.args || t == reflect.PointerTo(o.args) {
			for _, opt := range opts {
				opt(o)
			}
		}
	}
}
