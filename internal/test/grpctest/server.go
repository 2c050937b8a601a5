// Package grpctest has a server and a client for grpc.testing.TestService, which every
// gRPC implementation has for its interoperability tests.
package grpctest

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// A server sends these keys of a request's metadata back, as a header and as a trailer.
const (
	echoHeader  = "x-grpc-test-echo-initial"
	echoTrailer = "x-grpc-test-echo-trailing-bin"
)

// Server has a method of each of the four kinds.
type Server struct {
	pb.UnimplementedTestServiceServer
}

func payload(size int32) *pb.Payload { return &pb.Payload{Body: make([]byte, size)} }

func echo(ctx context.Context) (err error) {
	for _, value := range metadata.ValueFromIncomingContext(ctx, echoHeader) {
		err = errors.Join(err, grpc.SetHeader(ctx, metadata.Pairs(echoHeader, value)))
	}
	for _, value := range metadata.ValueFromIncomingContext(ctx, echoTrailer) {
		err = errors.Join(err, grpc.SetTrailer(ctx, metadata.Pairs(echoTrailer, value)))
	}
	return err
}

func failure(s *pb.EchoStatus) error { return status.Error(codes.Code(s.GetCode()), s.GetMessage()) }

// UnaryCall answers with the size or the status that is asked for.
func (Server) UnaryCall(ctx context.Context, req *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if err := echo(ctx); err != nil {
		return nil, err
	}
	return &pb.SimpleResponse{Payload: payload(req.GetResponseSize())}, failure(req.GetResponseStatus())
}

// StreamingInputCall adds up the sizes of the requests.
func (Server) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	for sum := 0; ; {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: int32(sum)})
		} else if err != nil {
			return err
		}
		sum += len(req.GetPayload().GetBody())
	}
}

// StreamingOutputCall sends each response that is asked for, after its interval.
func (Server) StreamingOutputCall(req *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	for _, p := range req.GetResponseParameters() {
		select {
		case <-time.After(time.Duration(p.GetIntervalUs()) * time.Microsecond):
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(p.GetSize())}); err != nil {
			return err
		}
	}
	return failure(req.GetResponseStatus())
}

// FullDuplexCall is StreamingOutputCall for each request.
func (s Server) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.StreamingOutputCall(req, stream); err != nil {
			return err
		}
	}
}
