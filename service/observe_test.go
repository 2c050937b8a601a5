package service_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"

	"github.com/virga/virga/internal/test/otlptest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/service"
)

func TestMetricsNameRoutesAndLeaveOutManagement(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /entries/{id}", text("entry"))
	mux.Handle("/", http.NotFoundHandler())
	svc := launch(t, ledger(mux), "--management.metrics.tags.application=${spring.application.name}", "--management.metrics.tags.cloud.zone=b")
	svc.expect(t, "GET /health", 200, "UP")
	svc.expect(t, "GET /entries/7", 200, "entry", header("X-Request-Timeout-Ms", "60000"))
	svc.expect(t, "GET /actuator/prometheus", 200,
		`http_server_requests_seconds_count{application="ledger",cloud_zone="b",error="none",exception="none",method="GET",outcome="SUCCESS",status="200",uri="/entries/{id}"} 1`)
	svc.expect(t, "GET /actuator/virga", 200, `"served":{"requests":1}`)

	launch(t, ledger(mux), "--management.metrics.export.prometheus.enabled=false").expect(t, "GET /actuator/prometheus", 404, "")
}

func TestObservingNeedsTheRightToManage(t *testing.T) {
	svc := launch(t, ledger(http.DefaultServeMux), "--spring.security.user.password=secret")
	for _, path := range []string{"/actuator/prometheus", "/actuator/virga", "/debug/vars"} {
		svc.expect(t, "GET "+path, 401, "")
		svc.expect(t, "GET "+path, 200, "", func(r *http.Request) { r.SetBasicAuth("user", "secret") })
	}
}

func TestARefusedConfigurationShowsInMetricsAndState(t *testing.T) {
	file := filepath.Join(t.TempDir(), "application.properties")
	if err := os.WriteFile(file, []byte("ribbon.ReadTimeout=100"), 0o600); err != nil {
		t.Fatal(err)
	}
	svc := launch(t, ledger(text("")), "--spring.config.location="+file)
	for _, step := range []struct{ value, metric, state string }{
		{"soon", "virga_config_refused 1", `"refused":`},
		{"200", `virga_config_changes_total{result="applied"} 1`, `"config":{"status":"UP"}`},
	} {
		if err := renameio.WriteFile(file, []byte("ribbon.ReadTimeout="+step.value), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _ = svc.Config().Refresh(t.Context())
		svc.expect(t, "GET /actuator/prometheus", 200, step.metric)
		svc.expect(t, "GET /actuator/virga", 200, step.state)
	}
}

func TestTracingFollowsTheEnvironmentAndTheKeys(t *testing.T) {
	for name, c := range map[string]struct {
		variable bool
		args     []string
		spans    int
	}{
		"by variable": {true, nil, 1},
		"by key":      {false, []string{"--management.otlp.tracing.endpoint=${collector}/v1/traces"}, 1},
		"unset":       {false, nil, 0},
		"turned off":  {true, []string{"--spring.sleuth.enabled=false"}, 0},
		"unsampled":   {true, []string{"--management.tracing.sampling.probability=0"}, 0},
	} {
		collector := otlptest.Start(t)
		opts := isolated(t, io.Discard, append(c.args, "--collector="+collector.HTTP)...)
		if c.variable {
			opts = append(opts, service.WithEnviron("OTEL_EXPORTER_OTLP_ENDPOINT="+collector.HTTP))
		}
		svc, err := with(ledger(nil), otlp.Module()).New(t.Context(), opts...)
		if err != nil {
			t.Fatal(err)
		}
		_, span := svc.Observer().TracerProvider().Tracer("").Start(t.Context(), "settle")
		span.End()
		svc.Close()
		if got := collector.Spans(); len(got) != c.spans || len(got) > 0 && got[0].Attributes["service.name"] != "ledger" {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestACollectorThatNeverAnswersDelaysOnlyTheStopAndNotForLong(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	deaf := testkit.Listen(t)
	svc := launch(t, with(ledger(text("entry")), otlp.Module()), "--management.otlp.tracing.endpoint=http://"+deaf.Addr().String()+"/v1/traces")
	svc.expect(t, "GET /", 200, "entry")
	if err := svc.stop(); err != nil {
		t.Error(err)
	}
	svc.awaitLog(t, "the last spans were not exported in time")
}

func TestBadKeysOfObservingStopTheStart(t *testing.T) {
	for _, arg := range []string{
		"management.metrics.tags.status=x", "management.otlp.tracing.endpoint=collector:4318", "management.tracing.sampling.probability=10",
	} {
		svc, err := service.New(t.Context(), "ledger", isolated(t, io.Discard, "--"+arg)...)
		if err == nil {
			svc.Close()
		}
		if key, _, _ := strings.Cut(arg, "="); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: %v", arg, err)
		}
	}
}
