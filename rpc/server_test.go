package rpc_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/baggage"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func TestTheRegistryHasThePort(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start(new(ledger).app(), "spring.grpc.server.port=0")
	found, err := inst.Service().Discovery().Instances(t.Context(), "ledger")
	if err != nil || len(found) != 1 || "127.0.0.1:"+found[0].Metadata["gRPC_port"] != grpcAddr(inst) || found[0].Addr() == grpcAddr(inst) {
		t.Errorf("serving on %s, and registered as %+v, %v", grpcAddr(inst), found, err)
	}
}

func TestAFleetIgnoresThePortInAFile(t *testing.T) {
	t.Parallel()
	fleet, app := servicetest.New(t), new(ledger).app()
	app.Defaults = map[string]string{"spring.grpc.server.address": testkit.Listen(t).Addr().String()}
	fleet.StartN(2, app)
	_, err := ledgerpb.NewLedgerClient(fleet.Conn("ledger")).Get(t.Context(), &entry{})
	wantCode(t, "a call", err, codes.OK)
}

func TestAServiceWithoutTheModuleReportsItsKeys(t *testing.T) {
	t.Parallel()
	app := callerApp()
	app.Modules = nil
	log := servicetest.New(t).Start(app, "spring.grpc.server.health.enabled=true").Log()
	if strings.Count(log, "does not act on") != 1 || !strings.Contains(log, "rpc.Module()") {
		t.Errorf("the log:\n%s", log)
	}
}

func TestASharedPortIsRegisteredAsThatOfHTTPIs(t *testing.T) {
	t.Parallel()
	inst := servicetest.New(t).Start(new(ledger).app(), "eureka.instance.non-secure-port=1")
	found, err := inst.Service().Discovery().Instances(t.Context(), "ledger")
	if err != nil || len(found) != 1 || found[0].Metadata["gRPC_port"] != "1" {
		t.Errorf("registered as %+v, %v", found, err)
	}
}

func TestOnlyErrorsThatAreMeantForTheCallerAreSent(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start((&ledger{answer: func(_ context.Context, e *entry) (*entry, error) {
		switch e.GetId() {
		case "panic":
			panic("secret one")
		case "wrapped":
			return nil, fmt.Errorf("secret two: %w", status.Error(codes.Aborted, "try again"))
		case "httpapi":
			return nil, httpapi.NewError(http.StatusNotFound, "no_entry", "no such entry").Wrap(errors.New("secret three"))
		}
		return nil, errors.New("secret four")
	}}).app())
	c := ledgerpb.NewLedgerClient(dialPlain(t, inst))
	for id, want := range map[string]string{
		"panic": "Internal Internal Server Error", "plain": "Internal Internal Server Error",
		"wrapped": "Aborted try again", "httpapi": "NotFound no such entry",
	} {
		_, err := c.Get(t.Context(), &entry{Id: id})
		if s := status.Convert(err); fmt.Sprint(s.Code(), " ", s.Message()) != want {
			t.Errorf("%s: %v, want %s", id, err, want)
		}
	}
	chat, _ := c.Chat(t.Context())
	_ = chat.Send(&entry{Id: "panic"})
	_, err := chat.Recv()
	wantCode(t, "a panic in a stream", err, codes.Internal)
	if log := inst.Log(); !strings.Contains(log, "secret one") || !strings.Contains(log, "secret four") {
		t.Errorf("the log lacks the causes:\n%s", log)
	}
}

