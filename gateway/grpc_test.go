package gateway_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/grpctest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

// grpcBackend starts a plain grpc-go server, and registers it as Java's do: with another
// port as its own, and the gRPC port in its metadata.
func (r *rig) grpcBackend(service string, opts ...grpc.ServerOption) (*grpc.Server, string) {
	server, ln := grpc.NewServer(opts...), testkit.Listen(r.t)
	pb.RegisterTestServiceServer(server, grpctest.Server{})
	go func() { _ = server.Serve(ln) }()
	r.t.Cleanup(server.Stop)
	r.register(registry.Instance{
		ID: ln.Addr().String(), Service: service, Host: "127.0.0.1", Port: testkit.Listen(r.t).Addr().(*net.TCPAddr).Port,
		Metadata: map[string]string{"gRPC_port": fmt.Sprint(ln.Addr().(*net.TCPAddr).Port)},
	})
	return server, ln.Addr().String()
}

// before runs check at the start of each call, and fails the call with its error.
func before(check func(context.Context) error) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := check(ctx); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}),
		grpc.StreamInterceptor(func(srv any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := check(s.Context()); err != nil {
				return err
			}
			return next(srv, s)
		}),
	}
}

func failing(calls *atomic.Int64, code codes.Code) []grpc.ServerOption {
	return before(func(context.Context) error {
		calls.Add(1)
		return grpcstatus.Error(code, "from the backend")
	})
}

func grpcRoute(uri string, filters ...string) settings {
	return settings{Routes: routes{{ID: "tests", URL: uri, Predicates: gateway.Define("Path=/grpc.testing.TestService/**"), Filters: gateway.Define(filters...)}}}
}

// startGRPC serves the gateway over h2c, and returns a client for it.
func (r *rig) startGRPC(s settings, opts ...gateway.Options) pb.TestServiceClient {
	r.build(s, opts...)
	r.server.Config.Protocols = new(http.Protocols)
	r.server.Config.Protocols.SetHTTP1(true)
	r.server.Config.Protocols.SetUnencryptedHTTP2(true)
	r.server.Start()
	return pb.NewTestServiceClient(r.dialGRPC(insecure.NewCredentials()))
}

func (r *rig) dialGRPC(creds credentials.TransportCredentials) *grpc.ClientConn {
	conn := must(grpc.NewClient("passthrough:///"+r.server.Listener.Addr().String(), grpc.WithTransportCredentials(creds), grpc.WithNoProxy()))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func unary(ctx context.Context, c pb.TestServiceClient) error {
	_, err := c.UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: make([]byte, 50_000)}})
	return err
}

func wantCode(t *testing.T, what string, err error, code codes.Code, message string) {
	t.Helper()
	if s := grpcstatus.Convert(err); s.Code() != code || !strings.Contains(s.Message(), message) {
		t.Errorf("%s: got %v, want %v with %q", what, err, code, message)
	}
}

// pingPong sends a message and waits for its answer.
func pingPong(stream pb.TestService_FullDuplexCallClient) error {
	_ = stream.Send(grpctest.Ask(0, 1)) // Recv reports why it failed
	_, err := stream.Recv()
	return err
}

func TestGRPCPassesOverTLSAndH2COnBothHops(t *testing.T) {
	t.Parallel()
	certificate, key, trusting := testkit.Certificate(t)
	trust := &tls.Config{RootCAs: trusting.Transport.(*http.Transport).TLSClientConfig.RootCAs}
	serveTLS := grpc.Creds(credentials.NewServerTLSFromCert(new(must(tls.X509KeyPair(certificate, key)))))
	for _, uri := range []string{"lb://tests", "lb:https://tests", "http://ADDR", "https://ADDR"} {
		for _, front := range []string{"h2c", "TLS"} {
			t.Run(front+" to "+uri, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, func(s *client.Settings) { s.Default.TLS = &client.TLS{Config: trust} })
				var opts []grpc.ServerOption
				if strings.Contains(uri, "https") {
					opts = append(opts, serveTLS)
				}
				_, addr := r.grpcBackend("tests", opts...)
				s, creds := grpcRoute(strings.Replace(uri, "ADDR", addr, 1)), insecure.NewCredentials()
				if front == "TLS" {
					r.startOn(secureServer, s)
					creds = credentials.NewTLS(trust)
				} else {
					r.startGRPC(s)
				}
				grpctest.Exercise(t, r.dialGRPC(creds))
			})
		}
	}
}

