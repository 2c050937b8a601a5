package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

// failWith answers with the code that is the entry's amount.
func failWith(_ context.Context, e *entry) (*entry, error) {
	return e, status.Error(codes.Code(e.GetAmount()), "as asked")
}

func statsOf(t *testing.T, caller *servicetest.Instance) client.Stats {
	t.Helper()
	all := caller.Service().Client().Stats()
	if len(all) != 1 {
		t.Fatalf("the client has %d services, want one: %+v", len(all), all)
	}
	return all[0]
}

func TestCallsShareABalancerWithHTTP(t *testing.T) {
	t.Parallel()
	for name, keys := range listeners {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet, l := servicetest.New(t), new(ledger)
			instances := fleet.StartN(2, l.app(), keys...)
			c, caller := startCaller(t, fleet, "ribbon.NFLoadBalancerRuleClassName=RoundRobinRule")
			overHTTP := &http.Client{Transport: caller.Service().Client()}
			large := strings.Repeat("早", 100_000)
			for range 5 {
				if got, err := c.Get(t.Context(), &entry{Id: "a", Note: large}); got.GetNote() != large {
					t.Fatalf("got %d bytes, %v", len(got.GetNote()), err)
				}
				if _, body := testkit.Answer(overHTTP.Get("http://ledger/")); body != "http" {
					t.Fatalf("over HTTP: %s", body)
				}
			}
			// With a balancer for each protocol, one instance would have had six.
			if a, b, s := instances[0].Requests(), instances[1].Requests(), statsOf(t, caller); a != 5 || b != 5 || s.Calls != 10 || s.Retries != 0 {
				t.Errorf("the instances had %d and %d requests; %+v", a, b, s)
			}
		})
	}
}

func TestOnlyIdempotentCallsAreSentAgain(t *testing.T) {
	t.Parallel()
	fleet, l := servicetest.New(t), &ledger{answer: failWith}
	fleet.StartN(2, l.app())
	c, _ := startCaller(t, fleet, "ribbon.OkToRetryOnAllOperations=true")
	for id, test := range map[string]struct {
		ctx  context.Context
		call unary
		code codes.Code
		runs int
	}{
		"marked in the proto":  {t.Context(), c.Get, codes.Unavailable, 2},
		"marked by the caller": {client.Idempotent(t.Context()), c.Add, codes.Unavailable, 2},
		"a write":              {t.Context(), c.Add, codes.Unavailable, 1},
		"an internal error":    {t.Context(), c.Get, codes.Internal, 1},
		"the caller's fault":   {t.Context(), c.Get, codes.NotFound, 1},
	} {
		_, err := test.call(test.ctx, &entry{Id: id, Amount: int64(test.code)})
		if wantCode(t, id, err, test.code); l.ran(id) != test.runs {
			t.Errorf("%s: ran %d times, want %d", id, l.ran(id), test.runs)
		}
	}
}

// A service that has done work may pass on the error of a call that was never sent.
func TestAnErrorThatIsPassedOnDoesNotRepeatAWrite(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	absent, _ := startCaller(t, fleet, fmt.Sprint("ledger.ribbon.listOfServers=127.0.0.1:", testkit.FreePort(t)))
	l := &ledger{answer: func(ctx context.Context, e *entry) (*entry, error) {
		_, err := absent.Add(ctx, e)
		if e.GetId() == "text" {
			_ = grpc.SendHeader(ctx, nil)
			return nil, status.Error(codes.Unavailable, err.Error())
		}
		return nil, err
	}}
	fleet.StartN(2, l.app())
	c, _ := startCaller(t, fleet)
	for _, id := range []string{"text", "error"} {
		_, err := c.Add(t.Context(), &entry{Id: id})
		wantCode(t, id, err, codes.Unavailable)
		if l.ran(id) != 1 {
			t.Errorf("%s: the write ran %d times", id, l.ran(id))
		}
		if message := status.Convert(err).Message(); id == "error" && strings.Contains(message, "127.0.0.1") {
			t.Errorf("the caller was told of instances: %s", message)
		}
	}
}

