package bus

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"testing"
	"time"
	"unicode/utf8"
)

func TestDestinations(t *testing.T) {
	b := &Bus{aliases: aliases("shop:dev,db:8080:ab12", []string{"common"})}
	for want, destinations := range map[bool][]string{
		true:  {"", " ", "*", "**", "shop", "shop:**", "sh?p", "shop:dev", "*:db", "shop:8080", "shop:dev,db:8080:ab12", "common", "**:ab12"},
		false: {"Shop", "sho", "shop-business", "shop:prod", "shop:8081", "shop:dev:8080"},
	} {
		for _, destination := range destinations {
			e, err := b.newEvent(refreshType, destination)
			if got, _ := b.addressed(e); got != want || err != nil {
				t.Errorf("%q: %v, %v; want %v", destination, got, err, want)
			}
		}
	}
}

func TestFewOfALargeFleetRepeatAnEvent(t *testing.T) {
	const latency = 50 * time.Millisecond
	var turns []time.Time
	now := time.Now()
	for range 500 {
		r := reminder{created: now}
		r.reschedule(now)
		turns = append(turns, r.due)
	}
	heardAt := slices.MinFunc(turns, time.Time.Compare).Add(latency)
	if n := len(slices.DeleteFunc(turns, heardAt.Before)); n > 25 {
		t.Errorf("%d instances repeat before hearing the first", n)
	}
}

func TestRemindersEndUnlessUnsent(t *testing.T) {
	now, rs := time.Now(), newReminders()
	rs.own(Event{ID: "1", Destination: "unsent"}, now)
	rs.received(Event{ID: "2", Destination: "unsent"}, true, true, now)
	rs.received(Event{ID: "3", Destination: "heard"}, true, true, now)
	send, _ := rs.due(now.Add(reminderLifetime + time.Second))
	if len(send) != 1 || send[0].event.ID != "1" {
		t.Errorf("due: %+v", send)
	}
}

func FuzzUnwrap(f *testing.F) {
	f.Add([]byte(`{"id":"1","type":"T","sku":"tea"}`))
	f.Add([]byte(`{"id":"1","payload":{"ID":2}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, content, err := unwrap(data)
		if err != nil {
			return
		}
		content, _ = json.Marshal(json.RawMessage(content))
		if again, _, err := unwrap(wrap(e, content)); err != nil || again != e {
			t.Errorf("%+v came back as %+v, %v", e, again, err)
		}
	})
}

func FuzzDestination(f *testing.F) {
	for _, destination := range []string{"", "shop", "shop:8080", "sh?p:**", "**:ab12", "{name:[a-z]+}", "{", " : "} {
		f.Add(destination, "shop")
	}
	plain := regexp.MustCompile(`^[\w.-]{1,200}$`)
	f.Fuzz(func(t *testing.T, destination, app string) {
		if !plain.MatchString(app) {
			app = "shop"
		}
		b := &Bus{aliases: aliases(app+":dev,db:8080:ab12", nil)}
		e, err := b.newEvent(refreshType, destination)
		if err != nil {
			if !errors.Is(err, ErrDestination) {
				t.Fatalf("%q: %v", destination, err)
			}
			return
		}
		mine, err := b.addressed(e)
		if err != nil || plain.MatchString(destination) && mine != (destination == app) {
			t.Fatalf("%q addresses %s: %v, %v", destination, app, mine, err)
		}
		// The fleet reads a destination as its sender does.
		heard, err := decodeEvent(encode(e))
		if again, _ := b.addressed(heard); err != nil || utf8.ValidString(destination) && again != mine {
			t.Fatalf("%q was heard as %q, %v", e.Destination, heard.Destination, err)
		}
	})
}
