// Package bus tests the bus on real brokers, beside Spring Cloud Bus.
package bus

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// maxWait is long, since Java takes many seconds to notice that a broker is back.
const maxWait = 2 * time.Minute

func TestMain(m *testing.M) { testkit.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(maxWait); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// A member is a bus that counts its refreshes.
type member struct {
	*bus.Bus
	refreshes atomic.Int64
}

// connect joins a fleet on the transport that module makes of the keys.
func connect(t *testing.T, module service.Module, s bus.Settings, keys ...string) (*member, error) {
	t.Helper()
	config, err := configcenter.Parse("application.properties", strings.Join(keys, "\n"))
	must(t, err)
	transport, err := module.Bus(service.Env{Config: config})
	must(t, err)
	m := new(member)
	m.Bus, err = bus.Connect(s, bus.Options{Transport: transport, Refresh: func(context.Context) (string, error) {
		m.refreshes.Add(1)
		return "", nil
	}})
	if err == nil {
		t.Cleanup(m.Close)
	}
	return m, err
}

// join is connect for a broker that is up and accepts the keys.
func join(t *testing.T, module service.Module, s bus.Settings, keys ...string) *member {
	t.Helper()
	m, err := connect(t, module, s, keys...)
	must(t, err)
	must(t, m.Err())
	eventually(t, "the first refresh", func() bool { return m.refreshes.Load() > 0 })
	return m
}

func newFleet() bus.Settings { return bus.Settings{Subject: "fleet-" + rand.Text()} }

// expectRoundTrip checks that m receives what it sends.
func expectRoundTrip(t *testing.T, m *member) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), maxWait)
	defer cancel()
	report, err := m.Collect(ctx, m.ID(), bus.Expect{Instances: 1, Quiet: time.Millisecond})
	if err != nil || len(report.Acks) != 1 {
		t.Errorf("Collect = %+v, %v", report, err)
	}
}

// A login is a set of keys, and a part of the error that they cause, if any.
type login struct {
	keys    []string
	refusal string
}

func testLogins(t *testing.T, module service.Module, logins map[string]login) {
	for name, l := range logins {
		t.Run(name, func(t *testing.T) {
			if l.refusal == "" {
				expectRoundTrip(t, join(t, module, newFleet(), l.keys...))
				return
			}
			_, err := connect(t, module, newFleet(), l.keys...)
			if err == nil || !strings.Contains(err.Error(), l.refusal) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("Connect = %v, want %q and no password", err, l.refusal)
			}
		})
	}
}
