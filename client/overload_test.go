package client_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/resilience"
)

func shedsLoad(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "1")
	httpapi.Refuse(w, httpapi.Overloaded)
}

func TestAnOverloadedInstanceIsLeftAlone(t *testing.T) {
	eachFront(t, func(t *testing.T, front string) {
		full, free := serve(t, shedsLoad), serve(t, echo)
		c := newCaller(t, client.Service{Servers: []string{full.addr, free.addr}, Balancer: inOrder, Retry: retries(2, 1)}, client.Options{})
		c.via(front, http.MethodPost, strings.NewReader("order")).want(t, http.StatusOK, "order")
		c.wantOutcomes("refused, answered")

		c = newCaller(t, client.Service{Servers: []string{full.addr}, Retry: retries(2, 2)}, client.Options{})
		if got := c.via(front, http.MethodGet, nil); got.status != http.StatusServiceUnavailable {
			t.Errorf("got %+v", got)
		}
		c.wantOutcomes("refused")
		c.wantIdle()
	})
}

func TestCallsMoveAwayFromAnOverloadedInstance(t *testing.T) {
	full, free := serve(t, shedsLoad), serve(t, echo)
	c := newCaller(t, client.Service{Servers: []string{full.addr, free.addr}}, client.Options{})
	for range 200 {
		c.post(strings.NewReader("order")).want(t, http.StatusOK, "order")
	}
	if hits := full.hits.Load(); hits > 50 {
		t.Errorf("the overloaded instance got %d of 200 calls", hits)
	}
}

func TestAnOverloadedFleetIsNeitherEjectedNorRetriedBeyondTheBudget(t *testing.T) {
	const calls = 600
	var servers []string
	var hits atomic.Int64
	for range 3 {
		servers = append(servers, serve(t, func(w http.ResponseWriter, r *http.Request) {
			hits.Add(1)
			shedsLoad(w, r)
		}).addr)
	}
	c := newCaller(t, client.Service{Servers: servers}, client.Options{})
	for i := range calls {
		if got := c.via([]string{"raw", "forward"}[i%2], http.MethodPost, nil); got.status != http.StatusServiceUnavailable {
			t.Fatalf("call %d got %+v", i, got)
		}
	}
	if got := hits.Load(); got > calls*3/2 || c.Stats()[0].Denied == 0 {
		t.Errorf("%d calls made %d requests, with %d retries denied", calls, got, c.Stats()[0].Denied)
	}
	for _, inst := range c.Stats()[0].Instances {
		if inst.Ejected || inst.Failures > 0 {
			t.Errorf("instance = %+v", inst)
		}
	}
}

func TestARefusalRunsTheFallbackButOpensNoCircuit(t *testing.T) {
	c, _ := typedService(t, client.Service{}, shedsLoad)
	get := typedGet[typedQuote](typedAPI(c, "quotes"))
	get.Fallback = func(_ context.Context, _ string, cause error) (typedQuote, error) {
		failure, _ := errors.AsType[*client.Error](cause)
		answer, ok := errors.AsType[*httpapi.Error](cause)
		if !ok || answer.Code != "overloaded" || failure.StatusCode() != http.StatusServiceUnavailable || failure.Breaker != resilience.Closed {
			return typedQuote{}, cause
		}
		return typedQuote{Price: -1}, nil
	}
	for range 300 {
		if quote, err := get.Call(t.Context(), "7"); err != nil || quote.Price != -1 {
			t.Fatalf("got %v, %v", quote, err)
		}
	}
}
