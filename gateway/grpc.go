package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/grpcwire"
)

// streamGrace is how long a gRPC response may go on once the gateway is closing. Nothing
// tells a stream from a unary call, but the response of a unary call ends much sooner.
const streamGrace = 3 * time.Second

// serveGRPC is serve for a gRPC call, whose deadline covers the whole of its response.
func (g *Gateway) serveGRPC(x *Exchange) {
	// A stream may be silent for any time. A writer without deadlines has no limit to lift.
	_ = x.w.SetReadDeadline(time.Time{})
	if text := x.Request.Header.Get(grpcwire.TimeoutHeader); text != "" {
		left, ok := grpcwire.ParseTimeout(text)
		if !ok {
			x.fail(errBadTimeout)
			return
		}
		ctx, cancel := context.WithTimeout(x.Request.Context(), left)
		defer cancel()
		x.Request = x.Request.WithContext(ctx)
	}
	g.serve(x)
}

// sendGRPC is send for a gRPC call, which always ends with a gRPC status. It returns an
// error only if nothing has been sent.
func (x *Exchange) sendGRPC(closing context.Context) error {
	resp := x.Response
	if status, ended := grpcwire.StatusOf(resp.Header); ended {
		addHeaders(x.w.Header(), resp.Header)
		x.sendTrailersOnly(status)
		return nil
	}
	if !grpcwire.HasContentType(resp.Header) {
		if resp.StatusCode < http.StatusBadRequest {
			return errNoGRPC
		}
		return httpapi.NewError(resp.StatusCode, "no_grpc", fmt.Sprint("the answer has the HTTP status ", resp.StatusCode))
	}

	var stopped atomic.Bool
	defer afterGrace(closing, func() {
		stopped.Store(true)
		_ = resp.Body.Close()
	})()
	addHeaders(x.w.Header(), resp.Header)
	x.w.Header().Del("Content-Length") // there may be less, and then a status
	x.w.WriteHeader(http.StatusOK)
	var trailer http.Header
	err := x.copyBody(resp)
	if err == nil {
		trailer = resp.Trailer
	}
	if _, ended := grpcwire.StatusOf(trailer); !ended {
		switch x.result.Err = x.clientFailure(); {
		case x.result.Err != nil:
		case stopped.Load():
			x.result.Err = errStopping
		default:
			x.result.Err = errBadGateway.Wrap(err)
		}
		failure := httpapi.PublicError(x.Request.Context(), x.result.Err)
		trailer = http.Header{}
		grpcwire.SetError(trailer, failure.Status, failure.Message)
	}
	x.result.Status, _ = grpcwire.StatusOf(trailer)
	x.w.RecordStatus(x.result.Status)
	x.sendTrailer(trailer)
	return nil
}

// failGRPC is fail for a gRPC call.
func (x *Exchange) failGRPC(err error) {
	failure := httpapi.PublicError(x.Request.Context(), err)
	grpcwire.SetError(x.w.Header(), failure.Status, failure.Message)
	x.result.Err = err
	x.sendTrailersOnly(failure.Status)
}

// sendTrailersOnly ends a call with the headers alone, which hold its gRPC status. They
// must not be flushed, so that net/http sends them with the end of the stream.
func (x *Exchange) sendTrailersOnly(status int) {
	h := x.w.Header()
	h["Content-Type"], h["Content-Length"] = []string{grpcwire.ContentType}, nil
	x.w.WriteHeader(http.StatusOK)
	x.result.Status = status
	x.w.RecordStatus(status)
}

// afterGrace calls end when closing has been done for streamGrace, unless stop is called first.
func afterGrace(closing context.Context, end func()) (stop func()) {
	stopped := make(chan struct{})
	forget := context.AfterFunc(closing, func() {
		select {
		case <-time.After(streamGrace):
			end()
		case <-stopped:
		}
	})
	return func() {
		forget()
		close(stopped)
	}
}
