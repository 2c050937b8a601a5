package bus_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

func (o *origin) fleet(t testing.TB, url string, n int) (fleet []*replica) {
	for i := range n {
		fleet = append(fleet, o.start(t, url, fmt.Sprintf("ledger:8080:%s-%d", url[len(url)-5:], i)))
	}
	holds(t, o.Load().(string), fleet...)
	return fleet
}

func TestEachReplicaRefreshesOnce(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	url, o := serve(t, server.Settings{}).URL(), newOrigin()
	fleet := o.fleet(t, url, 3)
	reminders, err := rawClient(t, url).SubscribeSync("springCloudBus.reminder")
	must(t, err)

	o.Store("v2")
	must(t, fleet[0].Refresh(t.Context(), ""))
	holds(t, "v2", fleet...)
	for range 2 {
		_, err = reminders.NextMsg(testkit.MaxWait)
		must(t, err)
	}
	for _, r := range fleet {
		if n := r.refreshes.Load(); n != 2 {
			t.Errorf("%s refreshed %d times, want once on connecting and once for the event", r.ID(), n)
		}
	}
}

func TestCutOffAndSlowReplicasReachTheNewestVersion(t *testing.T) {
	t.Parallel()
	url, o := serve(t, server.Settings{}).URL(), newOrigin()
	link := newLink(t, url)
	near, far := o.fleet(t, url, 3), o.fleet(t, link.addr, 2)
	all := slices.Concat(near, far)

	link.cut()
	o.Store("v2")
	must(t, near[0].Refresh(t.Context(), "ledger"))
	holds(t, "v2", near...)
	link.mend()
	holds(t, "v2", far...)

	slow := near[1]
	release := slow.block()
	for _, version := range []string{"v3", "v4", "v5"} {
		o.Store(version)
		must(t, near[0].Refresh(t.Context(), "ledger"))
		testkit.Eventually(t, "the slow refresh to start", func() bool { return slow.refreshes.Load() == 3 })
	}
	release()
	holds(t, "v5", all...)

	report, err := near[0].Collect(t.Context(), "", bus.Expect{Instances: 5})
	must(t, err)
	if len(report.Acks) != 5 || slices.ContainsFunc(report.Acks, func(a bus.Ack) bool { return a.Version != "v5" }) {
		t.Errorf("report: %+v", report)
	}
}

func TestBurstIsMergedAndEveryEventAnswered(t *testing.T) {
	t.Parallel()
	url, o := serve(t, server.Settings{}).URL(), newOrigin()
	r := o.join(t, url, "ledger:1:a")
	var acks atomic.Int64
	stop, err := r.WatchAcks(func(bus.Ack) { acks.Add(1) })
	must(t, err)
	defer stop()

	release := r.block()
	for range 200 {
		must(t, r.Refresh(t.Context(), ""))
	}
	release()
	testkit.Eventually(t, "200 answers", func() bool { return acks.Load() == 200 })
	if n := r.refreshes.Load() - 1; n > 2 {
		t.Errorf("%d refreshes for one burst", n)
	}
}

func TestCutOffPublisherSendsLater(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	url, o := serve(t, server.Settings{}).URL(), newOrigin()
	r, link := o.join(t, url, "ledger:1:a"), newLink(t, url)
	publisher := connect(t, link.addr, "config:1:a", bus.Options{})
	link.cut()
	disconnected(t, publisher)

	o.Store("v2")
	if err := publisher.Refresh(t.Context(), "ledger"); !errors.Is(err, bus.ErrDisconnected) {
		t.Fatalf("Refresh while cut off: %v", err)
	}
	w := httptest.NewRecorder()
	publisher.RefreshHandler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/?destination=other", nil))
	if w.Code != http.StatusServiceUnavailable {
		t.Errorf("handler while cut off: %d", w.Code)
	}
	link.mend()
	holds(t, "v2", r)
}

func TestServerDownAtStart(t *testing.T) {
	t.Parallel()
	link, o := newLink(t, serve(t, server.Settings{}).URL()), newOrigin()
	link.cut()
	r := o.start(t, link.addr, "ledger:1:a")
	if err := r.Err(); !errors.Is(err, bus.ErrDisconnected) {
		t.Fatalf("Err: %v", err)
	}
	link.mend()
	holds(t, "v1", r)
	o.Store("v2")
	must(t, connect(t, link.addr, "cli", bus.Options{}).Refresh(t.Context(), ""))
	holds(t, "v2", r)
}

func TestSplitClusterCatchesUpAfterTheSenderHasLeft(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	east, o := serve(t, server.Settings{ClusterPort: -1}), newOrigin()
	route := newLink(t, east.ClusterAddr())
	route.cut()
	west := serve(t, server.Settings{ClusterPort: -1, Peers: []string{route.addr}})
	heard, missed := o.join(t, east.URL(), "ledger:1:east"), o.join(t, west.URL(), "ledger:1:west")

	o.Store("v2")
	sender := connect(t, east.URL(), "cli", bus.Options{})
	must(t, sender.Refresh(t.Context(), "ledger"))
	sender.Close()
	holds(t, "v2", heard)
	holds(t, "v1", missed)

	route.mend()
	holds(t, "v2", missed)
	if n := missed.Stats().Reconnects; n != 0 {
		t.Errorf("caught up by reconnecting %d times", n)
	}
}

