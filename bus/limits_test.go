package bus_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

func TestBusOutlivesAnErrorThatEndsItsConnection(t *testing.T) {
	t.Parallel()
	options := &natsserver.Options{Host: "127.0.0.1", Port: testkit.FreePort(t), NoSigs: true}
	srv := startNATS(t, options.Clone())
	config := newOrigin()
	r := config.join(t, srv.ClientURL(), "shop:1")
	notes := bus.NewTopic[string](r.Bus, "Note")
	var kept, stopped, late atomic.Int32
	subscribe := func(count *atomic.Int32) func() {
		stop, err := notes.Subscribe(func(context.Context, bus.Event, string) { count.Add(1) })
		must(t, err)
		return stop
	}
	subscribe(&kept)
	stop := subscribe(&stopped)

	for round, version := range []string{"v2", "v3"} {
		// Clients are not told of the new limit, and are cut off for passing it.
		options.MaxPayload = 8192 >> round
		must(t, srv.ReloadOptions(options.Clone()))
		before := r.Stats()
		config.Store(version)
		if err := notes.Publish(t.Context(), "", strings.Repeat("x", int(options.MaxPayload))); !errors.Is(err, bus.ErrDisconnected) {
			t.Fatalf("Publish = %v", err)
		}
		stop()
		stop = subscribe(&late)
		holds(t, version, r)
		testkit.Eventually(t, "the connection", func() bool { return r.Err() == nil && r.Stats().Reconnects > before.Reconnects })
		must(t, notes.Publish(t.Context(), "", "short"))
		testkit.Eventually(t, "the note", func() bool { return int(min(kept.Load(), late.Load())) == round+1 })
		if after := r.Stats(); after.Reconnects != before.Reconnects+1 || after.Sent != before.Sent+2 {
			t.Errorf("stats went from %+v to %+v", before, after)
		}
	}
	report, err := connect(t, srv.ClientURL(), "admin:1", bus.Options{}).Collect(t.Context(), "shop", bus.Expect{Instances: 1})
	if err != nil || len(report.Acks) != 1 || stopped.Load() != 0 {
		t.Errorf("report %+v, %v; %d notes for a stopped subscription", report, err, stopped.Load())
	}
}

// restricted connects as a user with these permissions.
func restricted(t *testing.T, p *natsserver.Permissions) *bus.Bus {
	url := serveNATS(t, &natsserver.Options{Users: []*natsserver.User{{Username: "bus", Password: "s3cret", Permissions: p}}})
	return connect(t, strings.Replace(url, "://", "://bus:s3cret@", 1), "shop:1", bus.Options{})
}

func TestRefusedSubscriptionIsAnError(t *testing.T) {
	t.Parallel()
	for want, b := range map[error]*bus.Bus{
		nats.ErrPermissionViolation: restricted(t, &natsserver.Permissions{
			Subscribe: &natsserver.SubjectPermission{Allow: []string{bus.DefaultSubject, bus.DefaultSubject + ".reminder"}},
		}),
		nats.ErrMaxSubscriptionsExceeded: connect(t, serveNATS(t, &natsserver.Options{MaxSubs: 2}), "shop:1", bus.Options{}),
	} {
		_, collect := b.Collect(t.Context(), "", bus.Expect{})
		_, watch := b.WatchAcks(func(bus.Ack) {})
		_, topic := bus.NewTopic[int](b, "PriceChanged").Subscribe(func(context.Context, bus.Event, int) {})
		for i, err := range []error{collect, watch, topic} {
			if !errors.Is(err, want) {
				t.Errorf("call %d: %v, want %v", i, err, want)
			}
		}
	}
}

func TestSubscriptionIsTakenOnceThereIsRoomAgain(t *testing.T) {
	t.Parallel()
	b := connect(t, serveNATS(t, &natsserver.Options{MaxSubs: 3}), "shop:1", bus.Options{})
	stop, err := b.WatchAcks(func(bus.Ack) {})
	must(t, err)
	if _, err := b.WatchAcks(func(bus.Ack) {}); err == nil {
		t.Error("a fourth subscription was taken")
	}
	stop()
	_, err = b.WatchAcks(func(bus.Ack) {})
	must(t, err)
}

func TestForbiddenRefreshIsNotKept(t *testing.T) {
	t.Parallel()
	b := restricted(t, &natsserver.Permissions{Publish: &natsserver.SubjectPermission{Deny: []string{bus.DefaultSubject}}})
	w := httptest.NewRecorder()
	b.RefreshHandler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	if body := w.Body.String(); w.Code != http.StatusBadGateway || !strings.Contains(body, "Permissions Violation") || b.Reminders() != 0 {
		t.Errorf("%d %s, with %d events kept", w.Code, body, b.Reminders())
	}
}

func TestLongRefusalFitsASmallPayloadLimitAndIsNotLogged(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	b := connect(t, serveNATS(t, &natsserver.Options{MaxPayload: 1024}), "shop:1", bus.Options{
		Logger:  slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Refresh: func(context.Context) (string, error) { return "v1", errors.New(strings.Repeat("bad <key> ", 500)) },
	})
	ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
	defer cancel()
	report, err := b.Collect(ctx, "", bus.Expect{Instances: 1})
	if err != nil || len(report.Acks) != 1 || !strings.HasPrefix(report.Acks[0].Error, "bad <key>") {
		t.Errorf("report %+v, %v", report, err)
	}
	if b.Close(); log.Len() > 0 {
		t.Errorf("the bus logged %.100s", &log)
	}
}

func TestCollectIgnoresWhatIsNoAnswer(t *testing.T) {
	t.Parallel()
	url := serve(t, server.Settings{}).URL()
	b := connect(t, url, "admin:1", bus.Options{})
	raw := rawClient(t, url)
	_, err := raw.Subscribe(bus.DefaultSubject+".ack.*", func(m *nats.Msg) {
		if len(m.Data) > 2 {
			_ = raw.Publish(m.Subject, []byte("{}"))
		}
	})
	must(t, err)
	must(t, raw.Flush())
	newOrigin().join(t, url, "shop:1")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
	defer cancel()
	if report, err := b.Collect(ctx, "", bus.Expect{Instances: 1}); err != nil || len(report.Acks) != 1 || len(report.Pending) != 0 {
		t.Errorf("report %+v, %v", report, err)
	}
}

func TestReportAfterABreakSaysThatItMayBeShort(t *testing.T) {
	t.Parallel()
	url := serve(t, server.Settings{}).URL()
	path := newLink(t, url)
	b := connect(t, path.addr, "admin:1", bus.Options{})
	r := newOrigin().join(t, url, "shop:1")
	release := r.block()
	ended := make(chan error, 1)
	go func() {
		_, err := b.Collect(t.Context(), "", bus.Expect{Instances: 1})
		ended <- err
	}()
	testkit.Eventually(t, "the receipt", func() bool { return b.Stats().Received >= 2 })
	path.cut()
	disconnected(t, b)
	path.mend()
	testkit.Eventually(t, "the connection", func() bool { return b.Refresh(t.Context(), "nobody") == nil })
	release()
	if err := <-ended; !errors.Is(err, bus.ErrDisconnected) {
		t.Errorf("Collect = %v", err)
	}
}
