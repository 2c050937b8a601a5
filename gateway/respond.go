package gateway

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/virga/virga/httpapi"
)

const bufferBytes = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// send writes the exchange's Response to the client.
func (x *Exchange) send() {
	resp, h := x.Response, x.w.Header()
	addHeaders(h, resp.Header)
	if _, ok := h["Content-Type"]; !ok {
		h["Content-Type"] = nil // or net/http would guess one
	}
	if len(resp.Trailer) > 0 {
		announced := maps.Clone(resp.Trailer)
		x.headerRules().trimResponse(announced)
		h["Trailer"] = slices.Sorted(maps.Keys(announced))
		delete(h, "Content-Length") // HTTP/1 has trailers only after chunks
	}
	x.beginResponse()
	x.result.Status = resp.StatusCode
	x.w.WriteHeader(resp.StatusCode)

	if err := x.copyBody(resp); err != nil {
		x.result.Err = err
		if clientGone(x.Request.Context()) {
			x.result.Err = errClientGone
		}
		// Outside a server there is no connection to break, and nothing recovers a panic.
		if x.Request.Context().Value(http.ServerContextKey) != nil {
			panic(http.ErrAbortHandler)
		}
	}
	if len(resp.Trailer) > 0 {
		x.sendTrailer(resp.Trailer)
	}
}

func (x *Exchange) headerRules() headerRules {
	if x.route == nil {
		return x.table.headers
	}
	return x.route.headers
}

func (x *Exchange) sendTrailer(trailer http.Header) {
	h := x.w.Header()
	x.headerRules().trimResponse(trailer)
	for name, values := range trailer {
		delete(h, name) // or a header of that name would be sent again
		h[http.TrailerPrefix+name] = values
	}
}

func addHeaders(dst, src http.Header) {
	for name, values := range src {
		if own := dst[name]; len(own) > 0 {
			values = slices.Concat(own, values)
		}
		dst[name] = values
	}
}

// copyBody writes each piece as it arrives. The last is left for net/http to
// flush, so that a small response takes one write.
func (x *Exchange) copyBody(resp *http.Response) error {
	if x.Request.Method == http.MethodHead || resp.Body == http.NoBody {
		return nil
	}
	if begun, ok := resp.Body.(interface{ Buffered() int }); resp.ContentLength < 0 && (!ok || begun.Buffered() == 0) {
		// A stream's first event may take a long time.
		if err := x.flush(); err != nil {
			return err
		}
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	for {
		n, readErr := resp.Body.Read(buffer[:])
		if n > 0 {
			if _, err := x.w.Write(buffer[:n]); err != nil {
				return err
			}
			x.result.Bytes += int64(n)
		}
		if readErr == io.EOF {
			return nil
		}
		if err := x.flush(); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

func (x *Exchange) flush() error {
	if err := x.w.FlushError(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// recoverPanic must be deferred. It answers a panic, such as a filter's, with 500
// unless the response has begun. The stack goes to the request's
// [httpapi.ErrorHook], because the gateway's own log may be off or rate limited.
func (x *Exchange) recoverPanic() {
	value := recover()
	if value == nil {
		return
	}
	err := x.w.Recover(value)
	x.table.addCORSHeaders(x.w, x.Request)
	x.beginResponse()
	httpapi.WriteError(x.w, x.Request, err)
}
