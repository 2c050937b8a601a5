package client

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/go-kit/kit/endpoint"

	"github.com/virga/virga/internal/transport/result"
)

// An API is what the methods of one typed client share. "virga gen" writes the
// code that makes one, which can as well be written by hand.
type API struct {
	client       *Client
	name         string
	target       target
	path         string // before each route's
	middleware   []endpoint.Middleware
	interceptors []Interceptor
	decode404    bool
}

// NewAPI returns an API whose commands are named name#Method. service is the
// name of a service, or a fixed http or https URL.
func NewAPI(c *Client, name, service string, opts ...Option) *API {
	api := &API{client: c, name: name, target: target{service: service}}
	if strings.Contains(service, "://") {
		api.target = target{url: service}
	}
	for _, opt := range opts {
		opt(api)
	}
	return api
}

// An Option adjusts a typed client.
type Option func(*API)

// WithURL sends calls to a fixed URL, whose path goes before that of each
// route. The service's name still selects the settings. An empty URL changes
// nothing, so it can come straight from an optional setting.
func WithURL(url string) Option {
	return func(api *API) {
		if url != "" {
			api.target.url = url
		}
	}
}

// WithPath puts a path before that of each route, as Feign's path does: the
// context path of the service that is called. Slashes at its ends do not matter.
func WithPath(path string) Option {
	return func(api *API) { api.path = strings.TrimSuffix("/"+strings.Trim(path, "/"), "/") }
}

// WithMiddleware wraps each method's go-kit endpoint, outside its command and
// its fallback. The first middleware is the outermost. Its request is the
// method's Args and its response the Result.
func WithMiddleware(middleware ...endpoint.Middleware) Option {
	return func(api *API) { api.middleware = append(api.middleware, middleware...) }
}

// An Interceptor adjusts the header or the URL of a request, which has a path
// and a query but no host yet. It runs once for each call, not for each attempt,
// and inside the command, whose context the request has. An error fails the call
// as the service's own failure would, unless it is a [resilience.BadRequest] or holds
// an [*httpapi.Error] with a 4xx status.
type Interceptor func(req *http.Request) error

// WithInterceptors adds interceptors, which run in the order given.
func WithInterceptors(interceptors ...Interceptor) Option {
	return func(api *API) { api.interceptors = append(api.interceptors, interceptors...) }
}

// WithDecode404 does for one typed client what [Service.Decode404] does for a
// service: a method with a result answers 404 with its zero value and no error.
func WithDecode404() Option {
	return func(api *API) { api.decode404 = true }
}

// A Method is one typed call. It is safe for concurrent use.
//
// A Result of []byte is the response's body, a string is its text, struct{} ignores
// the body, and any other is decoded from JSON. An empty body, which is how
// Spring sends null, gives the zero Result. An [httpapi.Response] adds the status and
// the headers.
//
// An [io.ReadCloser] and an iter.Seq2[T, error] of server-sent events are streams. The
// call, with its timeout and retries, lasts until the response's headers; then only
// the caller's context limits the stream. The caller must close the first kind, and
// range over the second or cancel the context.
type Method[Args, Result any] struct {
	// Fallback, if set before the first call, answers in place of a call that
	// has failed. Its cause is an [*Error]. It does not run for a 4xx, for
	// [ErrArgument], or when the caller has cancelled.
	Fallback func(ctx context.Context, args Args, cause error) (Result, error)
	// Accept, if set before the first call, is the media type to ask for, in place of
	// the one that follows from Result.
	Accept string

	route   *typedRoute
	encode  func(*Request, Args)
	wrapped endpoint.Endpoint // nil without middleware
}

// NewMethod returns the method of api with the given name and a route such as
// "GET /get/{id}". encode puts the arguments in the request, and may be nil if
// there are none. If the route or the API's URL is malformed, every call returns
// an error that says so.
func NewMethod[Args, Result any](api *API, name, route string, encode func(*Request, Args)) *Method[Args, Result] {
	m := &Method[Args, Result]{route: newTypedRoute(api, name, route, reflect.TypeFor[Result]()), encode: encode}
	if kind := m.route.shape.Kind; kind == result.JSON || kind == result.Events {
		m.Accept = kind.MediaType() // left to itself, a Spring service may answer in XML
	}
	if len(api.middleware) > 0 {
		wrapped := m.Endpoint()
		for _, wrap := range slices.Backward(api.middleware) {
			wrapped = wrap(wrapped)
		}
		m.wrapped = wrapped
	}
	return m
}

// Endpoint returns the method as a go-kit endpoint, with its middleware.
func (m *Method[Args, Result]) Endpoint() endpoint.Endpoint {
	if m.wrapped != nil {
		return m.wrapped
	}
	return func(ctx context.Context, request any) (any, error) {
		args, err := unbox[Args](request)
		if err != nil {
			return nil, err
		}
		return m.call(ctx, args)
	}
}

func unbox[T any](v any) (T, error) {
	typed, ok := v.(T)
	if !ok && v != nil {
		return typed, fmt.Errorf("client: an endpoint got a value of type %T in place of %T", v, typed)
	}
	return typed, nil
}

// Call makes the call, unless [ErrArgument] prevents it. If the call fails the
// error is an [*Error], and any status but a 2xx puts an [*httpapi.Error] inside
// that.
func (m *Method[Args, Result]) Call(ctx context.Context, args Args) (Result, error) {
	if m.wrapped == nil {
		return m.call(ctx, args)
	}
	response, err := m.wrapped(ctx, args)
	value, mismatch := unbox[Result](response)
	if err == nil {
		err = mismatch
	}
	return value, err
}

func (m *Method[Args, Result]) call(ctx context.Context, args Args) (none Result, err error) {
	if m.route.err != nil {
		return none, m.route.err
	}
	// The arguments are encoded before the command starts. Its work can outlive
	// the call, and by then the caller is free to change them.
	req := newRequest(m.route.template)
	if m.encode != nil {
		m.encode(req, args)
	}
	value := new(Result)
	var fallback func(context.Context, error) error
	if m.Fallback != nil {
		fallback = func(ctx context.Context, cause error) (err error) {
			value = new(Result) // the work may still be writing the other
			*value, err = m.Fallback(ctx, args, cause)
			return err
		}
	}
	if err := m.route.call(ctx, req, m.Accept, value, fallback); err != nil {
		return none, err
	}
	return *value, nil
}
