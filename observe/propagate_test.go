package observe_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/observe"
)

func TestB3HeadersGoOnOnlyIfTheyCameIn(t *testing.T) {
	const spanID = "b7ad6b7169203331"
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
