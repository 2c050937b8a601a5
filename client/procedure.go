package client

import (
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/call/remote"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/resilience"
)

// Procedure returns a method that is called over another protocol than HTTP. It is for
// package rpc. Its calls share the service's settings, balancer and retry budget. Hooks see
// them as typed POSTs, with the HTTP equivalents of their statuses.
func (c *Client) Procedure(spec remote.Spec) (remote.Procedure, error) {
	m, err := c.method(target{service: spec.Service, servers: spec.Servers}, spec.Command)
	if err != nil {
		return nil, err
	}
	return &procedure{m, spec.Path}, nil
}

type procedure struct {
	method *method
	path   string
}

// Call implements [remote.Procedure].
func (p *procedure) Call(ctx context.Context, req remote.Call) (answer remote.Answer, release func(), err error) {
	r := &remoteRun{req: req}
	r.Typed = true
	ctx, err = r.begin(ctx, p.method, http.MethodPost, p.path, 0)
	if err != nil {
		return nil, nil, r.end(ctx, err)
	}
	a, err := r.command(ctx, true, req.Stream, r.execute, req.Fallback)
	if a != nil {
		answer = r.answer
		if req.Stream {
			release = a.release
		}
	}
	return answer, release, r.end(ctx, err)
}

// A remoteRun is a call to a procedure, and its [core.Protocol].
type remoteRun struct {
	call
	req   remote.Call
	first remoteAttempt // saves an allocation
	// answer is set by the work, so the caller may read it only if that has returned an attempt.
	answer remote.Answer
}

// execute is the command's work. It returns an attempt only if that succeeded.
func (r *remoteRun) execute(ctx context.Context) (*attempt, error) {
	if r.req.Header == nil {
		r.req.Header = http.Header{}
	}
	r.config.addHeaders(r.req.Header)
	safe := r.req.Idempotent || callOptionsFrom(ctx).idempotent
	r.run.loop = core.Call{Protocol: r, Repeatable: safe, Hedgeable: safe && !r.req.Stream}
	last, err := r.run.runLoop(ctx, r.req.Header)
	if err != nil {
		return nil, err
	}
	a := last.(*remoteAttempt)
	if err = a.err; err == nil {
		err = a.answer.Err()
	}
	switch {
	case err == nil:
		r.answer = a.answer
		return &a.attempt, nil
	case callersFault(err) || isClientError(err):
		return nil, resilience.BadRequest(err)
	case a.refusal == httpapi.Overloaded:
		return nil, resilience.Busy(err)
	}
	return nil, err
}

// A remoteAttempt is an attempt that a [remote.Protocol] sends.
type remoteAttempt struct {
	attempt
	req    *remote.Call
	header http.Header
	answer remote.Answer
}

// Prepare implements [core.Protocol].
func (r *remoteRun) Prepare(ctx context.Context, try core.Try) core.Attempt {
	a, header := &r.first, r.req.Header
	if a.req != nil {
		// An earlier attempt may still be reading the header.
		a, header = new(remoteAttempt), maps.Clone(header)
	}
	a.req, a.header = &r.req, header
	a.start(ctx, &r.run, try)
	if !r.req.Stream {
		a.sentTimeout = r.run.timeoutToSend(ctx, a.Start)
	}
	a.notifyStart(header)
	return a
}

// Probe implements [core.Protocol].
func (r *remoteRun) Probe(pick lb.Pick) bool {
	ctx, cancel := context.WithTimeout(context.Background(), core.ProbeTimeout)
	defer cancel()
	return r.req.Protocol.Probe(ctx, r.config.destination(pick))
}

func (c *config) destination(pick lb.Pick) remote.Destination {
	return remote.Destination{
		Instance: pick.Instance(), Secure: *c.Secure, TLS: c.tls.config, TLSFiles: c.tls.files,
		ConnectTimeout: c.ConnectTimeout, IdleTimeout: c.IdleTimeout,
	}
}

// Send implements [core.Attempt].
func (a *remoteAttempt) Send() core.Result {
	config := a.run.config
	got := a.req.Protocol.Send(a.ctx, config.destination(a.try.Pick), a.header, a.Start.Add(config.ReadTimeout))
	a.answer, a.Status, a.refusal, a.sent, a.err = got.Answer, got.Status, got.Refusal, got.Sent, got.Err

	now := time.Now()
	a.Duration = now.Sub(a.Start)
	outcome := a.classify(now)
	result := a.result(now)
	if a.req.Stream && a.err == nil {
		// A stream opens without waiting for the instance, which shows nothing about it.
		a.try.Pick.Pause()
		result.Latency = 0
	} else {
		a.try.Pick.Done(outcome)
		a.release()
	}
	a.notifyEnd()
	return result
}
