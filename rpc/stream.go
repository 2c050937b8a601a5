package rpc

import (
	"context"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/virga/virga/internal/call/remote"
	"github.com/virga/virga/internal/timing/lazyctx"
)

// A streamCall opens a stream, as a [remote.Protocol].
type streamCall struct {
	*pool
	caller context.Context
	desc   *grpc.StreamDesc
	name   string
	opts   []grpc.CallOption
}

// A stream is the [remote.Answer] of a streamCall.
type stream struct {
	grpc.ClientStream
	ctx lazyctx.Liftable // ends with the stream
}

func (*stream) Err() error { return nil }

// Send implements [remote.Protocol].
func (c *streamCall) Send(ctx context.Context, to remote.Destination, header http.Header, deadline time.Time) remote.Result {
	l, err := c.acquire(to)
	if err != nil {
		return remote.Result{Err: err}
	}
	s := new(stream)
	s.ctx.Parent, s.ctx.Due = withHeader(ctx, header), deadline
	context.AfterFunc(&s.ctx, l.release)
	opts := append(slices.Clip(c.opts), grpc.WaitForReady(false), grpc.OnFinish(func(error) { s.ctx.End() }))
	s.ClientStream, err = l.NewStream(callersDeadline{&s.ctx, c.caller}, c.desc, c.name, opts...)
	if err != nil {
		result := failure(err, ctx.Err(), false)
		if ctx.Err() == nil && couldNotConnect(result) {
			l.retire()
		}
		s.ctx.End()
		return result
	}
	s.ctx.Lift()
	answers := l.answers.Load()
	context.AfterFunc(&s.ctx, func() {
		// A stream opens at once on the connection to a frozen instance. The next one must wait for
		// a new connection, which the balancer can see.
		if deadline, ok := c.caller.Deadline(); ok && time.Until(deadline) <= 0 && l.answers.Load() == answers {
			if header, _ := s.Header(); header == nil {
				l.retire()
			}
		}
	})
	return remote.Result{Answer: s, Status: http.StatusOK, Sent: true}
}

// callersDeadline hides the timeouts for opening a stream, which grpc-go would send to the
// instance as the stream's own.
type callersDeadline struct {
	context.Context
	caller context.Context
}

func (c callersDeadline) Deadline() (time.Time, bool) { return c.caller.Deadline() }
