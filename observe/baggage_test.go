package observe_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/baggage"

	"github.com/virga/virga/client"
	"github.com/virga/virga/observe"
)

// passedOn returns the headers of a call that is made for a request, with the members
// of the baggage sorted, and the attributes of a log record.
func passedOn(b observe.Baggage, request, call http.Header) (headers, logged string) {
	var log strings.Builder
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header = request
	b.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		slog.New(observe.LogHandler(slog.NewTextHandler(&log, nil))).WithGroup("g").InfoContext(r.Context(), "done")
		if start := b.ClientHooks(client.Hooks{}).AttemptStart; start != nil {
			start(r.Context(), client.Attempt{}, call)
		}
	})).ServeHTTP(httptest.NewRecorder(), r)
	if text := call.Get("Baggage"); text != "" {
		call["Baggage"] = slices.Sorted(strings.SplitSeq(text, ","))
	}
	_, logged, _ = strings.Cut(log.String(), "msg=done")
	return fmt.Sprint(call), strings.TrimSpace(logged)
}

func TestBaggage(t *testing.T) {
	b := observe.Baggage{RemoteFields: []string{"x-tenant"}, LogFields: []string{"X-Tenant", "plan"}}
	for name, c := range map[string]struct {
		baggage         observe.Baggage
		request, call   http.Header
		headers, logged string
	}{
		"off":     {observe.Baggage{}, http.Header{"X-Tenant": {"a"}, "Baggage": {"plan=gold"}}, http.Header{}, "map[]", ""},
		"nothing": {b, http.Header{"X-Other": {"a"}}, http.Header{}, "map[]", ""},
		"a field and members": {
			b, http.Header{"X-Tenant": {"Köln, a=b"}, "Baggage": {"plan=gold, broken", "n=1;p"}}, http.Header{},
			"map[Baggage:[n=1;p plan=gold x-tenant=K%C3%B6ln%2C%20a=b] X-Tenant:[Köln, a=b]]", `X-Tenant="Köln, a=b" plan=gold`,
		},
		"a member never becomes a header": {b, http.Header{"Baggage": {"X-TENANT=a,x-tenant=b"}}, http.Header{}, "map[]", ""},
		"the call's own header":           {b, http.Header{"X-Tenant": {"a"}}, http.Header{"X-Tenant": {"b"}}, "map[X-Tenant:[b]]", "X-Tenant=a"},
		"over the limits": {
			b, http.Header{"X-Tenant": {strings.Repeat("a", 1025)}, "Baggage": {"plan=" + strings.Repeat("a", 8192)}}, http.Header{}, "map[]", "",
		},
	} {
		if headers, logged := passedOn(c.baggage, c.request, c.call); headers != c.headers || logged != c.logged {
			t.Errorf("%s: sent %s and logged %s", name, headers, logged)
		}
	}
}

func TestAHandlerCanSetARemoteField(t *testing.T) {
	for value, want := range map[string]string{"acme": "acme", "a\r\nb": ""} {
		member, _ := baggage.NewMemberRaw("X-Tenant", value)
		bag, _ := baggage.New(member)
		header := http.Header{}
		hooks := observe.Baggage{RemoteFields: []string{"X-Tenant"}}.ClientHooks(client.Hooks{})
		hooks.AttemptStart(baggage.ContextWithBaggage(t.Context(), bag), client.Attempt{}, header)
		if got := header.Get("X-Tenant"); got != want {
			t.Errorf("%q was sent as %q", value, got)
		}
	}
}