func TestThreeNodeClusterSurvivesLosingOne(t *testing.T) {
	t.Parallel()
	s := server.Settings{ClusterPort: -1, Username: "bus", Password: "p@ss/:w,rd"}
	nodes := []*server.Server{serve(t, s)}
	s.Peers = []string{nodes[0].ClusterAddr()}
	nodes = append(nodes, serve(t, s), serve(t, s))
	var fleet []*replica
	o := newOrigin()
	for i, node := range nodes {
		testkit.Eventually(t, "a full mesh", func() bool { return node.Stats().Peers == 2 })
		url := strings.Replace(node.URL(), "://", "://bus:p%40ss%2F%3Aw%2Crd@", 1)
		fleet = append(fleet, o.join(t, url, fmt.Sprint("ledger:1:", i)))
	}
	o.Store("v2")
	must(t, fleet[1].Refresh(t.Context(), ""))
	holds(t, "v2", fleet...)

	nodes[0].Close()
	o.Store("v3")
	must(t, fleet[2].Refresh(t.Context(), ""))
	holds(t, "v3", fleet...)
}

func TestReportHasRefusalsAndStragglers(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	url, o := serve(t, server.Settings{}).URL(), newOrigin()
	o.join(t, url, "a:1:x")
	o.join(t, url, "b:1:x").set(func(context.Context) error { return errors.New("fee: banana") })
	o.join(t, url, "c:1:x").set(func(context.Context) error { panic("oops") })
	o.join(t, url, "d:1:x").block()

	o.Store("v2")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	report, err := connect(t, url, "cli", bus.Options{}).Collect(ctx, "", bus.Expect{Instances: 3})
	must(t, err)
	lines := []string{fmt.Sprint(report.Pending)}
	for _, a := range report.Acks {
		lines = append(lines, fmt.Sprintf("%s=%s(%s)", a.Origin, a.Version, a.Error))
	}
	got := strings.Join(lines, " ")
	if want := "[d:1:x] a:1:x=v2() b:1:x=v1(fee: banana) c:1:x=(refresh panicked: oops)"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFailedRefreshIsRetried(t *testing.T) {
	t.Parallel()
	o := newOrigin()
	r := o.join(t, serve(t, server.Settings{}).URL(), "ledger:1:a")
	r.set(func(context.Context) error {
		r.during.Store(nil)
		return errors.New("the config server is down")
	})
	o.Store("v2")
	must(t, r.Refresh(t.Context(), ""))
	holds(t, "v2", r)
}

func TestAnswersGoOnlyToThoseWhoAsk(t *testing.T) {
	t.Parallel()
	url := serve(t, server.Settings{}).URL()
	fleet := newOrigin().fleet(t, url, 40)
	report, err := connect(t, url, "cli", bus.Options{}).Collect(t.Context(), "", bus.Expect{Instances: len(fleet)})
	must(t, err)
	if len(report.Acks) != len(fleet) {
		t.Errorf("%d answers from %d instances", len(report.Acks), len(fleet))
	}
	if n := fleet[0].Stats().Received; n > 10 {
		t.Errorf("one instance received %d messages", n)
	}
}

func TestSpringShapesOnTheWire(t *testing.T) {
	t.Parallel()
	url := serve(t, server.Settings{}).URL()
	r, nc := newOrigin().join(t, url, "ledger:1:a"), rawClient(t, url)
	acks, err := nc.SubscribeSync("springCloudBus.ack.*")
	must(t, err)
	junk := []string{"", "{", "[]", `{"type":"RefreshRemoteApplicationEvent","id":"1","destinationService":"{"}`}
	for _, data := range append(junk, `{"type":"RefreshRemoteApplicationEvent","timestamp":1,
		"originService":"java:1:b","destinationService":"ledger:**","id":"a b.*>"}`) {
		must(t, nc.Publish("springCloudBus", []byte(data)))
	}
	var ack map[string]any
	for ack["type"] != "AckRemoteApplicationEvent" {
		m, err := acks.NextMsg(testkit.MaxWait)
		must(t, err)
		must(t, json.Unmarshal(m.Data, &ack))
	}
	for field, want := range map[string]string{
		"originService": "ledger:1:a", "destinationService": "**", "version": "v1",
		"ackId": "a b.*>", "ackDestinationService": "ledger:**",
		"event": "org.springframework.cloud.bus.event.RefreshRemoteApplicationEvent",
	} {
		if ack[field] != want {
			t.Errorf("%s is %v, want %s", field, ack[field], want)
		}
	}
	if n := r.Stats().Malformed; n != uint64(len(junk)) {
		t.Errorf("%d malformed messages counted, want %d", n, len(junk))
	}
}

func TestRefreshHandler(t *testing.T) {
	t.Parallel()
	var (
		mu    sync.Mutex
		heard string
	)
	b := connect(t, serve(t, server.Settings{}).URL(), "ledger:1:a", bus.Options{Hooks: bus.Hooks{Heard: func(e bus.Event) {
		mu.Lock()
		defer mu.Unlock()
		heard = e.Destination
	}}})
	mux := http.NewServeMux()
	mux.Handle("/r", b.RefreshHandler())
	mux.Handle("/r/{destination...}", b.RefreshHandler())
	for request, want := range map[string]string{
		"POST /r":                       "204 **",
		"POST /r/shop/8080":             "204 shop:8080:**",
		"POST /r?destination=shop:**":   "204 shop:**",
		"POST /r/shop?wait":             "200 shop:**",
		"POST /r?destination=%7B":       "400 ",
		"POST /r?destination=shop%zzzz": "400 ",
		"GET /r":                        "405 ",
	} {
		heard = ""
		method, target, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(method, target, nil))
		if got := fmt.Sprint(w.Code, " ", heard); got != want {
			t.Errorf("%s: %q, want %q", request, got, want)
		}
	}
}
