//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
)

// grpcRoutes are the gateway's keys for gRPC. It cannot see that Get is idempotent, so
// that method has a route with a retry, and a timeout above the shop's read timeout.
// These keys turn automatic routes off, so the shop's is declared.
func grpcRoutes() []string {
	const read, other = "--spring.cloud.gateway.routes[0].", "--spring.cloud.gateway.routes[1]."
	return []string{
		"--zuul.routes." + string(shop) + "=/" + string(shop) + "/**",
		read + "id=grpc-read", read + "uri=lb://" + string(shop), read + "predicates[0]=Path=" + pb.Ledger_Get_FullMethodName,
		read + "filters[0]=Retry=1,SERVICE_UNAVAILABLE,POST", read + "metadata.response-timeout=7000",
		other + "id=grpc", other + "uri=lb://" + string(shop), other + "predicates[0]=Path=/virga.test.Ledger/**",
	}
}

// A grpcServer serves the campaign's gRPC calls, whose Amount is the call's number. The
// shop's passes them on to the user centre's.
type grpcServer struct {
	pb.UnimplementedLedgerServer
	log     *slog.Logger
	serving context.Context
	next    pb.LedgerClient // nil in the user centre
}

func serveGRPC(serving context.Context, svc *service.Service) error {
	s := &grpcServer{log: svc.Logger(), serving: serving}
	if svc.Name() == string(shop) {
		conn, err := rpc.Dial(svc, string(users))
		if err != nil {
			return err
		}
		s.next = pb.NewLedgerClient(conn)
	}
	server, err := rpc.NewServer(svc)
	if err == nil {
		pb.RegisterLedgerServer(server, s)
	}
	return err
}

func (s *grpcServer) Get(ctx context.Context, e *pb.Entry) (*pb.Entry, error) {
	s.log.Info(runMessage, "number", e.GetAmount())
	if s.next != nil {
		return s.next.Get(ctx, e)
	}
	return e, nil
}

func (s *grpcServer) Add(ctx context.Context, e *pb.Entry) (*pb.Entry, error) {
	s.log.Info(runMessage, "number", e.GetAmount())
	if s.next != nil {
		return s.next.Add(ctx, e)
	}
	s.log.Info(takenMessage, "number", e.GetAmount())
	return e, nil
}

func (s *grpcServer) Watch(e *pb.Entry, out grpc.ServerStreamingServer[pb.Entry]) error {
	s.log.Info(runMessage, "number", e.GetAmount())
	ctx, cancel := context.WithCancel(out.Context())
	defer cancel()
	defer context.AfterFunc(s.serving, cancel)()
	i := -1
	next := func() (*pb.Entry, error) {
		i++
		return &pb.Entry{Note: event(e.GetAmount(), i)}, sleep(ctx, eventPeriod)
	}
	if s.next != nil {
		in, err := s.next.Watch(ctx, e)
		if err != nil {
			return err
		}
		next = in.Recv
	}
	for {
		entry, err := next()
		if err == nil {
			err = out.Send(entry)
		}
		if err != nil {
			return err
		}
	}
}

// dialGateway returns a plain grpc-go client, which finds a restarted gateway at once.
func (f *fleet) dialGateway() (*grpc.ClientConn, error) {
	creds := insecure.NewCredentials()
	if !f.plain {
		creds = credentials.NewTLS(f.trust)
	}
	return grpc.NewClient("passthrough:///"+f.members[gateway][0].addr, grpc.WithTransportCredentials(creds), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: eventPeriod, MaxDelay: eventPeriod}, MinConnectTimeout: maxWait}))
}

// grpcFailure is unexpected for a gRPC call.
func grpcFailure(err error) (outcome, string) {
	if s := status.Convert(err); s.Code() == codes.ResourceExhausted || s.Message() == "the service is unavailable" {
		return refused, err.Error()
	}
	return failed, err.Error()
}

func unary(method func(context.Context, *pb.Entry, ...grpc.CallOption) (*pb.Entry, error)) sender {
	return func(ctx context.Context, c call) (outcome, string) {
		ctx, cancel := context.WithTimeout(ctx, gatewayDeadline)
		defer cancel()
		switch answer, err := method(ctx, &pb.Entry{Amount: c.number}); {
		case err != nil:
			return grpcFailure(err)
		case answer.GetAmount() != c.number:
			return damaged, answer.String()
		}
		return good, ""
	}
}

// watch is followStream for gRPC.
func (l *load) watch(length time.Duration) sender {
	return func(ctx context.Context, c call) (outcome, string) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// It is not a deadline, so that the servers do not learn of it.
		defer time.AfterFunc(2*(length+l.fleet.hold)+gatewayDeadline, cancel).Stop()
		events, err := pb.NewLedgerClient(l.fleet.grpc).Watch(ctx, &pb.Entry{Amount: c.number})
		for i := 0; err == nil && (i == 0 || i < int(length/eventPeriod) && !l.paused.Load()); i++ {
			var entry *pb.Entry
			if entry, err = events.Recv(); err == nil && entry.GetNote() != event(c.number, i) {
				return damaged, fmt.Sprintf("event %d is %q", i, entry.GetNote())
			}
		}
		if err != nil {
			return grpcFailure(err)
		}
		return good, ""
	}
}
