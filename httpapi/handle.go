package httpapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"

	"github.com/go-kit/kit/endpoint"

	kithttp "github.com/go-kit/kit/transport/http"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/internal/transport/response"
)

// Handle returns a handler that reads its arguments with decode, passes them
// to serve as a go-kit endpoint, and answers with status and the result.
//
// A string result is sent as text, a []byte as it is, struct{} as no body, and
// any other type as JSON. A result that is a go-kit Headerer adds its headers.
// Errors and panics are answered by [WriteError]. decode may be nil if there
// are no arguments.
func Handle[Args, Result any](status int, decode func(*Params) Args, serve func(context.Context, Args) (Result, error), opts ...Option) http.Handler {
	h := &handler{
		options: options{maxBody: DefaultMaxBodyBytes, maxUpload: DefaultMaxUploadBytes},
		status:  status,
		format:  formatOf[Result](),
	}
	for _, opt := range opts {
		opt(&h.options)
	}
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
			return nil, wrongType(request, args)
		}
		return serve(ctx, args)
	}
	for _, wrap := range slices.Backward(h.middleware) {
		h.endpoint = wrap(h.endpoint)
	}
	return h
}

func wrongType(got, want any) error {
	return fmt.Errorf("middleware gave a value of type %T in place of %T", got, want)
}

type handler struct {
	options
	status   int
	format   format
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
	if !deadline.IsZero() {
		limited := &lazyctx.Liftable{Context: lazyctx.Context{Parent: ctx}, Due: deadline}
		defer limited.End()
		ctx = limited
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
		Refuse(p.w, Expired)
		return nil
	}
	response, err := h.endpoint(ctx, request)
	if err != nil {
		return err
	}
	return h.respond(p.w, response)
}

// A format is how a result is sent. It follows from the declared type, not
// from the value, because that is all a client knows.
type format int

const (
	asJSON format = iota
	asText
	asBytes
	asNothing
)

func formatOf[Result any]() format {
	switch any((*Result)(nil)).(type) {
	case *string:
		return asText
	case *[]byte:
		return asBytes
	case *struct{}:
		return asNothing
	}
	return asJSON
}

func (h *handler) respond(w http.ResponseWriter, response any) error {
	switch h.format {
	case asNothing:
		w.WriteHeader(h.status)
	case asText:
		text, ok := response.(string)
		if !ok {
			return wrongType(response, text)
		}
		h.writeHeader(w, "text/plain; charset=utf-8", len(text))
		_, _ = io.WriteString(w, text)
	case asBytes:
		data, ok := response.([]byte)
		if !ok {
			return wrongType(response, data)
		}
		h.writeHeader(w, "application/octet-stream", len(data))
		_, _ = w.Write(data)
	case asJSON:
		// Encoding comes first, so that a failure can still be a 500.
		buf := takeBuffer()
		defer buf.release()
		if err := quickjson.Encode(&buf.Buffer, response); err != nil {
			return fmt.Errorf("encoding the result: %w", err)
		}
		if headerer, ok := response.(kithttp.Headerer); ok {
			for name, values := range headerer.Headers() {
				for _, value := range values {
					w.Header().Add(name, value)
				}
			}
		}
		h.writeHeader(w, "application/json", buf.Len())
		_, _ = w.Write(buf.Bytes())
	}
	return nil
}

// unchunkedSize is the size up to which net/http works out Content-Length by
// itself, more cheaply than it can be told.
const unchunkedSize = 1 << 10

func (h *handler) writeHeader(w http.ResponseWriter, contentType string, size int) {
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	if size > unchunkedSize {
		header["Content-Length"] = []string{strconv.Itoa(size)}
	}
	w.WriteHeader(h.status)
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