func TestGRPCRefusalsAreStatuses(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.grpcBackend("tests")
	r.grpcBackend("slow", before(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })...)
	r.register(registry.Instance{ID: "dead", Service: "dead", Host: "127.0.0.1", Port: testkit.FreePort(t)})
	opts, ended := results()
	c := r.startGRPC(settings{}, opts)
	with := func(uri string, change func(*settings)) settings {
		s := grpcRoute(uri)
		change(&s)
		return s
	}
	for name, want := range map[string]struct {
		settings
		status  int
		code    codes.Code
		message string
	}{
		"no route":    {settings{}, 404, codes.Unimplemented, "no route serves"},
		"no instance": {grpcRoute("lb://absent"), 503, codes.Unavailable, "service is unavailable"},
		"a filter":    {grpcRoute("no://op", "SetStatus=403"), 403, codes.PermissionDenied, "HTTP status 403"},
		"a fallback": {with("lb://dead", func(s *settings) { s.Fallbacks = map[string]gateway.Reply{"*": {Body: "{}"}} }),
			502, codes.Unavailable, "no valid response"},
		"no token": {with("lb://tests", func(s *settings) { s.Auth.JWT.Secret = strings.Repeat("k", 32) }),
			401, codes.Unauthenticated, "credentials are required"},
		"too large": {with("lb://tests", func(s *settings) { s.MaxBodyBytes = 1000 }), 413, codes.ResourceExhausted, "too large"},
		"a timeout": {with("lb://slow", func(s *settings) { s.Routes[0].ReadTimeout = 50 * time.Millisecond }),
			504, codes.DeadlineExceeded, "did not answer in time"},
	} {
		r.update(want.settings)
		wantCode(t, name, unary(t.Context(), c), want.code, want.message)
		equal(t, name, receive(t, name, ended).Status, want.status)
	}

	r.update(with("lb://tests", func(s *settings) { s.RateLimit = gateway.RateLimit{Total: 1, Period: time.Hour} }))
	wantCode(t, "within the limit", unary(t.Context(), c), codes.OK, "")
	var trailer metadata.MD
	_, err := c.EmptyCall(t.Context(), &pb.Empty{}, grpc.Trailer(&trailer))
	wantCode(t, "past the limit", err, codes.ResourceExhausted, "too many requests")
	equal(t, "retry-after", len(trailer["retry-after"]), 1)

	r.update(grpcRoute("lb://dead"))
	testkit.Eventually(t, "the circuit to open", func() bool {
		err := unary(t.Context(), c)
		return grpcstatus.Code(err) == codes.Unavailable && strings.Contains(r.log.String(), "breaker open")
	})
}

func TestAGRPCCallToAnHTTPServiceHarmsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("tests", "tests", "tests")
	c := r.startGRPC(grpcRoute("lb://tests"))
	for range 40 {
		wantCode(t, "call", unary(t.Context(), c), codes.Unimplemented, "does not serve gRPC")
	}
	for _, inst := range r.client.Stats()[0].Instances {
		equal(t, "failures", inst.Failures, 0)
	}
	equal(t, "HTTP", r.get("/grpc.testing.TestService/UnaryCall").StatusCode, 200)
}

func TestTheGRPCDeadlineReachesTheBackendAndEndsAStream(t *testing.T) {
	t.Parallel()
	left := make(chan time.Duration, 10)
	r := newRig(t)
	r.grpcBackend("tests", before(func(ctx context.Context) error {
		deadline, ok := ctx.Deadline()
		if !ok {
			deadline = time.Now()
		}
		left <- time.Until(deadline).Round(time.Hour)
		return nil
	})...)
	c := r.startGRPC(grpcRoute("lb://tests"))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Hour)
	defer cancel()
	wantCode(t, "with a deadline", unary(ctx, c), codes.OK, "")
	equal(t, "time left", <-left, 100*time.Hour)
	wantCode(t, "without", unary(t.Context(), c), codes.OK, "")
	equal(t, "time left", <-left, 0)

	// This client and this backend ignore the deadline, so only the gateway can enforce it.
	deaf := &http.Server{Protocols: r.server.Config.Protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})}
	ln := testkit.Listen(t)
	go func() { _ = deaf.Serve(ln) }()
	defer deaf.Close()
	r.update(grpcRoute("http://" + ln.Addr().String()))
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	defer h2c.CloseIdleConnections()
	for timeout, want := range map[string]string{"300m": "4", "0n": "4", "soon": "3"} {
		req := r.request(http.MethodPost, "/grpc.testing.TestService/EmptyCall", strings.NewReader("\x00\x00\x00\x00\x00"))
		req.Header = http.Header{"Content-Type": {"application/grpc+proto"}, "Grpc-Timeout": {timeout}}
		a := answerOf(t, must(h2c.RoundTrip(req)))
		equal(t, timeout, fmt.Sprint(a.StatusCode, " ", a.Header.Get("Grpc-Status")+a.Trailer.Get("Grpc-Status")), "200 "+want)
	}
}

