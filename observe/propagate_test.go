package observe_test

import (
	"net/http"
	"strings"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/client"
	"github.com/virga/virga/observe"
)

const spanID = "b7ad6b7169203331"

func TestB3HeadersGoOnOnlyIfTheyCameIn(t *testing.T) {
	withSpans, _ := traced(t)
	for _, o := range []*observe.Observer{newObserver(t, observe.Settings{}, observe.Options{}), withSpans} {
		heard := make(chan http.Header, 1)
		get := getUser(newClient(t, o, backend(t, func(_ http.ResponseWriter, r *http.Request) { heard <- r.Header })))
		h := o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = get.Call(r.Context(), struct{}{}) }))
		for _, c := range []struct {
			sent []string
			want string
		}{
			{[]string{"X-B3-TraceId", traceID, "X-B3-SpanId", spanID, "X-B3-Sampled", "1"}, traceID + " 1"},
			{[]string{"b3", traceID + "-" + spanID + "-0"}, traceID + " 0"},
			{[]string{"Traceparent", parent}, " "},
		} {
			serve(h, "GET", "/", c.sent...)
			header := <-heard
			if got := header.Get("X-B3-TraceId") + " " + header.Get("X-B3-Sampled"); got != c.want || !strings.Contains(header.Get("Traceparent"), traceID) {
				t.Errorf("after %q the provider heard %v", c.sent, header)
			}
		}
	}
}

func TestB3MayLeaveSamplingOpenOrRefuseItWithoutIDs(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{TracerProvider: sdk.NewTracerProvider()})
	for _, c := range []struct {
		sent    []string
		sampled bool
	}{
		{[]string{"X-B3-TraceId", traceID, "X-B3-SpanId", spanID}, true},
		{[]string{"b3", traceID + "-" + spanID}, true},
		{[]string{"b3", traceID + "-" + spanID + "-0"}, false},
		{[]string{"b3", "0"}, false},
		{[]string{"X-B3-Sampled", "0"}, false},
	} {
		var got trace.SpanContext
		serve(o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = trace.SpanContextFromContext(r.Context()) })), "GET", "/", c.sent...)
		if got.IsSampled() != c.sampled || c.sampled && got.TraceID().String() != traceID {
			t.Errorf("after %q the trace is %s, and sampled is %v", c.sent, got.TraceID(), got.IsSampled())
		}
	}
}

func TestSettingsChooseTheFormats(t *testing.T) {
	const b3 = traceID + "-b7ad6b7169203331-1"
	for _, c := range []struct {
		consume, produce observe.Formats
		name, value      string
		want             string
	}{
		{0, observe.B3, "Traceparent", parent, "B3"},
		{0, observe.W3C, "B3", b3, "Traceparent"},
		{observe.B3Multi, observe.W3C | observe.B3Multi, "B3", b3, "Traceparent X-B3-Traceid"},
		{observe.W3C, observe.B3Multi, "B3", b3, "B3"}, // not read, and so forwarded as it is
	} {
		o := newObserver(t, observe.Settings{Consume: c.consume, Produce: c.produce}, observe.Options{})
		var sent []string
		serve(o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			o.ClientHooks().AttemptStart(r.Context(), client.Attempt{}, r.Header) // as a gateway would
			for _, name := range []string{"B3", "Traceparent", "X-B3-Traceid"} {
				if strings.Contains(r.Header.Get(name), traceID) {
					sent = append(sent, name)
				}
			}
		})), "GET", "/", c.name, c.value)
		if got := strings.Join(sent, " "); got != c.want {
			t.Errorf("%+v: sent %s", c, got)
		}
	}
}
