package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	kithttp "github.com/go-kit/kit/transport/http"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/result"
)

// A Response is a result together with its status and headers, as a handler returns
// it and as a typed client gets it. T is any other type of result, such as struct{}
// for no body.
//
// A typed client returns a 3xx as a Response without a body, and follows no redirect.
type Response[T any] struct {
	// Status is the route's own if a handler leaves it zero.
	Status int
	// Header may replace the Content-Type. If it has an ETag that the If-None-Match of
	// a GET or HEAD lists, the answer is 304.
	Header http.Header
	Body   T
}

// Created returns a 201 response for the resource at location.
func Created[T any](location string, body T) Response[T] {
	return Response[T]{Status: http.StatusCreated, Header: http.Header{"Location": {location}}, Body: body}
}

// A head is what precedes the body of a response.
type head struct {
	status      int
	contentType string
	header      http.Header // the result's own
	ownType     bool        // header may replace contentType
}

// respond sends the endpoint's result, or returns an error having written nothing.
func (h *handler) respond(ctx context.Context, p *Params, value any) error {
	kind := h.shape.Kind
	// Middleware may put any value in place of JSON.
	if (h.shape.IsResponse || kind != result.JSON && kind != result.None && kind != result.Download) && reflect.TypeOf(value) != h.result {
		return wrongType(value, h.result)
	}
	head := head{status: h.status, contentType: h.contentType, ownType: kind != result.JSON || h.shape.IsResponse}
	if h.shape.IsResponse {
		status, header, body := result.ResponseFields(reflect.ValueOf(value))
		head.status, head.header, value = cmp.Or(int(status.Int()), h.status), header.Interface().(http.Header), body.Interface()
		if head.status == http.StatusOK && notModified(p.r, head.header) {
			head.status = http.StatusNotModified
		}
	}
	if headerer, ok := value.(kithttp.Headerer); ok {
		header := http.Header{}
		maps.Copy(header, headerer.Headers())
		maps.Copy(header, head.header)
		head.header = header
	}
	if kind == result.Download {
		return download(ctx, p, head, value)
	}
	if done, err := head.writeIfBodiless(p); done {
		return err
	}

	w := p.w
	switch kind {
	case result.JSON:
		// Encoding comes first, so that a failure can still be a 500.
		buf := takeBuffer()
		defer buf.release()
		if err := quickjson.Encode(&buf.Buffer, value); err != nil {
			return fmt.Errorf("encoding the result: %w", err)
		}
		head.write(w, buf.Len())
		_, _ = w.Write(buf.Bytes())
	case result.Text:
		text := value.(string)
		head.write(w, len(text))
		_, _ = io.WriteString(w, text)
	case result.Bytes:
		data := reflect.ValueOf(value).Bytes()
		head.write(w, len(data))
		_, _ = w.Write(data)
	case result.Events:
		sendEvents(ctx, p, head, reflect.ValueOf(value))
	default:
		head.contentType = ""
		head.write(w, 0)
	}
	return nil
}

// writeIfBodiless answers if the status allows no body, or is not valid.
func (h head) writeIfBodiless(p *Params) (done bool, err error) {
	switch {
	case h.status < 200 || h.status > 599:
		return true, fmt.Errorf("the result has the status %d", h.status)
	case h.status/100 == 3, h.status == http.StatusNoContent, h.status == http.StatusResetContent:
		h.contentType = ""
		h.write(p.w, 0)
		return true, nil
	}
	return false, nil
}

// entityTag matches an item of If-None-Match, which may have commas inside its quotes.
var entityTag = regexp.MustCompile(`(W/)?"[^"]*"|[^,\s]+`)

// notModified reports whether the caller already has the response with this header.
func notModified(r *http.Request, header http.Header) bool {
	known := r.Header["If-None-Match"]
	if known == nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	for name, values := range header {
		if !strings.EqualFold(name, "ETag") || len(values) == 0 { // a map literal may spell it either way
			continue
		}
		for _, tag := range entityTag.FindAllString(strings.Join(known, ","), -1) {
			if tag == "*" || strings.TrimPrefix(tag, "W/") == strings.TrimPrefix(values[0], "W/") {
				return true
			}
		}
	}
	return false
}

// unchunkedSize is the size up to which net/http works out Content-Length by
// itself, more cheaply than it can be told.
const unchunkedSize = 1 << 10

// write sends h for a body of the given size, which is negative for a stream.
func (h head) write(w http.ResponseWriter, size int) {
	header := w.Header()
	for name, values := range h.header {
		name = http.CanonicalHeaderKey(name)
		switch {
		case name == "Content-Type" && len(values) > 0 && h.ownType:
			h.contentType = values[0]
		case name == "Content-Length" && size >= 0: // only a stream's is not known here
		default:
			header[name] = append(header[name], values...)
		}
	}
	if h.contentType != "" {
		header["Content-Type"] = []string{h.contentType}
	}
	if size > unchunkedSize {
		header["Content-Length"] = []string{strconv.Itoa(size)}
	}
	w.WriteHeader(h.status)
}