func TestSilentGRPCStreamsOutlastEveryTimeoutAndHoldNoSlot(t *testing.T) {
	t.Parallel()
	const short, silence = 200 * time.Millisecond, 1500 * time.Millisecond
	r := newRig(t, func(s *client.Settings) {
		s.Default.ConnectTimeout, s.Default.ReadTimeout, s.Default.Retry = silence/2, short, &client.Retry{}
	})
	var opened atomic.Int64
	r.grpcBackend("tests", before(func(context.Context) error { opened.Add(1); return nil })...)
	c := r.startGRPC(settings{
		ClientTimeout: short, MaxConcurrent: map[string]int{"tests": 1},
		Routes: routes{{ID: "tests", Path: "/grpc.testing.TestService/**", KeepPrefix: true}},
	})
	testkit.Eventually(t, "a connection", func() bool { return unary(t.Context(), c) == nil })
	opened.Store(0)
	duplex := must(c.FullDuplexCall(t.Context()))
	testkit.Eventually(t, "the first stream to open", func() bool { return opened.Load() == 1 })
	download := must(c.StreamingOutputCall(t.Context(), grpctest.Ask(silence, 1, 1)))
	for range 2 {
		_, err := download.Recv()
		wantCode(t, "server stream", err, codes.OK, "")
		wantCode(t, "bidirectional stream", pingPong(duplex), codes.OK, "")
	}
}

func TestAGRPCStreamEndsWithItsClientItsBackendOrTheGateway(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct {
		status  int
		code    codes.Code
		message string
	}{
		"client":  {499, codes.Canceled, ""},
		"backend": {503, codes.Unavailable, "no valid response"},
		"gateway": {503, codes.Unavailable, "gateway is stopping"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, served := newRig(t), make(chan context.Context, 1)
			backend, _ := r.grpcBackend("tests", before(func(ctx context.Context) error { served <- ctx; return nil })...)
			opts, ended := results()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			stream := must(r.startGRPC(grpcRoute("lb://tests"), opts).FullDuplexCall(ctx))
			wantCode(t, "at first", pingPong(stream), codes.OK, "")
			map[string]func(){"client": cancel, "backend": backend.Stop, "gateway": r.Close}[name]()
			_, err := stream.Recv()
			wantCode(t, "at the end", err, want.code, want.message)
			equal(t, "status", receive(t, "the result", ended).Status, want.status)
			receive(t, "the backend's call to end", (<-served).Done())
		})
	}
}

