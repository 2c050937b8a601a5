package otlp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/virga/virga/internal/test/otlptest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe/otlp"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func ExampleSettings_WithEnviron() {
	s := otlp.Settings{Service: "ledger"}.WithEnviron([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318"})
	fmt.Println(s.Endpoint) // unless it is empty, pass s to otlp.New
	// Output: http://collector:4318/v1/traces
}

func TestTheEnvironmentSaysWhetherAndWhereToExport(t *testing.T) {
	const key = "http://key/v1/traces"
	for _, c := range []struct{ before, environ, want string }{
		{"", "", ""},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT= OTEL_SERVICE_NAME=a", ""},
		{key, "", key},
		{key, "OTEL_TRACES_EXPORTER=otlp", key},
		{key, "OTEL_EXPORTER_OTLP_ENDPOINT=http://c/base/", "http://c/base/v1/traces"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=http://c OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://t/x", "http://t/x"},
		{"", "OTEL_TRACES_EXPORTER=console,OTLP", "http://localhost:4318/v1/traces"},
		{"", "OTEL_TRACES_EXPORTER=otlp OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "http://localhost:4317"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=c:4317 OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc", "https://c:4317"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=c:4317 OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_INSECURE=true", "http://c:4317"},
		{key, "OTEL_TRACES_EXPORTER=none", ""},
		{key, "OTEL_SDK_DISABLED=TRUE", ""},
	} {
		s := otlp.Settings{Endpoint: c.before}.WithEnviron(strings.Fields(c.environ))
		if err := s.Validate(); s.Endpoint != c.want || err != nil {
			t.Errorf("%q with %s = %q, %v; want %q", c.before, c.environ, s.Endpoint, err, c.want)
		}
	}
}

func TestBadSettingsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for _, s := range []otlp.Settings{
		{Endpoint: "collector:4318"}, {Endpoint: "http://me:private@c"}, {Endpoint: "http://c/?key=private"}, {Endpoint: "http://me:private/@c"},
		{Endpoint: "http://c", Protocol: "thrift"}, {Endpoint: "http://c", Probability: new(1.5)},
	} {
		if err := s.Validate(); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%+v: %v", s, err)
		}
	}
}

func open(t *testing.T, s otlp.Settings, opts otlp.Options) *otlp.Provider {
	t.Helper()
	provider, err := otlp.New(t.Context(), s, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = provider.Shutdown(context.Background()) })
	return provider
}

func work(provider *otlp.Provider) {
	_, span := provider.Tracer("").Start(context.Background(), "work")
	span.End()
}

func TestShutdownSendsWhatIsLeftByEitherProtocol(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id=pod-1")
	collector := otlptest.Start(t)
	for _, s := range []otlp.Settings{
		{Endpoint: collector.HTTP + "/v1/traces", Service: "web"},
		{Endpoint: collector.GRPC, Protocol: otlp.GRPC, Service: "rpc", Instance: "outranked"},
		{Endpoint: collector.HTTP + "/v1/traces", Service: "unsampled", Probability: new(0.0)},
	} {
		provider := open(t, s, otlp.Options{})
		work(provider)
		if err := provider.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, span := range collector.Spans() {
		got = append(got, span.Attributes["service.name"], span.Attributes["service.instance.id"])
	}
	if fmt.Sprint(got) != "[web pod-1 rpc pod-1]" {
		t.Errorf("received %v", got)
	}
}

func TestAnOutageIsLoggedOnce(t *testing.T) {
	var status atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	defer collector.Close()
	var log bytes.Buffer
	provider := open(t, otlp.Settings{Endpoint: collector.URL}, otlp.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, answer := range []int64{404, 404, 404, 200, 200} {
		status.Store(answer)
		work(provider)
		if err := provider.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if lines := strings.Split(log.String(), "\n"); len(lines) != 3 || !strings.Contains(lines[0], "cannot export") || !strings.Contains(lines[1], "again") {
		t.Errorf("log:\n%s", &log)
	}
}

func TestACollectorThatHangsHoldsUpNeitherSpansNorShutdown(t *testing.T) {
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-release
	}))
	defer collector.Close()
	defer close(release)
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "3600000")
	provider := open(t, otlp.Settings{Endpoint: collector.URL}, otlp.Options{})
	for range 5 * sdk.DefaultMaxQueueSize {
		work(provider)
	}
	<-arrived
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if provider.Shutdown(ctx) == nil {
		t.Error("Shutdown reported no loss")
	}
}

func TestHeadersAreSentUnlessAVariableReplacesThem(t *testing.T) {
	heard := make(chan string, 1)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { heard <- r.Header.Get("X-Team") }))
	defer collector.Close()
	for variable, want := range map[string]string{"": "key", "x-team=variable": "variable"} {
		t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", variable)
		s := otlp.Settings{Endpoint: collector.URL, Headers: map[string]string{"x-team": "key"}}
		provider := open(t, s.WithEnviron([]string{"OTEL_EXPORTER_OTLP_HEADERS=" + variable}), otlp.Options{})
		work(provider)
		if err := provider.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := <-heard; got != want {
			t.Errorf("the collector heard %q, want %q", got, want)
		}
	}
}
