package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	errBoom  = errors.New("boom")
	prefixes atomic.Int64
)

// unique returns a name that no hystrix-go circuit has, even under -count.
func unique() string { return fmt.Sprintf("t%d/", prefixes.Add(1)) }

func newSet(t *testing.T, config resilience.Config, options resilience.Options) *resilience.Set {
	t.Helper()
	options.CircuitPrefix = unique()
	set, err := resilience.NewSet(config, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set
}

// emptySet returns a Set with no configuration.
func emptySet(t *testing.T) *resilience.Set {
	t.Helper()
	return newSet(t, resilience.Config{}, resilience.Options{})
}

// define declares a command whose breaker is native unless spec says otherwise.
func define(t *testing.T, set *resilience.Set, spec resilience.Spec) resilience.Command[string] {
	t.Helper()
	spec.Defaults.Breaker.Kind = resilience.Native
	c, err := set.Define(spec)
	if err != nil {
		t.Fatal(err)
	}
	return resilience.For[string](c)
}

func command(t *testing.T, s resilience.Settings) resilience.Command[string] {
	t.Helper()
	return define(t, emptySet(t), resilience.Spec{Name: "quotes", Settings: s})
}

func succeed(context.Context) (string, error) { return "real", nil }
func fail(context.Context) (string, error)    { return "", errBoom }

func hang(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func spare(context.Context, error) (string, error) { return "spare", nil }

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantIs(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("error = %v, want it to match %v", err, target)
		}
	}
}