func TestAGRPCCallIsSentAgainOnlyIfNoneOfItWasDone(t *testing.T) {
	t.Parallel()
	twoRetries := func(s *client.Settings) {
		s.Default.Retry = new(client.DefaultRetry())
		s.Default.Retry.NextInstance = 2
	}

	t.Run("refused", func(t *testing.T) {
		t.Parallel()
		var refusals atomic.Int64
		r := newRig(t, twoRetries)
		refuseEveryOther := before(func(ctx context.Context) error {
			if refusals.Add(1)%2 == 0 {
				return nil
			}
			if refusals.Load()%4 == 3 { // the status then follows the headers, and does not replace them
				_ = grpc.SetHeader(ctx, metadata.Pairs("early", "yes"))
			}
			_ = grpc.SetTrailer(ctx, metadata.Pairs(httpapi.RefusedHeader, string(httpapi.Overloaded)))
			return grpcstatus.Error(codes.Unavailable, "overloaded")
		})
		r.grpcBackend("tests", refuseEveryOther...)
		r.grpcBackend("tests", refuseEveryOther...)
		r.register(registry.Instance{ID: "dead", Service: "tests", Host: "127.0.0.1", Port: testkit.FreePort(t)})
		c := r.startGRPC(grpcRoute("lb://tests"))
		for range 2 {
			wantCode(t, "unary", unary(t.Context(), c), codes.OK, "")
			stream := must(c.FullDuplexCall(t.Context()))
			wantCode(t, "stream", errors.Join(pingPong(stream), pingPong(stream), stream.CloseSend()), codes.OK, "")
			_, err := stream.Recv()
			equal(t, "the end", err, io.EOF)
		}
		equal(t, "attempts", refusals.Load(), 8)
	})

	t.Run("failed", func(t *testing.T) {
		t.Parallel()
		var calls atomic.Int64
		r := newRig(t, twoRetries)
		r.grpcBackend("tests", failing(&calls, codes.Unavailable)...)
		r.grpcBackend("tests", failing(&calls, codes.Unavailable)...)
		c := r.startGRPC(settings{Routes: routes{{ID: "tests", Path: "/**"}}})
		wantCode(t, "by default", unary(t.Context(), c), codes.Unavailable, "from the backend")
		equal(t, "calls", calls.Swap(0), 1)
		r.update(grpcRoute("lb://tests", "Retry=1,SERVICE_UNAVAILABLE,POST"))
		wantCode(t, "with a Retry filter", unary(t.Context(), c), codes.Unavailable, "from the backend")
		equal(t, "calls", calls.Load(), 2)
	})

	t.Run("broken", func(t *testing.T) {
		t.Parallel()
		r, started := newRig(t, twoRetries), make(chan int, 2)
		var backends [2]*grpc.Server
		for i := range backends {
			backends[i], _ = r.grpcBackend("tests", before(func(ctx context.Context) error { started <- i; <-ctx.Done(); return ctx.Err() })...)
		}
		stream := must(r.startGRPC(settings{Routes: routes{{ID: "tests", Path: "/**"}}}).FullDuplexCall(t.Context()))
		backends[receive(t, "the call", started)].Stop()
		_, err := stream.Recv()
		wantCode(t, "call", err, codes.Unavailable, "no valid response")
		equal(t, "further calls", len(started), 0)
	})

	t.Run("draining", func(t *testing.T) {
		t.Parallel()
		var calls, done atomic.Int64
		r, count := newRig(t, twoRetries), before(func(context.Context) error { calls.Add(1); return nil })
		leaving, _ := r.grpcBackend("tests", count...)
		r.grpcBackend("tests", count...)
		c, errs := r.startGRPC(grpcRoute("lb://tests")), make(chan error)
		for range 8 {
			go func() {
				var err error
				for i := 0; i < 25 && err == nil; i++ {
					if err = unary(t.Context(), c); done.Add(1) == 80 {
						leaving.GracefulStop()
					}
				}
				errs <- err
			}()
		}
		for range 8 {
			wantCode(t, "call", <-errs, codes.OK, "")
		}
		equal(t, "calls", calls.Load(), done.Load())
	})
}

func TestOnlyAServersOwnGRPCErrorsCountAgainstIt(t *testing.T) {
	t.Parallel()
	for code, counts := range map[codes.Code]bool{
		codes.Unavailable: true, codes.Internal: true, codes.NotFound: false, codes.InvalidArgument: false, codes.Unimplemented: false,
	} {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			r := newRig(t)
			r.grpcBackend("tests", failing(&calls, code)...)
			s := grpcRoute("lb://tests")
			s.Routes[0].Filters = []gateway.Definition{{Name: "CircuitBreaker", Args: gateway.Args{{Name: "statusCodes", Value: "500,503"}}}}
			c := r.startGRPC(s)
			if counts {
				testkit.Eventually(t, "the circuit to open", func() bool {
					return grpcstatus.Convert(unary(t.Context(), c)).Message() == "the service is unavailable"
				})
			} else {
				for range 40 {
					wantCode(t, "call", unary(t.Context(), c), code, "from the backend")
				}
			}
			equal(t, "the balancer has counted failures", r.client.Stats()[0].Instances[0].Failures > 0, counts)
		})
	}
}
