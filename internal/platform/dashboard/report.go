package dashboard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
)

// The limits on one answer. What is past maxItems in a list is left out.
const (
	maxAnswer     = 4 << 20
	maxValues     = 200_000 // since a short value can decode to a large struct
	maxItems      = 2000
	maxAttempts   = 20
	maxRouteParts = 20
	maxChecks     = 100
	maxMillis     = 1e12
)

var errForeign = errors.New("not what the endpoint should answer")

// A source is what a report was made from. Only a virga service's state has
// calls, configuration and routes.
type source uint8

const (
	fromState    source = iota
	fromStream          // has only circuits, and no totals
	fromActuator        // has health, and may have circuits and requests
	fromGreeting        // has only pauses
)

// A report is an instance's state, made safe to keep and to add up.
type report struct {
	telemetry.Instance
	received time.Time
	source   source
	// note says what its source leaves out.
	note string
	// lookedUp are the traces that Traced answers for.
	lookedUp []string
	// circuitFlows and serviceFlows are the rates of Circuits and Services.
	circuitFlows, serviceFlows []flow
	servedFlow                 flow
	// lastCalled is when it last called each service, and distrusts has the peers that
	// have served it badly since the report before.
	lastCalled map[string]time.Time
	distrusts  map[pair]bool
}

func readState(body io.Reader) (*report, error) {
	r := &report{}
	if err := readJSON(body, &r.Instance); err != nil {
		return nil, err
	}
	if r.Started.IsZero() || r.Now.IsZero() {
		return nil, errForeign
	}
	r.received = time.Now()
	r.bound()
	return r, nil
}

func readJSON(body io.Reader, into any) error {
	data, err := io.ReadAll(io.LimitReader(body, maxAnswer+1))
	switch {
	case err != nil:
		return err
	case len(data) > maxAnswer || bytes.Count(data, []byte{','}) > maxValues:
		return fmt.Errorf("it is over %d MiB or %d values", maxAnswer>>20, maxValues)
	case json.Unmarshal(data, into) != nil:
		return errForeign
	}
	return nil
}

// bound cuts lists and texts to length, and keeps numbers where sums of them
// stay finite.
func (r *report) bound() {
	cut(&r.Role, &r.Health.Status, &r.Config.Version, &r.Config.Refused, &r.Config.Unreachable)
	each(&r.Config.ChangedKeys, maxRouteParts, func(key *string) { cut(key) })
	clamp(&r.Paused)
	components := map[string]telemetry.Component{}
	for _, name := range head(slices.Sorted(maps.Keys(r.Health.Components)), maxChecks) {
		c := r.Health.Components[name]
		cut(&c.Status, &c.Error)
		components[errtext.Text(name)] = c
	}
	r.Health.Components = components

	each(&r.Circuits, maxItems, func(c *telemetry.Circuit) {
		cut(&c.Name, &c.Group, &c.State)
		clamp(&c.Window, &c.Waited, &c.Latency.Mean, &c.Latency.P99)
	})
	each(&r.Services, maxItems, func(s *telemetry.Service) {
		cut(&s.Name, &s.URL)
		each(&s.Peers, maxItems, func(p *telemetry.Peer) {
			p.ID, p.Zone = "", "" // the registry has them
			cut(&p.Address)
			clamp(&p.Latency)
		})
	})
	each(&r.Routes, maxItems, func(route *telemetry.Route) {
		cut(&route.ID, &route.Path, &route.Location)
		each(&route.Predicates, maxRouteParts, func(text *string) { cut(text) })
		each(&route.Filters, maxRouteParts, func(text *string) { cut(text) })
	})
	each(&r.Calls, maxItems, boundCall)
	each(&r.Traced, maxRows, boundCall)
}

func boundCall(c *telemetry.Call) {
	cut(&c.Service, &c.Command, &c.Method, &c.Route, &c.Outcome, &c.Cause, &c.Fallback, &c.FallbackError, &c.TraceID)
	clamp(&c.Duration, &c.Deadline)
	c.Count = min(max(c.Count, 1), maxMillis)
	each(&c.Attempts, maxAttempts, func(a *telemetry.Attempt) {
		cut(&a.Instance, &a.Outcome, &a.Error)
		clamp(&a.Start, &a.Duration)
	})
}

// local converts a time on the instance's clock to Unix milliseconds on ours.
func (r *report) local(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return r.received.Add(min(t.Sub(r.Now), 0)).UnixMilli()
}

func head[T any](list []T, most int) []T { return list[:min(len(list), most)] }

func each[T any](list *[]T, most int, bound func(*T)) {
	if len(*list) > most {
		*list = slices.Clone((*list)[:most])
	}
	for i := range *list {
		bound(&(*list)[i])
	}
}

func clamp(values ...*telemetry.Millis) {
	for _, v := range values {
		*v = min(max(*v, 0), maxMillis)
	}
}

func cut(texts ...*string) {
	for _, t := range texts {
		*t = errtext.Text(*t)
	}
}

// sentence gives s a capital and a full stop.
func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(errtext.Text(s[size:]), ".") + "."
}
