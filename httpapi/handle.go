package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/go-kit/kit/endpoint"

	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/internal/transport/response"
	"github.com/virga/virga/internal/transport/result"
)

// Handle returns a handler that reads its arguments with decode, passes them
// to serve as a go-kit endpoint, and answers with status and the result.
//
// A string result is sent as text, a []byte as it is, struct{} as no body, an
// [io.ReadCloser] as a download, an iter.Seq2[T, error] as server-sent events (see
// [Event]), and any other type as JSON. A [Response] around any of them sets the
// status and headers, and a result that is a go-kit Headerer adds its headers.
// Errors and panics are answered by [WriteError]. decode may be nil if there
// are no arguments.
func Handle[Args, Result any](status int, decode func(*Params) Args, serve func(context.Context, Args) (Result, error), opts ...Option) http.Handler {
	h := &handler{options: options{args: reflect.TypeFor[Args]()}, status: status, result: reflect.TypeFor[Result]()}
	h.decode = func(p *Params) any {
		var args Args
		if decode != nil {
			args = decode(p)
		}
		return args
	}
	h.endpoint = func(ctx context.Context, request any) (any, error) {
		args, ok := request.(Args)
		if !ok && request != nil {
			return nil, wrongType(request, h.args)
		}
		return serve(ctx, args)
	}
	h.configure(opts)
	return h
}

// configure is the part of [Handle] that need not be compiled again for each method.
func (h *handler) configure(opts []Option) {
	h.maxBody, h.maxUpload, h.shape = DefaultMaxBodyBytes, DefaultMaxUploadBytes, result.ShapeOf(h.result)
	for _, opt := range opts {
		opt(&h.options)
	}
	h.contentType = cmp.Or(h.contentType, h.shape.Kind.MediaType())
	if h.shape.Kind == result.Text && !strings.Contains(h.contentType, ";") {
		h.contentType += "; charset=utf-8"
	}
	for _, wrap := range slices.Backward(h.middleware) {
		h.endpoint = wrap(h.endpoint)
	}
}

func wrongType(got any, want reflect.Type) error {
	return fmt.Errorf("middleware gave a value of type %T in place of %v", got, want)
}

type handler struct {
	options
	status   int
	result   reflect.Type
	shape    result.Shape
	decode   func(*Params) any
	endpoint endpoint.Endpoint
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response.SetRoute(w, r.Pattern)
	deadline, ok := admit(w, r)
	if !ok {
		return
	}
	ctx := r.Context()
	if !deadline.IsZero() && h.shape.Kind != result.Events {
		limited := &lazyctx.Liftable{Context: lazyctx.Context{Parent: ctx}, Due: deadline}
		defer limited.End()
		ctx = limited
		if h.shape.Kind == result.Download {
			wrapped := response.Wrap(w, r)
			wrapped.LiftOnBegin(limited)
			w = wrapped
		}
	}
	if h.shape.Kind == result.Events {
		var stop func()
		ctx, stop = response.UntilShutdown(ctx, errStopping)
		defer stop()
	}
	if err := h.serve(ctx, &Params{w: w, r: r, options: &h.options}); err != nil {
		WriteError(w, r, err)
	}
}

// serve answers the request, or returns an error having written nothing.
func (h *handler) serve(ctx context.Context, p *Params) (err error) {
	defer func() {
		p.removeUploads()
		switch v := recover(); v {
		case nil:
		case http.ErrAbortHandler:
			panic(v)
		default:
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
			if p.streaming {
				abort(p.r, err)
			}
		}
	}()

	for _, before := range h.before {
		ctx = before(ctx, p.r)
	}
	request := h.decode(p)
	if p.err != nil {
		return p.err
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) { // reading the body used up the timeout
		refuse(p.w, p.r, Expired)
		return nil
	}
	value, err := h.endpoint(ctx, request)
	if err != nil {
		return err
	}
	return h.respond(ctx, p, value)
}

// A buffer holds one body while it is decoded or sent.
type buffer struct{ bytes.Buffer }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func takeBuffer() *buffer { return buffers.Get().(*buffer) }

// maxPooledBuffer keeps one large body from pinning its memory for as long as
// small ones keep coming.
const maxPooledBuffer = 1 << 20

func (b *buffer) release() {
	if b.Cap() <= maxPooledBuffer {
		b.Reset()
		buffers.Put(b)
	}
}
