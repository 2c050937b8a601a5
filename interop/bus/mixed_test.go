package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// testMixedFleet runs a Boot 3 service, a Boot 4 service, a Go service and virga's
// servers on one broker.
func testMixedFleet(t *testing.T, module service.Module, broker *server, keys ...string) {
	f := startFleet(t, module, keys)

	t.Run("starting Go programs refreshes no Java service", func(t *testing.T) {
		if got := f.refreshes(t); got["cart"]+got["stock"] != 0 {
			t.Errorf("got %v", got)
		}
	})
	for name, url := range map[string]string{"ledger": f.ledger.URL(), "cart": f.java["cart"].URL, "stock": f.java["stock"].URL} {
		t.Run("busrefresh on "+name, func(t *testing.T) {
			f.expectRefresh(t, func() { post(t, url+"/actuator/busrefresh", "") }, "cart", "stock")
		})
	}
	for name, url := range map[string]string{"virga": f.config, "Boot 3": f.java["cart"].URL, "Boot 4": f.java["stock"].URL} {
		t.Run("a hook on "+name, func(t *testing.T) {
			f.expectRefresh(t, func() { push(t, url, "application.yml") }, "cart", "stock")
			f.expectRefresh(t, func() { push(t, url, "cart.yml", "ledger.properties") }, "cart")
		})
	}
	t.Run("acknowledgements", f.testAcknowledgements)
	t.Run("destinations", f.testDestinations)
	t.Run("own events", f.testOwnEvents)
	t.Run("repeats do not refresh Java", f.testRepeats)
	t.Run("Java logs no error", func(t *testing.T) {
		for name, app := range f.java {
			if line := regexp.MustCompile(`.* ERROR .*`).FindString(app.Log.String()); line != "" {
				t.Errorf("%s: %s", name, line)
			}
		}
	})
	t.Run("restart", func(t *testing.T) { f.testRestart(t, broker) })
}

func (f *fleet) testAcknowledgements(t *testing.T) {
	out, err := f.command(t, "bus refresh --json --expect 4").Output()
	must(t, err)
	var report bus.Report
	must(t, json.Unmarshal(out, &report))
	var names []string
	for _, ack := range report.Acks {
		name, _, _ := strings.Cut(ack.Origin, ":")
		names = append(names, name)
	}
	if got := strings.Join(names, " "); got != "cart ledger probe stock" {
		t.Fatalf("acknowledged by %s", got)
	}
	// Boot 4 reads no ackId, not even from Boot 3.
	for name, id := range map[string]string{"cart": report.Acks[0].AckID, "stock": `\S+`} {
		traced := regexp.MustCompile("ack " + f.ledger.Bus().ID() + " " + id + " RefreshRemoteApplicationEvent")
		eventually(t, name+" to trace ledger's acknowledgement", func() bool { return traced.MatchString(f.journal(name)) })
	}
	const want = `"services":[{"service":"cart","acks":1,"refused":0,"of":0},{"service":"ledger","acks":1,"refused":0,"of":1},` +
		`{"service":"probe","acks":1,"refused":0,"of":0},{"service":"stock","acks":1,"refused":0,"of":0}]`
	eventually(t, "the dashboard to count them", func() bool {
		_, view := testkit.Answer(http.Get(f.dashboard + "/api/view?page=config&q=virga"))
		return strings.Contains(view, want)
	})
}

// A Go instance with an id like a Java one's must be reached by the same destinations.
func (f *fleet) testDestinations(t *testing.T) {
	for name, app := range f.java {
		port := strconv.Itoa(app.Port)
		twin := subscribe(t, join(t, f.module, bus.Settings{ID: bus.NewID(name, app.Port, "eu", "prod")}, f.keys...).Bus)
		destinations := []string{
			"*", "**", name, strings.ToUpper(name), name[:2], name[:2] + "*", "?" + name[1:], "other", name + ":**", name + ":*",
			name + ":eu", name + ":prod", name + ":eu,prod", name + ":us", "*:prod", "**:prod", "*:*:" + port + ":*",
			name + ":eu:" + port, name + ":eu:" + port + ":**", name + ":eu:1:**", "**:" + port + ":*", "",
		}
		for i, destination := range destinations {
			must(t, prices(f.probe.Bus).Publish(t.Context(), destination, priceChanged{name, i}))
		}
		eventually(t, "the last event", func() bool { return twin.has(priceChanged{name, len(destinations) - 1}) })
		f.settle(t)
		journal := f.journal(name)
		for i, destination := range destinations {
			java, virga := strings.Contains(journal, fmt.Sprintf("price %s %d\n", name, i)), twin.has(priceChanged{name, i})
			if java != virga {
				t.Errorf("%q reaches %s: %v, and its twin: %v", destination, name, java, virga)
			}
		}
	}
}

func (f *fleet) testOwnEvents(t *testing.T) {
	before, received := f.refreshes(t), subscribe(t, f.ledger.Bus())
	for name, app := range f.java {
		post(t, app.URL+"/price?cents=450&sku="+name, "")
		eventually(t, "an event from "+name, func() bool { return received.has(priceChanged{name, 450}) })
	}
	// Java has no classes for these.
	must(t, bus.NewTopic[[]int](f.probe.Bus, "a list, 早安").Publish(t.Context(), "", []int{1}))
	must(t, bus.NewTopic[map[string]int](f.probe.Bus, "StockEvent").Publish(t.Context(), "", map[string]int{"event": 1, "source": 2}))
	if after := f.refreshes(t); !maps.Equal(before, after) {
		t.Errorf("the Java services had refreshed %v times, and now %v", before, after)
	}
	if stats := f.ledger.Bus().Stats(); stats.Malformed != 0 {
		t.Errorf("got %+v", stats)
	}
}

func (f *fleet) testRepeats(t *testing.T) {
	f.expectRefresh(t, func() {
		must(t, f.probe.Refresh(t.Context(), "**:*"))
		// Only a repeat can reach an instance that joins later.
		late := join(t, f.module, bus.Settings{ID: "late:1:a"}, f.keys...)
		eventually(t, "a repeat", func() bool { return late.Stats().Received > 0 })
	}, "cart", "stock")
}

func (f *fleet) testRestart(t *testing.T, broker *server) {
	broker.Stop()
	eventually(t, "ledger to notice", func() bool { return f.ledger.Bus().Err() != nil })
	arrived := f.commit(t)
	if err := prices(f.ledger.Bus()).Publish(t.Context(), "", priceChanged{}); !errors.Is(err, bus.ErrDisconnected) {
		t.Errorf("Publish = %v, want ErrDisconnected", err)
	}
	broker.Start()
	eventually(t, "ledger to catch up, though no event was sent", arrived)
	f.expectRefresh(t, func() { post(t, f.java["stock"].URL+"/actuator/busrefresh", "") }, "cart", "stock")
	f.expectRefresh(t, func() { post(t, f.ledger.URL()+"/actuator/busrefresh", "") }, "cart", "stock")
}
