package bus_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

func subscribe[T any](t *testing.T, b *bus.Bus, kind string) (next func() T) {
	got := make(chan T, 16)
	stop, err := bus.NewTopic[T](b, kind).Subscribe(func(_ context.Context, _ bus.Event, v T) { got <- v })
	must(t, err)
	t.Cleanup(stop)
	return func() (v T) {
		t.Helper()
		select {
		case v = <-got:
		case <-time.After(testkit.MaxWait):
			t.Fatal("no event")
		}
		return v
	}
}

func roundTrip[T any](t *testing.T, b *bus.Bus, value T) {
	t.Helper()
	kind := reflect.TypeFor[T]().String()
	next := subscribe[T](t, b, kind)
	must(t, bus.NewTopic[T](b, kind).Publish(t.Context(), "", value))
	if got := next(); !reflect.DeepEqual(got, value) {
		t.Errorf("sent %#v, got %#v", value, got)
	}
}

func TestAnyValueArrivesIntact(t *testing.T) {
	t.Parallel()
	b := connect(t, serve(t, server.Settings{}).URL(), "cart:1:a", bus.Options{})
	type clashing struct {
		ID   int64
		Type string `json:"type"`
	}
	type omitted struct {
		ID  string `json:"id,omitempty"`
		SKU string
	}
	roundTrip(t, b, clashing{9007199254740993, "mine"})
	roundTrip(t, b, omitted{SKU: "早安"})
	roundTrip(t, b, map[string]string{"a": "b"})
	roundTrip(t, b, map[string]int{"payload": 1})
	roundTrip(t, b, struct{}{})
	roundTrip(t, b, []int{1, 2})
	roundTrip(t, b, struct{ TTL time.Duration }{90 * time.Second})
	roundTrip(t, b, (*int)(nil))

	if err := bus.NewTopic[string](b, "Big").Publish(t.Context(), "", strings.Repeat("x", 2<<20)); err == nil {
		t.Error("an event over the server's limit was accepted")
	}
}

func TestTopicsAndDestinationsKeepEventsApart(t *testing.T) {
	t.Parallel()
	b := connect(t, serve(t, server.Settings{}).URL(), "cart:1:a", bus.Options{})
	_, err := bus.NewTopic[string](b, ">").Subscribe(func(context.Context, bus.Event, string) { panic("oops") })
	must(t, err)
	next := subscribe[string](t, b, ">")

	must(t, bus.NewTopic[string](b, "Other").Publish(t.Context(), "", "another type"))
	must(t, bus.NewTopic[string](b, ">").Publish(t.Context(), "stock", "another service"))
	must(t, bus.NewTopic[[]int](b, ">").Publish(t.Context(), "", []int{7}))
	must(t, bus.NewTopic[string](b, ">").Publish(t.Context(), "cart", "mine"))
	if got := next(); got != "mine" {
		t.Errorf("received %q", got)
	}
}

func TestATopicWithNoBusIsDisconnected(t *testing.T) {
	topic := bus.NewTopic[int](nil, "Counted")
	stop, err := topic.Subscribe(func(context.Context, bus.Event, int) { t.Error("an event arrived") })
	must(t, err)
	defer stop()
	if err := topic.Publish(t.Context(), "", 1); !errors.Is(err, bus.ErrDisconnected) {
		t.Errorf("got %v", err)
	}
}
