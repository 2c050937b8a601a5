package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/call/remote"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/internal/transport/outbound"
)

// A call is a unary call, as a [remote.Protocol].
type call struct {
	*pool
	name    string
	request mem.BufferSlice

	// These come from the caller's options. The rest are passed to each attempt.
	passed   []grpc.CallOption
	results  []grpc.CallOption // where to put the header, the trailer and the peer
	subtype  string
	forced   encoding.CodecV2
	fallback func(ctx context.Context, cause error, reply any) error
}

func newCall(p *pool, name string, opts []grpc.CallOption) *call {
	c := &call{pool: p, name: name}
	for _, opt := range opts {
		switch opt := opt.(type) {
		case grpc.StaticMethodCallOption: // only for stats handlers
			if p.hasOptions {
				c.passed = append(c.passed, opt)
			}
		case grpc.FailFastCallOption: // waiting for one instance would keep the call from the others
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption:
			c.results = append(c.results, opt)
		case grpc.ContentSubtypeCallOption:
			c.subtype = opt.ContentSubtype
		case grpc.ForceCodecV2CallOption:
			c.forced = opt.CodecV2
			c.subtype = cmp.Or(c.subtype, opt.CodecV2.Name())
		case grpc.ForceCodecCallOption:
			c.forced = bytesCodec{opt.Codec}
			c.subtype = cmp.Or(c.subtype, opt.Codec.Name())
		case fallbackOption:
			c.fallback = opt.run
		default:
			c.passed = append(c.passed, opt)
		}
	}
	return c
}

// deliver gives the caller what its options asked for.
func (c *call) deliver(a *received) {
	for _, opt := range c.results {
		switch opt := opt.(type) {
		case grpc.HeaderCallOption:
			*opt.HeaderAddr = a.header
		case grpc.TrailerCallOption:
			*opt.TrailerAddr = a.trailer
		case grpc.PeerCallOption:
			*opt.PeerAddr = a.peer
		}
	}
}

// An attempt is one try of a unary call, and its [remote.Answer]. It is also its own
// codec, which passes the request's bytes to grpc-go and keeps those of the response.
type attempt struct {
	call *call
	ctx  attemptContext
	opts [3]grpc.CallOption

	response mem.BufferSlice
	received
}

// received is what an instance has sent beside the response. If the status is not OK, it
// is the cause of the call's error.
type received struct {
	header, trailer metadata.MD
	peer            peer.Peer
	status          *status.Status // nil for OK
}

func (r *received) Error() string { return "gRPC status " + r.status.Code().String() }

func (a *attempt) Name() string { return a.call.subtype }

func (a *attempt) Marshal(any) (mem.BufferSlice, error) {
	a.call.request.Ref()
	return a.call.request, nil
}

func (a *attempt) Unmarshal(data mem.BufferSlice, _ any) error {
	data.Ref()
	a.response = data
	return nil
}

// brokenConnection matches the texts that grpc-go gives UNAVAILABLE when there is no answer.
var brokenConnection = regexp.MustCompile(`^(connection error: desc = |error reading from server|closing (transport|connection)|transport( is|:)|keepalive ping|` +
	`received goaway|no active streams|(grpc: )?the connection is|the stream is rejected|stream terminated by RST_STREAM)`)

// Send implements [remote.Protocol].
func (c *call) Send(ctx context.Context, to remote.Destination, header http.Header, deadline time.Time) remote.Result {
	l, err := c.acquire(to)
	if err != nil {
		return remote.Result{Err: err}
	}
	defer l.release()
	a := &attempt{call: c}
	a.opts = [...]grpc.CallOption{grpc.ForceCodecV2(a), grpc.Trailer(&a.trailer), grpc.Peer(&a.peer)}
	opts := append(a.opts[:], c.passed...)
	if len(c.results) > 0 {
		opts = append(opts, grpc.Header(&a.header))
	}
	answers := l.answers.Load()
	a.ctx.run(ctx, withHeader(ctx, header), deadline, func() { err = l.Invoke(&a.ctx, c.name, &c.request, &a.response, opts...) })
	if err == nil {
		l.answers.Add(1)
		return remote.Result{Answer: a, Status: http.StatusOK, Sent: true}
	}

	a.status = status.Convert(err)
	code, hadStream := a.status.Code(), a.peer.Addr != nil // grpc-go sets the peer once it has a stream
	ended := ctx.Err()
	if time.Until(a.ctx.due) <= 0 {
		ended = context.DeadlineExceeded
	}
	// An error that comes without headers has at least a content type in its trailer. After
	// headers, only its text tells a broken connection from the instance's own UNAVAILABLE.
	if len(a.trailer) == 0 && (!hadStream || code == codes.Unavailable && brokenConnection.MatchString(a.status.Message()) || ended != nil) {
		result := failure(err, ended, hadStream)
		if ctx.Err() == nil && couldNotConnect(result) || errors.Is(result.Err, outbound.ErrReadTimeout) && l.answers.Load() == answers {
			l.retire()
		}
		return result
	}
	l.answers.Add(1)
	result := remote.Result{Answer: a, Status: grpcwire.HTTPStatus(uint32(code)), Sent: true}
	if reasons := a.trailer[refusedTrailer]; len(reasons) > 0 {
		result.Refusal = httpapi.Refusal(reasons[0])
	}
	return result
}

// Err implements [remote.Answer].
func (a *attempt) Err() error {
	if a.status == nil {
		return nil
	}
	err := httpapi.ReadError(&http.Response{StatusCode: grpcwire.HTTPStatus(uint32(a.status.Code())), Body: http.NoBody})
	err.Message = a.status.Message()
	return err.Wrap(new(a.received)) // an error that is kept must not keep the request
}

// failure describes an attempt that the instance did not answer. ended is its context's error.
func failure(err, ended error, hadStream bool) remote.Result {
	s := status.Convert(err)
	// grpc-go itself sends a request again if HTTP/2 says that it was not accepted. If it
	// then cannot connect, it has had a stream, but no instance has the request.
	_, reason, undialed := strings.Cut(s.Message(), dialFailed)
	timedOut := s.Code() == codes.DeadlineExceeded || errors.Is(ended, context.DeadlineExceeded)
	switch {
	case undialed:
		return remote.Result{Err: &net.OpError{Op: "dial", Err: errors.New(strings.TrimSuffix(reason, `"`))}}
	case timedOut && hadStream:
		err = outbound.ErrReadTimeout
	case timedOut:
		err = outbound.ErrConnectTimeout
	case ended != nil:
		err = ended
	case !hadStream && s.Code() != codes.Unavailable && s.Code() != codes.Canceled:
		// It comes from the caller's side, such as its metadata, credentials or interceptor.
		err = fmt.Errorf("%w: %w", outbound.ErrInvalidRequest, err)
	}
	return remote.Result{Err: err, Sent: hadStream}
}

func couldNotConnect(r remote.Result) bool {
	return !r.Sent && !errors.Is(r.Err, outbound.ErrInvalidRequest)
}