func TestTokens(t *testing.T) {
	t.Parallel()
	fleet, issuer := servicetest.New(t), mockissuer.New(t)
	var intercepted atomic.Int64
	l := &ledger{
		answer: func(ctx context.Context, e *entry) (*entry, error) {
			if id := auth.Caller(ctx); id != nil {
				e.Note = "known " + id.Subject
			}
			return e, nil
		},
		setup: func(_ *service.Service, s *rpc.Server) { s.Public(ledgerpb.Ledger_Get_FullMethodName) },
		opts: []grpc.ServerOption{grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			intercepted.Add(1)
			return next(ctx, req)
		})},
	}
	inst := fleet.Start(l.app(resourceserver.Module()), "spring.security.oauth2.resourceserver.jwt.jwk-set-uri="+issuer.KeysURL)
	plain := dialPlain(t, inst)
	c := ledgerpb.NewLedgerClient(plain)
	bearing := func(token string) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
	}

	_, err := c.Add(t.Context(), &entry{})
	wantCode(t, "no token", err, codes.Unauthenticated)
	_, err = c.Get(bearing("forged"), &entry{})
	wantCode(t, "an invalid token for a public method", err, codes.Unauthenticated)
	chat, _ := c.Chat(t.Context())
	_, err = chat.Recv()
	wantCode(t, "a stream with no token", err, codes.Unauthenticated)
	if intercepted.Load() != 0 {
		t.Error("an interceptor saw a call that was refused")
	}
	_, err = c.Get(t.Context(), &entry{})
	wantCode(t, "a public method", err, codes.OK)
	_, err = healthpb.NewHealthClient(plain).Check(t.Context(), &healthpb.HealthCheckRequest{})
	wantCode(t, "health", err, codes.OK)
	if got := say(t, openChat(bearing(issuer.JWT(mockissuer.Claims{"sub": "ada"})), t, c), "who"); got.GetNote() != "known ada" {
		t.Errorf("a stream with a token: %v", got)
	}

	const registration = "spring.security.oauth2.client.registration.orders."
	own := dialLedger(t, fleet.Start(callerApp(oauth2client.Module()), "virga.client.services.ledger.oauth2.registration=orders",
		registration+"client-id="+mockissuer.ClientID, registration+"client-secret="+mockissuer.ClientSecret,
		registration+"authorization-grant-type=client_credentials", "spring.security.oauth2.client.provider.orders.token-uri="+issuer.TokenURL))
	if got, err := own.Add(t.Context(), &entry{}); !strings.HasPrefix(got.GetNote(), "known") {
		t.Errorf("the caller's own token: %v, %v", got, err)
	}
	if got, err := own.Add(bearing(issuer.JWT(mockissuer.Claims{"sub": "ada"})), &entry{}); got.GetNote() != "known ada" {
		t.Errorf("a token in the metadata: %v, %v", got, err)
	}
}

func TestHealthFollowsTheInstance(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	var broken atomic.Bool
	inst := fleet.Start((&ledger{setup: func(svc *service.Service, _ *rpc.Server) {
		svc.AddHealthCheck("disk", func(context.Context) error {
			if broken.Load() {
				return errors.New("full")
			}
			return nil
		})
	}}).app(), "virga.health.interval=20ms", "virga.shutdown.linger=0")
	health := healthpb.NewHealthClient(dialPlain(t, inst))
	_, err := health.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "other.Service"})
	wantCode(t, "an unknown service", err, codes.NotFound)

	watch, err := health.Watch(t.Context(), &healthpb.HealthCheckRequest{Service: "virga.test.Ledger"})
	if err != nil {
		t.Fatal(err)
	}
	want := func(want healthpb.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := watch.Recv(); got.GetStatus() != want {
			t.Fatalf("got %v, %v, want %v", got, err, want)
		}
	}
	want(healthpb.HealthCheckResponse_SERVING)
	broken.Store(true)
	want(healthpb.HealthCheckResponse_NOT_SERVING)
	broken.Store(false)
	want(healthpb.HealthCheckResponse_SERVING)
	inst.Stop() // which fails the test if the watch holds it up
	want(healthpb.HealthCheckResponse_NOT_SERVING)
}

