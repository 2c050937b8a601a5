package observe_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/observe"
)

func TestRetriesAndEjectionsAreCountedAndInstancesThatLeaveAreDropped(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	good, bad := backend(t, answering(200)), backend(t, answering(503))
	c := newClient(t, o, good, bad)
	get := getUser(c)
	calls := 0
	for ; calls < 50 && !strings.Contains(scrape(o), "virga_client_ejections_total{"); calls++ {
		if _, err := get.Call(t.Context(), struct{}{}); err != nil {
			t.Fatal(err)
		}
	}
	expectSeries(t, o,
		fmt.Sprint(`virga_client_call_duration_seconds_count{callee="users",command="Users#Get",outcome="success"} `, calls),
		fmt.Sprint(`virga_client_attempts_total{callee="users",outcome="answered"} `, calls),
		fmt.Sprint(`virga_command_calls_total{command="Users#Get",group="users",outcome="success"} `, calls),
		`virga_client_attempts_total{callee="users",outcome="server-error"} 5`,
		`virga_client_retries_total{callee="users"} 5`,
		`virga_client_ejections_total{callee="users"} 1`,
		`virga_client_peer_failures_total{callee="users",peer="`+bad+`"} 5`,
		`virga_client_peer_ejected{callee="users",peer="`+good+`"} 0`,
		`virga_client_instances{callee="users"} 2`)

	if err := c.Update(users(good)); err != nil {
		t.Fatal(err)
	}
	if page := scrape(o); strings.Contains(page, bad) || !strings.Contains(page, good) {
		t.Errorf("after an instance left:\n%s", linesOf(page, "virga_client_peer"))
	}
}

func TestAnOpeningCircuitShows(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	get := getUser(newClient(t, o, backend(t, answering(500))))
	get.Fallback = func(context.Context, struct{}, error) (string, error) { return "guest", nil }
	for range 30 {
		if _, err := get.Call(t.Context(), struct{}{}); err != nil {
			t.Fatal(err)
		}
	}
	expectSeries(t, o,
		`virga_client_call_duration_seconds_count{callee="users",command="Users#Get",outcome="server-error"} 20`,
		`virga_client_call_duration_seconds_count{callee="users",command="Users#Get",outcome="short-circuited"} 10`,
		`virga_command_fallbacks_total{command="Users#Get",group="users",result="success"} 30`,
		`virga_breaker_state{command="Users#Get",group="users",state="open"} 1`,
		`virga_breaker_state{command="Users#Get",group="users",state="closed"} 0`,
		`virga_breaker_transitions_total{command="Users#Get",group="users",state="open"} 1`)
}

func TestHostsThatNameNoServiceMakeNoSeries(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	c := newClient(t, o, backend(t, answering(200)))
	for i := range 20 {
		if resp, err := c.RoundTrip(httptest.NewRequest(http.MethodGet, fmt.Sprintf("http://nobody%d/", i), nil)); err == nil {
			_ = resp.Body.Close()
			t.Fatal("an unknown service answered")
		}
	}
	expectSeries(t, o, `virga_client_call_duration_seconds_count{callee="UNKNOWN",command="UNKNOWN",outcome="no-instance"} 20`)
}

func TestRoutesThatShareANameAndAnAddressAreSummed(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	addr := backend(t, answering(404))
	c := newClient(t, o, addr)
	for _, timeout := range []time.Duration{time.Minute, time.Hour} {
		req := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/"}}
		resp, err := c.Forward(req, client.Route{Service: "legacy", URL: &url.URL{Scheme: "http", Host: addr}, ReadTimeout: timeout})
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
	}
	expectSeries(t, o,
		`virga_client_peer_picks_total{callee="legacy",peer="`+addr+`"} 2`,
		`virga_client_call_duration_seconds_count{callee="legacy",command="legacy",outcome="client-error"} 2`)
	if o.Watch(observe.Sources{Client: c}) == nil {
		t.Error("a second client was accepted")
	}
}

func TestMeasuringACallAllocatesNothing(t *testing.T) {
	hooks := newObserver(t, observe.Settings{}, observe.Options{}).ClientHooks()
	ctx, header := t.Context(), http.Header{}
	if n := testing.AllocsPerRun(100, func() {
		hooks.AttemptStart(ctx, successfulCall.Attempts[0], header)
		hooks.CallEnd(ctx, successfulCall)
	}); n != 0 || hooks.CallStart != nil || hooks.AttemptEnd != nil {
		t.Errorf("%v allocations", n)
	}
}
