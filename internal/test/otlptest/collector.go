// Package otlptest is an OpenTelemetry collector for tests, on loopback.
package otlptest

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	export "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/virga/virga/internal/test/testkit"
)

// A Span is one that was received. Its ids are in hexadecimal.
type Span struct {
	Trace, ID, Parent, Name string
	// Attributes include those of the span's source, such as service.name.
	Attributes map[string]string
}

// A Collector keeps the spans that it is sent.
type Collector struct {
	export.UnimplementedTraceServiceServer
	// HTTP and GRPC are the base URLs for each protocol.
	HTTP, GRPC string

	mu    sync.Mutex
	spans []Span
}

// Start returns a collector that lasts as long as the test.
func Start(t testing.TB) *Collector {
	c := &Collector{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		var batch export.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &batch) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		_, _ = c.Export(r.Context(), &batch)
	})
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)

	rpc, ln := grpc.NewServer(), testkit.Listen(t)
	export.RegisterTraceServiceServer(rpc, c)
	go func() { _ = rpc.Serve(ln) }()
	t.Cleanup(rpc.Stop)
	c.HTTP, c.GRPC = web.URL, "http://"+ln.Addr().String()
	return c
}

// Export takes a batch.
func (c *Collector) Export(_ context.Context, batch *export.ExportTraceServiceRequest) (*export.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range batch.GetResourceSpans() {
		for _, scope := range source.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans = append(c.spans, Span{
					Trace: hex.EncodeToString(s.GetTraceId()), ID: hex.EncodeToString(s.GetSpanId()), Parent: hex.EncodeToString(s.GetParentSpanId()),
					Name: s.GetName(), Attributes: attributes(slices.Concat(source.GetResource().GetAttributes(), s.GetAttributes())),
				})
			}
		}
	}
	return &export.ExportTraceServiceResponse{}, nil
}

func attributes(pairs []*common.KeyValue) map[string]string {
	all := map[string]string{}
	for _, pair := range pairs {
		switch value := pair.GetValue().GetValue().(type) {
		case *common.AnyValue_StringValue:
			all[pair.GetKey()] = value.StringValue
		case *common.AnyValue_IntValue:
			all[pair.GetKey()] = fmt.Sprint(value.IntValue)
		case *common.AnyValue_BoolValue:
			all[pair.GetKey()] = fmt.Sprint(value.BoolValue)
		}
	}
	return all
}

// Spans returns those received so far.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}
