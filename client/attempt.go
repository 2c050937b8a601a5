package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
)

// An attempt is one try on one instance. It is also the body of its response, and
// counts as load on the instance until that body is read or closed.
type attempt struct {
	Attempt
	run            *run
	ctx            context.Context
	releaseCommand func() // releases the command's context
	try            core.Try
	req            *http.Request
	exchange       *outbound.Exchange
	upload         *upload
	sentTimeout    time.Duration // the value of the deadline header, or zero

	response *http.Response
	body     io.ReadCloser // the response body as the transport returned it
	content  []byte        // the whole response body, for a typed call
	released atomic.Bool
	sent     bool
	refusal  httpapi.Refusal // empty unless the instance refused the request
	err      error           // what the call fails with if this attempt is its last
	final    bool            // no other attempt could do better
}

// Prepare implements [core.Protocol].
func (r *run) Prepare(ctx context.Context, try core.Try) core.Attempt {
	both := new(struct { // one allocation
		attempt
		x outbound.Exchange
	})
	a := &both.attempt
	a.req, a.exchange = r.request, &both.x
	a.start(ctx, r, try)
	// The first attempt uses the template itself, since later ones overwrite all that
	// it sets. That does not hold for a body, and a forwarded URL is not ours.
	if a.Number > 1 || r.hasBody || r.front == forwardFront {
		a.req = shallowCopy(r.request)
	}

	secure, u := r.secure(try.Pick), a.req.URL
	host, addr := destination(try.Pick.Instance(), a.Instance)
	if r.grpc {
		inst := try.Pick.Instance()
		inst.Port, secure = grpcwire.Endpoint(inst)
		secure = secure || *r.config.Secure
		host, addr = destination(inst, inst.Addr())
	}
	u.Scheme, u.Host, u.User = scheme(secure), host, nil
	if base := r.config.base; base != nil && a.req.Host == "" {
		a.req.Host = base.Host // as written, without a default port
	}
	a.req.RequestURI = ""
	if a.Number > 1 {
		// A transport may still be reading the header of an earlier attempt.
		a.req.Header = maps.Clone(a.req.Header)
	}
	if r.config.steered && r.config.Affinity.SendCookie != "" {
		setCookie(a.req.Header, r.config.Affinity.SendCookie, try.Pick.Instance().ID)
	}
	a.sentTimeout = r.timeoutToSend(ctx, a.Start)
	if a.sentTimeout > 0 {
		httpapi.SetTimeout(a.req.Header, a.sentTimeout)
	} else {
		delete(a.req.Header, httpapi.TimeoutHeader)
	}

	x := a.exchange
	*x = outbound.Exchange{
		Request: a.req, Addr: addr, Start: a.Start,
		ConnectTimeout: r.config.ConnectTimeout, ReadTimeout: r.config.ReadTimeout,
		Brief: r.front == typedFront && !r.wantsHead, GRPC: r.grpc,
	}
	a.err = r.takeBody(a.req)
	if r.openEnded && a.err == nil {
		a.prepareUpload(secure)
	}
	a.notifyStart(a.req.Header)
	return a
}

// start gives the attempt its instance and its number.
func (a *attempt) start(ctx context.Context, r *run, try core.Try) {
	a.run, a.ctx, a.try = r, ctx, try
	a.Attempt = Attempt{Service: r.Service, Instance: try.Pick.Addr(), Hedge: try.Hedge, Start: time.Now()}
	a.Number = r.attemptStarted(a.Attempt)
}

// notifyStart calls the hook, which may add to header.
func (a *attempt) notifyStart(header http.Header) {
	if start := a.run.client.hooks.AttemptStart; start != nil {
		a.ctx = start(a.ctx, a.Attempt, header)
	}
}

// notifyEnd records the attempt's outcome in its call, and calls the hook.
func (a *attempt) notifyEnd() {
	a.run.attemptEnded(a.Attempt)
	if end := a.run.client.hooks.AttemptEnd; end != nil {
		end(a.ctx, a.Attempt)
	}
}

// common returns the part that attempts of all protocols have.
func (a *attempt) common() *attempt { return a }

