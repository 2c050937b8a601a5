package grpctest

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Ask returns a request for responses of the given sizes, each after the interval.
func Ask(interval time.Duration, sizes ...int32) *pb.StreamingOutputCallRequest {
	req := new(pb.StreamingOutputCallRequest)
	for _, size := range sizes {
		req.ResponseParameters = append(req.ResponseParameters, &pb.ResponseParameters{Size: size, IntervalUs: int32(interval.Microseconds())})
	}
	return req
}

// Exercise makes calls of all four kinds, with metadata and failures, and checks the answers.
func Exercise(t *testing.T, conn grpc.ClientConnInterface) {
	t.Helper()
	c, sizes := pb.NewTestServiceClient(conn), []int32{31415, 9, 700_000, 0}
	const binary, message = "\x00\xff\n", "\t100% ☺\r\n"
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	wantSize := func(kind string, got *pb.Payload, err error, want int32) {
		t.Helper()
		if err != nil || len(got.GetBody()) != int(want) {
			t.Fatalf("%s: got %d bytes and %v, want %d", kind, len(got.GetBody()), err, want)
		}
	}
	wantFailure := func(kind string, err error) {
		t.Helper()
		if s := status.Convert(err); s.Code() != codes.FailedPrecondition || s.Message() != message {
			t.Errorf("%s: got the error %q", kind, err)
		}
	}
	fail := &pb.EchoStatus{Code: int32(codes.FailedPrecondition), Message: message}

	var header, trailer metadata.MD
	ctx := metadata.AppendToOutgoingContext(t.Context(), echoHeader, "first", echoTrailer, binary)
	answer, err := c.UnaryCall(ctx, &pb.SimpleRequest{ResponseSize: 314159, Payload: payload(271828)}, grpc.Header(&header), grpc.Trailer(&trailer))
	wantSize("unary", answer.GetPayload(), err, 314159)
	if !slices.Equal(header[echoHeader], []string{"first"}) || !slices.Equal(trailer[echoTrailer], []string{binary}) {
		t.Errorf("got the header %q and the trailer %q", header, trailer)
	}
	_, err = c.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseStatus: fail})
	wantFailure("unary", err)
	if _, err = c.UnimplementedCall(t.Context(), &pb.Empty{}); status.Code(err) != codes.Unimplemented {
		t.Errorf("an unknown method: %v", err)
	}

	upload, err := c.StreamingInputCall(t.Context())
	check(err)
	var sum int32
	for _, size := range sizes {
		check(upload.Send(&pb.StreamingInputCallRequest{Payload: payload(size)}))
		sum += size
	}
	if total, err := upload.CloseAndRecv(); err != nil || total.GetAggregatedPayloadSize() != sum {
		t.Errorf("client stream: got %v and %v, want %d", total, err, sum)
	}

	download, err := c.StreamingOutputCall(t.Context(), Ask(0, sizes...))
	check(err)
	for _, size := range sizes {
		next, err := download.Recv()
		wantSize("server stream", next.GetPayload(), err, size)
	}
	if _, err := download.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("server stream: it ended with %v", err)
	}

	// Each request waits for the answer to the last, and the server ends the call.
	duplex, err := c.FullDuplexCall(t.Context())
	check(err)
	for _, size := range sizes {
		check(duplex.Send(Ask(0, size)))
		next, err := duplex.Recv()
		wantSize("bidirectional stream", next.GetPayload(), err, size)
	}
	check(duplex.Send(&pb.StreamingOutputCallRequest{ResponseStatus: fail}))
	_, err = duplex.Recv()
	wantFailure("bidirectional stream", err)
}
