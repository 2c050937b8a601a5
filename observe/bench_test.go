package observe_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/virga/virga/client"
	"github.com/virga/virga/observe"
)

var successfulCall = client.Call{
	Service: "shop-user-center", Command: "Users#Get", Method: "GET", Duration: time.Millisecond, Status: 200,
	Attempts: []client.Attempt{{Instance: "127.0.0.1:8002", Number: 1, Outcome: client.Answered, Status: 200}},
}

func eachObserver(b *testing.B, run func(*testing.B, *observe.Observer)) {
	b.Run("off", func(b *testing.B) { run(b, newObserver(b, observe.Settings{NoMetrics: true}, observe.Options{})) })
	b.Run("metrics", func(b *testing.B) { run(b, newObserver(b, observe.Settings{}, observe.Options{})) })
	b.Run("traces", func(b *testing.B) {
		run(b, newObserver(b, observe.Settings{}, observe.Options{TracerProvider: sdk.NewTracerProvider()}))
	})
}

func BenchmarkRequest(b *testing.B) {
	bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	run := func(b *testing.B, h http.Handler) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/users/7", nil)
		r.Pattern = "GET /users/{id}"
		r.Header.Set("Accept", "*/*")
		b.ReportAllocs()
		for b.Loop() {
			h.ServeHTTP(w, r)
		}
	}
	b.Run("bare", func(b *testing.B) { run(b, bare) })
	eachObserver(b, func(b *testing.B, o *observe.Observer) { run(b, o.Handler(bare)) })
	b.Run("promhttp", func(b *testing.B) {
		durations := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "seconds"}, []string{"uri", "method", "code"})
		run(b, promhttp.InstrumentHandlerInFlight(prometheus.NewGauge(prometheus.GaugeOpts{Name: "active"}),
			promhttp.InstrumentHandlerDuration(durations.MustCurryWith(prometheus.Labels{"uri": "/users/{id}"}), bare)))
	})
}

func BenchmarkCall(b *testing.B) {
	eachObserver(b, func(b *testing.B, o *observe.Observer) {
		hooks, header, attempt := o.ClientHooks(), http.Header{}, successfulCall.Attempts[0]
		b.ReportAllocs()
		for b.Loop() {
			ctx := b.Context()
			if hooks.CallStart != nil {
				ctx = hooks.CallStart(ctx, successfulCall)
			}
			if attemptCtx := hooks.AttemptStart(ctx, attempt, header); hooks.AttemptEnd != nil {
				hooks.AttemptEnd(attemptCtx, attempt)
			}
			if hooks.CallEnd != nil {
				hooks.CallEnd(ctx, successfulCall)
			}
		}
	})
}

// BenchmarkScrape is that of a gateway before 200 services of 10 instances.
func BenchmarkScrape(b *testing.B) {
	settings := client.Settings{Services: map[string]client.Service{}}
	for i := range 200 {
		var s client.Service
		for j := range 10 {
			s.Servers = append(s.Servers, fmt.Sprint("127.0.0.1:", 10000+i*10+j))
		}
		settings.Services[fmt.Sprint("service", i)] = s
	}
	c, err := client.New(settings, client.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	for name := range settings.Services {
		client.NewMethod[struct{}, string](client.NewAPI(c, "API", name), "Get", "GET /", nil)
	}
	o := newObserver(b, observe.Settings{}, observe.Options{})
	if err := o.Watch(observe.Sources{Client: c}); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		b.SetBytes(int64(len(scrape(o))))
	}
}
