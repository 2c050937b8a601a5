package client_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// callerWith returns a caller whose service has an instance of Resilience4j's.
func callerWith(t *testing.T, s resilience.Settings, servers ...string) (*caller, *resilience.Set) {
	t.Helper()
	set, err := resilience.NewSet(resilience.Config{}, resilience.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	c := newCaller(t, client.Service{Servers: servers, Balancer: inOrder}, client.Options{Commands: set})
	if err := set.Update(resilience.Config{Instances: map[string]resilience.Settings{c.name: s}}); err != nil {
		t.Fatal(err)
	}
	return c, set
}

func hasStatus(err error, status int) bool {
	answer, ok := errors.AsType[interface {
		error
		StatusCode() int
	}](err)
	return ok && answer.StatusCode() == status
}

func TestACommandsRetryReplacesTheServices(t *testing.T) {
	t.Parallel()
	const wait = 5 * time.Millisecond
	only404 := func(err error) bool { return hasStatus(err, 404) }
	for _, tt := range []struct {
		name, method string
		handler      http.HandlerFunc
		on           func(error) bool
		attempts     int
	}{
		{"GET 200", "GET", answer(200, ""), nil, 1},
		{"GET 500", "GET", answer(500, ""), nil, 4},
		{"GET 404", "GET", answer(404, ""), nil, 1},
		{"GET listed 404", "GET", answer(404, ""), only404, 4},
		{"GET unlisted 503", "GET", answer(503, ""), only404, 1},
		{"POST 500", "POST", answer(500, ""), nil, 1},
		{"POST broken", "POST", testkit.HangUp, nil, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			eachFront(t, func(t *testing.T, front string) {
				retry := &resilience.Retry{Attempts: 4, Wait: resilience.Backoff{First: wait}, On: tt.on}
				c, set := callerWith(t, resilience.Settings{Retry: retry}, serve(t, tt.handler).addr, serve(t, tt.handler).addr)
				c.via(front, tt.method, strings.NewReader(""))
				call, counts := c.last(), set.Stats().Retries
				if front == "forward" {
					if len(call.Attempts) > 2 || len(counts) > 0 {
						t.Errorf("a proxy made %d attempts, and counted %v", len(call.Attempts), counts)
					}
					return
				}
				if len(call.Attempts) != tt.attempts || call.Duration < time.Duration(tt.attempts-1)*wait {
					t.Errorf("%d attempts took %v, want %d", len(call.Attempts), call.Duration, tt.attempts)
				}
				if len(counts) != 1 || counts[0].FailedAfterRetry != int64(tt.attempts/4) {
					t.Errorf("the counts are %+v", counts)
				}
				c.wantIdle()
			})
		})
	}
}

func TestACommandsWaitDelaysNoUnsentRequestAndOutlastsNoTimeout(t *testing.T) {
	t.Parallel()
	c, _ := callerWith(t, resilience.Settings{Timeout: time.Minute, Retry: &resilience.Retry{Attempts: 3, Wait: resilience.Backoff{First: time.Hour}}},
		stopped(t), serve(t, answer(500, "no")).addr)
	c.get().want(t, 500, "no")
	c.wantOutcomes("not sent, answered")
}

func TestABreakerIsToldTheStatus(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		w := resilience.DefaultSlidingWindow()
		w.Classify = func(err error, o resilience.Outcome) resilience.Outcome {
			if hasStatus(err, 429) {
				return resilience.Failure
			}
			return o
		}
		c, set := callerWith(t, resilience.Settings{Breaker: resilience.BreakerSettings{Sliding: &w}}, serve(t, answer(429, "")).addr)
		c.via(front, "GET", nil)
		// A proxy's clients must not be able to open its circuit.
		if got := set.Stats().Commands[0].Errors; (got == 1) != (front != "forward") {
			t.Errorf("the breaker counted %d failures", got)
		}
	})
}