func TestARefusedWriteGoesToAnotherInstance(t *testing.T) {
	t.Parallel()
	fleet, l := servicetest.New(t), new(ledger)
	fleet.Start(l.app())
	fleet.Start((&ledger{answer: func(ctx context.Context, _ *entry) (*entry, error) {
		_ = grpc.SetTrailer(ctx, metadata.Pairs(httpapi.RefusedHeader, string(httpapi.Overloaded)))
		return nil, status.Error(codes.Unavailable, "full")
	}}).app())
	c, caller := startCaller(t, fleet, "ribbon.NFLoadBalancerRuleClassName=RoundRobinRule")
	for range 10 {
		_, err := c.Add(t.Context(), &entry{Id: "a"})
		wantCode(t, "a write", err, codes.OK)
	}
	if l.ran("a") != 10 || statsOf(t, caller).Retries == 0 {
		t.Errorf("ten writes ran %d times; %+v", l.ran("a"), statsOf(t, caller))
	}
}

func TestEachMethodHasABreaker(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start((&ledger{answer: failWith}).app())
	c, _ := startCaller(t, fleet, "hystrix.command.Ledger#Add.circuitBreaker.requestVolumeThreshold=5")
	var cause error
	fallback := rpc.Fallback(func(_ context.Context, err error) (*entry, error) {
		cause = err
		return &entry{Note: "fallback"}, nil
	})

	for _, code := range []codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied, codes.ResourceExhausted,
		codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.Unauthenticated,
	} {
		for range 5 {
			_, err := c.Add(t.Context(), &entry{Amount: int64(code)}, fallback)
			wantCode(t, "a call that the caller got wrong", err, code)
		}
	}
	testkit.Eventually(t, "the breaker to open", func() bool {
		if got, err := c.Add(t.Context(), &entry{Amount: int64(codes.Internal)}, fallback); got.GetNote() != "fallback" {
			t.Fatalf("got %v, %v", got, err)
		}
		open := errors.Is(cause, resilience.ErrOpen)
		if !open {
			wantCode(t, "the fallback's cause", cause, codes.Internal)
		}
		return open
	})
	wantCode(t, "an open breaker", cause, codes.Unavailable)
	_, err := c.Get(t.Context(), &entry{})
	wantCode(t, "another method", err, codes.OK)

	_, err = c.Add(t.Context(), &entry{Amount: int64(codes.Internal)},
		rpc.Fallback(func(context.Context, error) (*entry, error) { return nil, status.Error(codes.NotFound, "not cached") }))
	wantCode(t, "a fallback that fails", err, codes.NotFound)
}

func TestAnErrorKeepsItsStatusAndItsAttempts(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start((&ledger{answer: func(ctx context.Context, _ *entry) (*entry, error) {
		_ = grpc.SetHeader(ctx, metadata.MD{"seen-bin": metadata.ValueFromIncomingContext(ctx, "mine-bin")})
		_ = grpc.SetTrailer(ctx, metadata.Pairs("last", "word"))
		s, _ := status.New(codes.NotFound, "no such entry").WithDetails(&errdetails.ErrorInfo{Reason: "gone"})
		return nil, s.Err()
	}}).app())
	var header, trailer metadata.MD
	var from peer.Peer
	_, err := ledgerpb.NewLedgerClient(fleet.Conn("ledger")).Get(metadata.AppendToOutgoingContext(t.Context(), "mine-bin", "\x00\xff"),
		&entry{}, grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from))

	if s := status.Convert(err); s.Code() != codes.NotFound || s.Message() != "no such entry" || len(s.Details()) != 1 {
		t.Errorf("status %v", s.Proto())
	}
	failed, ok := errors.AsType[*client.Error](err)
	if !ok || failed.Command != "Ledger#Get" || len(failed.Attempts) != 1 || failed.StatusCode() != http.StatusNotFound {
		t.Errorf("error %v", err)
	}
	if fmt.Sprint(header["seen-bin"], trailer["last"], from.Addr) != "[\x00\xff] [word] "+grpcAddr(inst) {
		t.Errorf("header %q, trailer %q, peer %v", header, trailer, from.Addr)
	}

	_, err = ledgerpb.NewLedgerClient(fleet.Conn("nobody")).Get(t.Context(), &entry{})
	wantCode(t, "an unknown service", err, codes.Unavailable)
	if !errors.Is(err, client.ErrNoInstance) {
		t.Errorf("an unknown service: %v", err)
	}
}