// prepareUpload is the part of Prepare for a body that is streamed.
func (a *attempt) prepareUpload(secure bool) {
	r, x, ctx, pick := a.run, a.exchange, a.ctx, a.try.Pick
	repeatable := a.req.GetBody != nil
	a.upload = &upload{
		ctx: ctx, pick: &a.try.Pick, body: a.req.Body, length: a.req.ContentLength,
		fromSender: !repeatable, committed: repeatable,
		// Only HTTP/2 can refuse a request that has been written, and HTTP/2 needs TLS.
		keeping: secure && !repeatable,
		// If the user chose the timeout, it still limits a call whose whole body is in
		// memory.
		pauseUntilAnswer: !repeatable || r.circuit.Settings().Timeout == r.config.CallTimeout(),
	}
	a.req.Body, a.req.GetBody = a.upload, nil
	x.Streamed = true
	x.Stopped = func(ctx context.Context) bool { return r.service.Stopped(ctx, pick, r) }
	if r.grpc {
		// It may be a stream that is silent at first, so only a route's own timeout applies.
		a.upload.pauseUntilAnswer = true
		if p := r.config.policy; p == nil || p.ReadTimeout == 0 {
			x.ReadTimeout = resilience.MaxDuration
		}
	} else if deadline, ok := ctx.Deadline(); ok {
		// The command's timeout is paused during an upload, so this ends one that stalls.
		x.ReadTimeout = min(x.ReadTimeout, deadline.Sub(a.Start)+deadlineMargin)
	}
}

// secure reports whether the instance of pick is called over TLS.
func (r *run) secure(pick lb.Pick) bool {
	return pick.Instance().Secure || *r.config.Secure || r.requiresTLS
}

// destination returns the host for the URL of a request to inst, which is at addr. It
// also returns addr if that host is a name that must not be looked up again.
func destination(inst registry.Instance, addr string) (host, connectTo string) {
	if inst.ServerName == "" {
		return addr, ""
	}
	return net.JoinHostPort(inst.ServerName, strconv.Itoa(inst.Port)), addr
}

func scheme(secure bool) string {
	if secure {
		return "https"
	}
	return "http"
}

// Send implements [core.Attempt].
func (a *attempt) Send() core.Result {
	r := a.run
	if a.err == nil {
		a.response, a.sent, a.err = r.config.transport.RoundTrip(a.ctx, a.exchange)
	}
	if a.err == nil {
		a.Status, a.body = a.response.StatusCode, a.response.Body
		a.refusal, _ = httpapi.Refused(a.response)
		if r.front == typedFront {
			a.content, a.err = readAll(a.response, r.config.MaxResponseBytes)
		}
	}

	now := time.Now()
	a.Duration = now.Sub(a.Start)
	a.try.Pick.Report(a.classify(now))
	switch {
	case a.err != nil || r.front == typedFront || a.body == http.NoBody:
		_ = a.Close()
		if a.err != nil {
			a.response = nil
		} else {
			a.response.Body = http.NoBody
		}
	case a.Status == http.StatusSwitchingProtocols:
		a.response.Body = upgraded{a}
	default:
		a.response.Body = a
	}
	if a.response != nil {
		a.response.Request = a.req
	}
	a.notifyEnd()
	return a.result(now)
}

// Reclaim implements [core.Attempt].
func (a *attempt) Reclaim() bool {
	if !a.run.oneShot() {
		return true
	}
	a.run.body = a.upload.reclaim()
	return a.run.body != nil
}

// readAll reads a body of up to limit bytes. A longer one is an error, except that the
// body of an error response is truncated, since its status is what matters.
func readAll(resp *http.Response, limit int64) ([]byte, error) {
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		return nil, nil
	}
	failure := resp.StatusCode >= http.StatusBadRequest
	size := resp.ContentLength
	// Content-Length is trusted only up to this size, in case no body follows.
	maxPrealloc := min(limit, 16<<20)
	if size > 0 && size <= maxPrealloc {
		content := make([]byte, size)
		n, err := io.ReadFull(resp.Body, content)
		return content[:n], err
	}
	if size <= limit || failure {
		content := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), maxPrealloc)+bytes.MinRead))
		_, err := content.ReadFrom(io.LimitReader(resp.Body, min(limit, math.MaxInt64-1)+1))
		size = int64(content.Len())
		if size <= limit || failure {
			return content.Bytes()[:min(size, limit)], err
		}
	}
	return nil, fmt.Errorf("%w: the limit is %d bytes", ErrResponseTooLarge, limit)
}
