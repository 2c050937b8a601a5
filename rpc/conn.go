package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/call/remote"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/service"
)

// A Conn calls one service. Pass it to the constructor of a generated client. It is safe
// for concurrent use, and lasts as long as the service that dialed it.
//
// The error of a call has a gRPC status, for [status.Code], and holds a [*client.Error].
type Conn struct {
	client           *client.Client
	service, servers string
	pool             *pool
	methods          sync.Map // of *method, by full name
}

// Dial returns a connection to the service with the given name. It contacts nothing
// until the first call. Call it once for each service, and keep the result.
//
// opts apply to the connection to each instance, so an interceptor runs once for each
// attempt. It sees encoded messages. TLS comes from the configuration.
func Dial(svc *service.Service, name string, opts ...grpc.DialOption) (*Conn, error) {
	m, err := moduleOf(svc)
	if err != nil {
		return nil, err
	}
	if name == "" || strings.ContainsAny(name, ":/") {
		return nil, fmt.Errorf("rpc: %q is not the name of a service; for an address, set spring.grpc.client.channels.NAME.address", name)
	}
	channel := m.config.Channel(name)
	files, err := tlsfiles.Load(channel.Sources, svc.Logger())
	if err != nil {
		return nil, fmt.Errorf("rpc: the ssl.bundle of channel %s: %w", name, err)
	}
	c := &Conn{client: svc.Client(), service: cmp.Or(channel.Service, name), servers: channel.Servers, pool: newPool(channel, files, opts)}
	svc.OnClose(c.pool.close)
	return c, nil
}

// Invoke implements [grpc.ClientConnInterface].
func (c *Conn) Invoke(ctx context.Context, name string, args, reply any, opts ...grpc.CallOption) error {
	m, err := c.method(name)
	if err != nil {
		return err
	}
	call := newCall(c.pool, name, opts)
	codec := call.codec()
	if codec == nil {
		return status.Error(codes.Internal, "rpc: no codec is registered for the call's content subtype")
	}
	// Attempts use only bytes. They may run two at a time, and may outlive the call.
	if call.request, err = codec.Marshal(args); err != nil {
		return status.Errorf(codes.Internal, "rpc: encoding the request: %v", err)
	}
	req := remote.Call{Protocol: call, Header: outgoingHeader(ctx), Idempotent: m.idempotent}
	if fallback := call.fallback; fallback != nil {
		req.Fallback = func(ctx context.Context, cause error) error { return fallback(ctx, withStatus(cause), reply) }
	}
	answer, _, err := m.Call(ctx, req)
	if err != nil {
		if failed, ok := errors.AsType[*attempt](err); ok {
			call.deliver(failed)
		}
		return withStatus(err)
	}
	a, answered := answer.(*attempt)
	if !answered {
		return nil // the fallback has set reply
	}
	call.request.Free() // a call succeeds only after all its attempts have ended
	call.deliver(a)
	defer a.response.Free()
	if err := codec.Unmarshal(a.response, reply); err != nil {
		return status.Errorf(codes.Internal, "rpc: decoding the response: %v", err)
	}
	return nil
}

// NewStream implements [grpc.ClientConnInterface]. The command, with its timeout and
// retries, lasts until the stream is open. From then on, only ctx limits it.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, name string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	m, err := c.method(name)
	if err != nil {
		return nil, err
	}
	call := &streamCall{pool: c.pool, caller: ctx, desc: desc, name: name, opts: opts}
	answer, release, err := m.Call(ctx, remote.Call{Protocol: call, Header: outgoingHeader(ctx), Stream: true})
	if err != nil {
		return nil, withStatus(err)
	}
	s := answer.(*stream)
	context.AfterFunc(&s.ctx, release)
	return s.ClientStream, nil
}

// A method is one that has been called.
type method struct {
	remote.Procedure
	idempotent bool
}

// method returns the method with a name such as "/shop.Stock/Get", whose command is Stock#Get.
func (c *Conn) method(name string) (*method, error) {
	if m, ok := c.methods.Load(name); ok {
		return m.(*method), nil
	}
	protoService, own, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	full := protoreflect.FullName(protoService)
	procedure, err := c.client.Procedure(remote.Spec{Service: c.service, Servers: c.servers, Command: string(full.Name()) + "#" + own, Path: name})
	if err != nil {
		return nil, withStatus(err)
	}
	m := &method{procedure, isIdempotent(full.Append(protoreflect.Name(own)))}
	c.methods.Store(name, m)
	return m, nil
}

// isIdempotent reports whether a method has an idempotency_level in its proto file.
func isIdempotent(name protoreflect.FullName) bool {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name) // generated code registers there
	desc, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return false
	}
	options, _ := desc.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
}

// Fallback returns an option that has fn answer in place of a unary call that has failed.
// It does not run for a status that blames the caller, nor when the caller has canceled.
// Reply must be the type of the method's response.
func Fallback[Reply proto.Message](fn func(ctx context.Context, cause error) (Reply, error)) grpc.CallOption {
	return fallbackOption{run: func(ctx context.Context, cause error, reply any) error {
		into, ok := reply.(Reply)
		if !ok {
			return fmt.Errorf("rpc: the fallback returns %T, but the method returns %T", into, reply)
		}
		value, err := fn(ctx, cause)
		if err == nil {
			proto.Reset(into)
			proto.Merge(into, value)
		}
		return err
	}}
}

type fallbackOption struct {
	grpc.EmptyCallOption
	run func(ctx context.Context, cause error, reply any) error
}
