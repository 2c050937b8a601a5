package telemetry

import (
	"errors"
	"net/http"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/resilience"
)

// Describe fills in the circuits, the services, the routes, the calls that have
// changed after since, and those of the traces.
func (r *Recorder) Describe(inst *Instance, commands *resilience.Set, c *client.Client, since uint64, traces []string) {
	for _, circuit := range commands.Circuits() {
		inst.Circuits = append(inst.Circuits, circuitOf(circuit.Stats()))
	}
	for _, stats := range c.Stats() {
		inst.Services = append(inst.Services, serviceOf(stats))
	}
	if routes := r.routes.Load(); routes != nil {
		inst.Routes = (*routes)()
	}
	inst.Calls, inst.Seq = r.journal.since(since)
	inst.Traced = r.journal.traced(traces[:min(len(traces), MaxLookups)])
	if keys := r.changedKeys.Load(); keys != nil {
		inst.Config.ChangedKeys = *keys
	}
}

// ConfigOf converts a configuration's status.
func ConfigOf(s configcenter.Status) Config {
	c := Config{Version: s.Version, Changed: s.Changed, LastGood: s.LastGood}
	if s.Refused != nil {
		c.Refused = errtext.Text(s.Refused.Error())
	}
	if s.Unreachable != nil {
		c.Unreachable = errtext.Text(s.Unreachable.Error())
	}
	// Statuses from 502 up come from a proxy or an overloaded server.
	var answer interface{ StatusCode() int }
	if errors.As(s.Unreachable, &answer) && answer.StatusCode() < http.StatusBadGateway {
		c.SourceFailed, c.Refused = true, "" // a refusal is of what the source held before
	}
	return c
}

func circuitOf(s resilience.CommandStats) Circuit {
	breaker := s.Settings.Breaker
	c := Circuit{
		Name: s.Name, Group: s.Group, State: s.State.String(), Forced: *breaker.ForceOpen || *breaker.ForceClosed,
		Running: s.Running, ErrorPercent: s.ErrorPercent,
		RequestVolume: breaker.RequestVolume, ErrorThreshold: breaker.ErrorPercent, SleepWindow: Ms(breaker.SleepWindow),
		Window:  Ms(breaker.Window),
		Rolling: countsOf(s.Outcomes, s.Fallbacks), Total: countsOf(s.Lifetime.Outcomes, s.Lifetime.Fallbacks),
		Waited:  Ms(s.Lifetime.Waited),
		Latency: Latency{Mean: Ms(s.Total.Mean), P50: Ms(s.Total.P50), P90: Ms(s.Total.P90), P99: Ms(s.Total.P99), Max: Ms(s.Total.Max)},
	}
	if *s.Settings.TimeoutEnabled {
		c.Timeout = Ms(s.Settings.Timeout)
	}
	return c
}

func countsOf(outcomes map[resilience.Outcome]int64, fallbacks map[resilience.FallbackOutcome]int64) Counts {
	c := Counts{Fallback: fallbacks[resilience.FallbackSuccess]}
	for outcome, n := range outcomes {
		c.Calls += n
		switch outcome {
		case resilience.Success:
			c.Success += n
		case resilience.Failure:
			c.Failure += n
		case resilience.Timeout:
			c.Timeout += n
		case resilience.PoolRejected, resilience.SemaphoreRejected:
			c.Rejected += n
		case resilience.ShortCircuited:
			c.ShortCircuited += n
		default:
			c.Neutral += n
		}
	}
	return c
}

func serviceOf(s client.Stats) Service {
	service := Service{
		Name: s.Service, URL: s.URL,
		Calls: s.Calls, Failures: s.Failures, Retries: s.Retries, Hedges: s.Hedges, Denied: s.Denied,
		Peers: make([]Peer, len(s.Instances)),
	}
	for i, p := range s.Instances {
		service.Peers[i] = Peer{
			ID: p.Instance.ID, Address: p.Instance.Addr(), Zone: p.Instance.Zone,
			Active: p.Active, Latency: Ms(p.Latency), Picks: p.Picks, Failures: p.Failures, Streak: uint64(p.Streak), Ejected: p.Ejected,
		}
	}
	return service
}
