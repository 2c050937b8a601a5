package dashboard

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/telemetry/errtext"
)

const (
	maxRefreshes = 20
	maxAcks      = 10_000 // of one refresh
)

// Refreshes holds the latest refresh events on a bus, and who acknowledged them.
// It is all that the dashboard knows of the configuration of Spring's instances.
// The zero value is ready, and safe for concurrent use.
type Refreshes struct {
	mu     sync.Mutex
	events []*heardRefresh // the oldest first
}

type heardRefresh struct {
	id, origin, destination string
	at                      time.Time
	answered                map[string]bool // by bus id
	services                map[string]acknowledgements
}

// A refresh is one event as the page shows it.
type refresh struct {
	ID          string             `json:"id"`
	Origin      string             `json:"origin"`
	Destination string             `json:"destination"`
	At          int64              `json:"at"`
	Services    []acknowledgements `json:"services"`
}

// acknowledgements are those of one service. Of is how many instances it has in the
// registry now.
type acknowledgements struct {
	Service string `json:"service"`
	Acks    int    `json:"acks"`
	Refused int    `json:"refused"`
	Of      int    `json:"of"`
}

// AddEvent records a refresh event.
func (rs *Refreshes) AddEvent(e bus.Event) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.find(e.ID, e.Destination).origin = application(e.Origin)
}

// AddAck records an answer, which may arrive before its event.
func (rs *Refreshes) AddAck(ack bus.Ack) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r, id := rs.find(ack.AckID, ack.AckDestination), digest(ack.Origin)
	if r.answered[id] || len(r.answered) == maxAcks {
		return
	}
	r.answered[id] = true
	name := application(ack.Origin)
	before := r.services[name]
	r.services[name] = acknowledgements{Service: name, Acks: before.Acks + 1, Refused: before.Refused + one(ack.Error != "")}
}

// find returns the event with the given id, and adds it if it is new.
func (rs *Refreshes) find(id, destination string) *heardRefresh {
	id = digest(id)
	if i := slices.IndexFunc(rs.events, func(r *heardRefresh) bool { return r.id == id }); i >= 0 {
		return rs.events[i]
	}
	r := &heardRefresh{
		id: id, destination: errtext.Text(destination), at: time.Now(),
		answered: map[string]bool{}, services: map[string]acknowledgements{},
	}
	rs.events = append(rs.events[max(0, len(rs.events)+1-maxRefreshes):], r)
	return r
}

// application returns the name in a bus id, as the registry's names are written here.
func application(id string) string {
	name, _, _ := strings.Cut(id, ":")
	return errtext.Text(strings.ToLower(name))
}

// list returns the events that q finds, the latest first.
func (rs *Refreshes) list(s *snapshot, q query) *list[refresh] {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	events := slices.Clone(rs.events)
	slices.Reverse(events)
	return pick(events, maxRefreshes, func(r *heardRefresh) bool {
		return q.finds(slices.AppendSeq([]string{r.origin, r.destination}, maps.Keys(r.services))...)
	}, func(r *heardRefresh) refresh {
		shown := refresh{ID: r.id, Origin: r.origin, Destination: r.destination, At: r.at.UnixMilli(), Services: []acknowledgements{}}
		for _, name := range head(slices.Sorted(maps.Keys(r.services)), maxRows) {
			acks := r.services[name]
			if svc := s.byName[name]; svc != nil {
				acks.Of = svc.Instances
			}
			shown.Services = append(shown.Services, acks)
		}
		return shown
	})
}