func TestUnavailableAfterHeadersIsTheInstancesOwnUnlessItWasKilled(t *testing.T) {
	t.Parallel()
	fleet, held := servicetest.New(t), make(chan struct{})
	inst := fleet.Start((&ledger{answer: func(ctx context.Context, e *entry) (*entry, error) {
		_ = grpc.SendHeader(ctx, metadata.Pairs("first", "word"))
		if e.GetNote() == "hold" {
			close(held)
			<-ctx.Done()
		}
		return nil, status.Error(codes.Unavailable, "read-only")
	}}).app())
	c := ledgerpb.NewLedgerClient(fleet.Conn("ledger"))
	var header metadata.MD
	_, err := c.Add(t.Context(), &entry{}, grpc.Header(&header))
	if status.Convert(err).Message() != "read-only" || len(header["first"]) != 1 {
		t.Errorf("got %v with the header %v", err, header)
	}

	var killer sync.WaitGroup
	defer killer.Wait()
	killer.Go(func() { <-held; inst.Kill() })
	_, err = c.Add(t.Context(), &entry{Note: "hold"})
	if failed, ok := errors.AsType[*client.Error](err); !ok || failed.Attempts[0].Outcome != client.Broken {
		t.Errorf("after a kill: %v", err)
	}
}

func TestTimeoutsAreLive(t *testing.T) {
	t.Parallel()
	fleet, l := servicetest.New(t), new(ledger)
	inst := fleet.Start(l.app())
	c, _ := startCaller(t, fleet)
	_, err := c.Add(t.Context(), &entry{})
	wantCode(t, "a healthy instance", err, codes.OK)

	inst.Slow(time.Hour)
	if err := fleet.Configure("caller", "ledger.ribbon.ReadTimeout=100"); err != nil {
		t.Fatal(err)
	}
	_, err = c.Add(t.Context(), &entry{Id: "late"})
	failed, _ := errors.AsType[*client.Error](err)
	wantCode(t, "a slow instance", err, codes.DeadlineExceeded)
	if failed == nil || len(failed.Attempts) != 1 || failed.Attempts[0].Outcome != client.TimedOut {
		t.Errorf("a slow instance: %v", err)
	}

	inst.Fail(http.StatusForbidden)
	if err := fleet.Configure("caller", "ledger.ribbon.ReadTimeout=30000"); err != nil {
		t.Fatal(err)
	}
	_, err = c.Add(t.Context(), &entry{})
	wantCode(t, "a failing instance", err, codes.PermissionDenied)

	inst.Slow(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	_, err = c.Add(ctx, &entry{})
	wantCode(t, "a caller that leaves", err, codes.Canceled)
}

func TestAHedgeOvertakesASlowInstance(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.StartN(2, new(ledger).app())[0].Slow(time.Hour)
	c, caller := startCaller(t, fleet, "ribbon.NFLoadBalancerRuleClassName=RoundRobinRule", "ribbon.ReadTimeout=30000",
		"virga.client.hedge.enabled=true", "virga.client.hedge.delay=10ms")
	note := strings.Repeat("x", 10_000) // in a pooled buffer
	for range 6 {
		if got, err := c.Get(t.Context(), &entry{Note: note}); got.GetNote() != note {
			t.Fatalf("got %d bytes, %v", len(got.GetNote()), err)
		}
	}
	if s := statsOf(t, caller); s.Hedges == 0 || s.Retries != 0 {
		t.Errorf("%+v", s)
	}
}

// An instance that accepts connections and then says nothing is probed, and left in time.
func TestAFrozenInstanceIsLeftWithinTheCallersDeadline(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	servers := testkit.Listen(t).Addr().String() + "," + grpcAddr(fleet.Start(new(ledger).app()))
	c, caller := startCaller(t, fleet, "ledger.ribbon.listOfServers="+servers, "ribbon.ConnectTimeout=30000", "ribbon.NFLoadBalancerRuleClassName=RoundRobinRule")
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		_, err := c.Get(ctx, &entry{})
		cancel()
		wantCode(t, "a call", err, codes.OK)
	}
	if s := statsOf(t, caller); s.Hedges == 0 {
		t.Errorf("%+v", s)
	}
}