func TestReflectionFollowsTheRuleOfManagement(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	list := func(inst *servicetest.Instance, pairs ...string) error {
		ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), pairs...))
		defer cancel()
		stream, err := reflectionpb.NewServerReflectionClient(dialPlain(t, inst)).ServerReflectionInfo(ctx)
		if err != nil {
			return err
		}
		_ = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
		got, err := stream.Recv()
		if err == nil && !strings.Contains(got.String(), "virga.test.Ledger") {
			t.Errorf("services: %v", got)
		}
		return err
	}
	for name, keys := range listeners {
		local := fleet.Start(new(ledger).app(), keys...)
		wantCode(t, name+", local", list(local), codes.OK)
		wantCode(t, name+", through a proxy", list(local, "x-forwarded-for", "127.0.0.2"), codes.PermissionDenied)
	}
	guarded := fleet.Start(new(ledger).app(), "spring.security.user.password=pw")
	wantCode(t, "no password", list(guarded), codes.Unauthenticated)
	wantCode(t, "the password", list(guarded, "authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("user:pw"))), codes.OK)
	wantCode(t, "turned off", list(fleet.Start(new(ledger).app(), "spring.grpc.server.reflection.enabled=false")), codes.Unimplemented)
}

func TestMetricsTracesAndBaggage(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	fleet := servicetest.New(t, servicetest.WithServiceOptions(service.WithTracerProvider(provider)))
	const tenant = "management.tracing.baggage.remote-fields=x-tenant"
	inst := fleet.Start((&ledger{answer: func(ctx context.Context, _ *entry) (*entry, error) {
		return &entry{Note: baggage.FromContext(ctx).Member("x-tenant").Value()}, nil
	}}).app(), tenant)
	c, caller := startCaller(t, fleet, tenant)

	bag, _ := baggage.Parse("x-tenant=acme")
	ctx, root := provider.Tracer("").Start(baggage.ContextWithBaggage(t.Context(), bag), "root")
	if got, err := c.Get(ctx, &entry{}); got.GetNote() != "acme" {
		t.Errorf("got %v, %v", got, err)
	}
	parent, names := root.SpanContext().SpanID(), []string{}
	for _, span := range slices.Backward(spans.Ended()) {
		if span.Parent().SpanID() == parent {
			parent, names = span.SpanContext().SpanID(), append(names, span.Name())
		}
	}
	if want := []string{"Ledger#Get", "POST", "virga.test.Ledger/Get"}; !slices.Equal(names, want) {
		t.Errorf("spans %q, want %q", names, want)
	}
	for of, series := range map[*servicetest.Instance]string{
		inst:   `http_server_requests_seconds_count{error="none",exception="none",method="POST",outcome="SUCCESS",status="200",uri="/virga.test.Ledger/Get"} 1`,
		caller: `virga_client_call_duration_seconds_count{callee="ledger",command="Ledger#Get",outcome="success"} 1`,
	} {
		if _, metrics := of.Get("/actuator/prometheus"); !strings.Contains(metrics, series) {
			t.Errorf("no %s in\n%s", series, metrics)
		}
	}
}

func TestEveryCallHasATraceIDWithNoCollector(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start((&ledger{answer: func(ctx context.Context, _ *entry) (*entry, error) {
		return &entry{Note: observe.TraceID(ctx)}, nil
	}}).app())
	c, caller := startCaller(t, fleet)
	if got, err := c.Get(t.Context(), &entry{}); len(got.GetNote()) != 32 {
		t.Errorf("a call outside any request got %v, %v", got, err)
	}
	caller.Service().Observer().ServeRPC(t.Context(), "/outer", nil, func(ctx context.Context) int {
		if got, err := c.Get(ctx, &entry{}); err != nil || got.GetNote() != observe.TraceID(ctx) {
			t.Errorf("a call within the request %s got %v, %v", observe.TraceID(ctx), got, err)
		}
		return http.StatusOK
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	identity := filepath.Join(t.TempDir(), "identity.pem")
	testkit.WriteIdentity(t, identity, "ledger")
	const pem = "spring.ssl.bundle.pem."
	bundles := []string{
		pem + "both.keystore.certificate=" + identity, pem + "both.keystore.private-key=" + identity, pem + "both.truststore.certificate=" + identity,
		pem + "trust.truststore.certificate=" + identity,
	}
	https := []string{"server.ssl.bundle=both", "server.ssl.client-auth=need"}
	for name, test := range map[string]struct {
		server    []string
		bundleKey string
	}{
		"the service's port":      {https, "virga.client.tls.bundle"},
		"the service's settings":  {append(https, "spring.grpc.server.port=0"), "virga.client.tls.bundle"},
		"a bundle for gRPC alone": {[]string{"spring.grpc.server.port=0", "spring.grpc.server.ssl.bundle=both", "spring.grpc.server.ssl.client-auth=require"}, "spring.grpc.client.channel.ledger.ssl.bundle"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet, l := servicetest.New(t), new(ledger)
			inst := fleet.Start(l.app(), slices.Concat(bundles, test.server)...)
			trusted, _ := startCaller(t, fleet, slices.Concat(bundles, []string{test.bundleKey + "=both"})...)
			_, err := trusted.Add(t.Context(), &entry{Id: "a"})
			wantCode(t, "with a certificate", err, codes.OK)
			closeChat(t, openChat(t.Context(), t, trusted))

			anonymous, _ := startCaller(t, fleet, slices.Concat(bundles, []string{test.bundleKey + "=trust"})...)
			suspicious, _ := startCaller(t, fleet)
			for name, c := range map[string]ledgerpb.LedgerClient{
				"no certificate": anonymous, "no trust": suspicious, "no TLS": ledgerpb.NewLedgerClient(dialPlain(t, inst)),
			} {
				_, err := c.Add(t.Context(), &entry{Id: "a"})
				wantCode(t, name, err, codes.Unavailable)
			}
			if l.ran("a") != 1 {
				t.Errorf("%d calls got through", l.ran("a"))
			}
		})
	}
}

func TestAChannelThatAsksForTLSNeverSpeaksPlainText(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start(new(ledger).app())
	c, _ := startCaller(t, fleet, "spring.grpc.client.default-channel.negotiation-type=TLS")
	_, err := c.Get(t.Context(), &entry{})
	wantCode(t, "a call", err, codes.Unavailable)
	if inst.Requests() != 0 {
		t.Error("the call arrived")
	}
}

func TestMistakesStopTheStart(t *testing.T) {
	t.Parallel()
	start := func(app service.App, args ...string) error {
		svc, err := app.New(t.Context(), service.WithDir(""), service.WithEnviron(), service.WithLogOutput(io.Discard), service.WithArgs(append(args, "--server.port=0")...))
		if err != nil {
			return err
		}
		defer svc.Close()
		_, err = app.Build(svc)
		return err
	}
	_, taken, _ := strings.Cut(testkit.Listen(t).Addr().String(), ":")
	for arg, want := range map[string]string{
		"--spring.grpc.server.port=" + taken:                       "spring.grpc.server.port=PORT",
		"--spring.grpc.server.ssl.enabled=true":                    "set spring.grpc.server.ssl.bundle",
		"--spring.grpc.server.ssl.client-auth=require":             "set spring.grpc.server.ssl.bundle",
		"--spring.grpc.server.ssl.bundle=none":                     `no bundle "none"`,
		"--spring.grpc.server.inprocess.name=local":                "served to the network",
		"--grpc.server.security.enabled=true":                      "does not enforce",
		"--grpc.client.stock.negotiation-type=TLS":                 "without TLS",
		"--spring.grpc.server.address=unix:/run/grpc":              "want host or host:port",
		"--spring.grpc.client.channels.a.address=unix:///run/grpc": "want static://host:port",
		"--spring.grpc.client.channels.a.negotiation-type=TSL":     "negotiation-type",
	} {
		if err := start(new(ledger).app(), arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", arg, err, want)
		}
	}
	app := new(ledger).app()
	app.Modules = nil
	if err := start(app); err == nil || !strings.Contains(err.Error(), "rpc.Module()") {
		t.Errorf("without the module: %v", err)
	}
}

func TestAConnectionCarriesManyStreams(t *testing.T) {
	t.Parallel()
	for name, keys := range listeners {
		t.Run(name, func(t *testing.T) {
			c := ledgerpb.NewLedgerClient(dialPlain(t, servicetest.New(t).Start(new(ledger).app(), keys...)))
			ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
			defer cancel()
			for range 300 {
				openChat(ctx, t, c)
			}
		})
	}
}