func TestADeadlineCrossesProtocols(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	left := func(ctx context.Context) int64 {
		deadline, _ := ctx.Deadline()
		return int64(time.Until(deadline))
	}
	const generous, deadline = "ribbon.ReadTimeout=600000", time.Minute
	var overHTTP, overGRPC atomic.Int64
	l := &ledger{answer: func(ctx context.Context, e *entry) (*entry, error) {
		overGRPC.Store(left(ctx))
		return e, nil
	}}
	inst := fleet.Start(l.app())
	c, caller := startCaller(t, fleet, generous)
	middle := fleet.Start(service.App{Name: "middle", Build: func(*service.Service) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			overHTTP.Store(left(r.Context()))
			if _, err := c.Get(r.Context(), &entry{}); err != nil {
				httpapi.WriteError(w, r, err)
			}
		}), nil
	}})
	first := &ledger{answer: func(ctx context.Context, _ *entry) (*entry, error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://middle/", nil)
		code, _ := testkit.Answer(caller.Service().Client().RoundTrip(req))
		return &entry{Amount: int64(code)}, nil
	}}
	app := first.app()
	app.Name = "first"

	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	got, err := ledgerpb.NewLedgerClient(dialPlain(t, fleet.Start(app))).Get(ctx, &entry{})
	if got.GetAmount() != http.StatusOK || inst.Requests() != 1 || middle.Requests() != 1 {
		t.Fatalf("got %v, %v", got, err)
	}
	for _, left := range []time.Duration{time.Duration(overHTTP.Load()), time.Duration(overGRPC.Load())} {
		if left <= 0 || left > deadline+time.Second {
			t.Errorf("%v left of %v", left, deadline)
		}
	}
}

func TestAStreamOutlivesTheTimeoutsAndOpensWhereItCan(t *testing.T) {
	t.Parallel()
	const timeout = 500 * time.Millisecond
	fleet := servicetest.New(t)
	instances := fleet.StartN(2, (&ledger{answer: func(ctx context.Context, e *entry) (*entry, error) {
		if _, limited := ctx.Deadline(); limited {
			return nil, status.Error(codes.FailedPrecondition, "the stream has a deadline")
		}
		return e, nil
	}}).app())
	c, caller := startCaller(t, fleet, "ribbon.NFLoadBalancerRuleClassName=RoundRobinRule", "ribbon.ConnIdleEvictTimeMilliSeconds=100",
		"ribbon.ReadTimeout=500", "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=600")
	instances[0].Kill()
	load := func() (n int) {
		for _, inst := range statsOf(t, caller).Instances {
			n += inst.Active
		}
		return n
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	closed, abandoned := openChat(t.Context(), t, c), openChat(ctx, t, c)
	time.Sleep(2 * timeout)
	say(t, closed, "later")
	say(t, abandoned, "later")
	if load() != 2 {
		t.Errorf("two streams are a load of %d", load())
	}
	closeChat(t, closed)
	cancel()
	testkit.Eventually(t, "the streams to be released", func() bool { return load() == 0 })

	instances[1].Kill()
	testkit.Eventually(t, "a stream not to open", func() bool {
		_, err := c.Chat(t.Context())
		return status.Code(err) == codes.Unavailable
	})
}

func TestAChannelHasItsOwnAddressAndLimit(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	registered, listed := fleet.Start(new(ledger).app()), fleet.Start(new(ledger).app(), "spring.grpc.server.port=0", "eureka.client.register-with-eureka=false")
	c, caller := startCaller(t, fleet,
		"spring.grpc.client.channels.ledger.address=static://"+grpcAddr(listed), "spring.grpc.client.default-channel.max-inbound-message-size=1KB")
	_, err := c.Get(t.Context(), &entry{})
	wantCode(t, "a small response", err, codes.OK)
	_, err = c.Get(t.Context(), &entry{Note: strings.Repeat("x", 2000)})
	wantCode(t, "a large response", err, codes.ResourceExhausted)
	_, err = c.Get(t.Context(), &entry{Note: strings.Repeat("x", 2000)}, grpc.MaxCallSendMsgSize(1000))
	wantCode(t, "a large request", err, codes.ResourceExhausted)
	_, body := testkit.Answer((&http.Client{Transport: caller.Service().Client()}).Get("http://ledger/"))
	if body != "http" || registered.Requests() != 1 {
		t.Errorf("over HTTP: %s, and the registered instance had %d requests", body, registered.Requests())
	}
	if code, body := caller.Get("/actuator/prometheus"); code != http.StatusOK || !strings.Contains(body, "Ledger#Get") {
		t.Errorf("metrics of a service with two balancers: %d %s", code, body)
	}
}
