package observe

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/shed"
)

// Sources are what an Observer reads when it is scraped. Each may be nil.
type Sources struct {
	Client       *client.Client
	Commands     *resilience.Set
	Registration *registry.Registration
	Shedder      *shed.Shedder
	// Config returns the status of the configuration.
	Config func() ConfigStatus
	// Bus returns the bus's counters, and an error while it is disconnected.
	Bus func() (BusStats, error)
}

// ConfigStatus has the fields of configcenter.Status, which converts to it.
type ConfigStatus struct {
	Version              string
	Changed              time.Time
	Refused, Unreachable error
	LastGood             bool
}

// BusStats has the fields of bus.Stats, which converts to it.
type BusStats struct{ Reconnects, Sent, Received, Overflows, Malformed uint64 }

// Watch adds the metrics of the sources, which cost nothing between scrapes. It
// may be called again for other kinds of source; a second of one kind is an error.
func (o *Observer) Watch(s Sources) error {
	if o.metrics == nil {
		return nil
	}
	var all []*collector
	if s.Client != nil {
		all = append(all, watchClient(s.Client))
	}
	if s.Commands != nil {
		all = append(all, watchCommands(s.Commands))
	}
	if s.Registration != nil {
		all = append(all, watchRegistration(s.Registration))
	}
	if s.Config != nil {
		all = append(all, watchConfig(s.Config))
	}
	if s.Shedder != nil {
		all = append(all, watchShedder(s.Shedder))
	}
	if s.Bus != nil {
		all = append(all, watchBus(s.Bus))
	}
	for _, c := range all {
		if err := o.registerer.Register(c); err != nil {
			return fmt.Errorf("observe: %w", err)
		}
	}
	return nil
}

// A collector turns a snapshot of statistics into metrics.
type collector struct {
	descs []*prometheus.Desc
	read  func(sink)
}

type sink = chan<- prometheus.Metric

// An emitter sends one series of a metric.
type emitter func(to sink, value float64, labels ...string)

func (c *collector) metric(kind prometheus.ValueType, name, help string, labels []string) emitter {
	desc := prometheus.NewDesc(name, help, labels, nil)
	c.descs = append(c.descs, desc)
	return func(to sink, value float64, labels ...string) {
		for i := range labels {
			labels[i] = series.Label(labels[i])
		}
		to <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (c *collector) counter(name, help string, labels ...string) emitter {
	return c.metric(prometheus.CounterValue, name, help, labels)
}

func (c *collector) gauge(name, help string, labels ...string) emitter {
	return c.metric(prometheus.GaugeValue, name, help, labels)
}

func (c *collector) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		to <- desc
	}
}

func (c *collector) Collect(to sink) { c.read(to) }

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func watchClient(cl *client.Client) *collector {
	c := &collector{}
	var (
		retries   = c.counter("virga_client_retries_total", "Attempts that followed a failed one.", "callee")
		hedges    = c.counter("virga_client_hedges_total", "Attempts sent beside a slow one.", "callee")
		denied    = c.counter("virga_client_retries_denied_total", "Retries and hedges that the budget did not allow.", "callee")
		instances = c.gauge("virga_client_instances", "Instances that are up, ejected or not.", "callee")
		picks     = c.counter("virga_client_peer_picks_total", "Times that an instance was picked.", "callee", "peer")
		failures  = c.counter("virga_client_peer_failures_total", "Failures held against an instance.", "callee", "peer")
		active    = c.gauge("virga_client_peer_active_requests", "Requests under way to an instance.", "callee", "peer")
		latency   = c.gauge("virga_client_peer_latency_seconds", "The balancer's estimate of an instance's time to answer.", "callee", "peer")
		ejected   = c.gauge("virga_client_peer_ejected", "1 while an instance is left out.", "callee", "peer")
	)
	c.read = func(to sink) {
		for name, s := range mergeByName(cl.Stats()) {
			retries(to, float64(s.retries), name)
			hedges(to, float64(s.hedges), name)
			denied(to, float64(s.denied), name)
			instances(to, float64(len(s.peers)), name)
			for addr, p := range s.peers {
				picks(to, float64(p.picks), name, addr)
				failures(to, float64(p.failures), name, addr)
				active(to, float64(p.active), name, addr)
				latency(to, p.latency.Seconds(), name, addr)
				ejected(to, oneIf(p.ejected), name, addr)
			}
		}
	}
	return c
}

type callee struct {
	retries, hedges, denied uint64
	peers                   map[string]peer
}

type peer struct {
	picks, failures uint64
	active          int
	latency         time.Duration
	ejected         bool
}

// mergeByName sums the entries that would have the same labels: routes can give
// one name several, and a registry can list one address twice.
func mergeByName(all []client.Stats) map[string]*callee {
	merged := map[string]*callee{}
	for _, s := range all {
		c := merged[s.Service]
		if c == nil {
			c = &callee{peers: make(map[string]peer, len(s.Instances))}
			merged[s.Service] = c
		}
		c.retries, c.hedges, c.denied = c.retries+s.Retries, c.hedges+s.Hedges, c.denied+s.Denied
		for _, i := range s.Instances {
			addr := i.Instance.Addr()
			p := c.peers[addr]
			c.peers[addr] = peer{p.picks + i.Picks, p.failures + i.Failures, p.active + i.Active, max(p.latency, i.Latency), p.ejected || i.Ejected}
		}
	}
	return merged
}

func watchCommands(set *resilience.Set) *collector {
	c := &collector{}
	var (
		calls     = c.counter("virga_command_calls_total", "Calls of a command, by how they ended before any fallback.", "group", "command", "outcome")
		fallbacks = c.counter("virga_command_fallbacks_total", "Calls that needed a fallback, by what became of it.", "group", "command", "result")
		waited    = c.counter("virga_command_waited_seconds_total", "Time that callers have waited for a command.", "group", "command")
		running   = c.gauge("virga_command_active_calls", "Calls whose work is running.", "group", "command")
		state     = c.gauge("virga_breaker_state", "1 for the state that a breaker is in.", "group", "command", "state")
		active    = c.gauge("virga_pool_active_calls", "Calls running in a pool.", "pool")
		queued    = c.gauge("virga_pool_queued_calls", "Calls waiting for a place in a pool.", "pool")
		limit     = c.gauge("virga_pool_max_calls", "Calls that may run in a pool at once.", "pool")
	)
	resilience4j := resilience4jMetrics(c)
	c.read = func(to sink) {
		stats := set.Stats()
		resilience4j(to, stats)
		for _, s := range stats.Commands {
			for o := resilience.Success; o <= resilience.FromCache; o++ {
				calls(to, float64(s.Lifetime.Outcomes[o]), s.Group, s.Name, o.String())
			}
			for o := resilience.FallbackSuccess; o <= resilience.FallbackMissing; o++ {
				fallbacks(to, float64(s.Lifetime.Fallbacks[o]), s.Group, s.Name, o.String())
			}
			for st := resilience.Closed; st <= resilience.HalfOpen; st++ {
				state(to, oneIf(s.State == st), s.Group, s.Name, st.String())
			}
			waited(to, s.Lifetime.Waited.Seconds(), s.Group, s.Name)
			running(to, float64(s.Running), s.Group, s.Name)
		}
		for _, p := range stats.Pools {
			active(to, float64(p.Active), p.Name)
			queued(to, float64(p.Queued), p.Name)
			limit(to, float64(p.Limit), p.Name)
		}
	}
	return c
}

func watchRegistration(r *registry.Registration) *collector {
	c := &collector{}
	registered := c.gauge("virga_registry_registered", "1 if the last registration or heartbeat succeeded.")
	c.read = func(to sink) { registered(to, oneIf(r.Err() == nil)) }
	return c
}

func watchConfig(status func() ConfigStatus) *collector {
	c := &collector{}
	var (
		info        = c.gauge("virga_config_info", "1, with the version of the configuration in use.", "config_version")
		changed     = c.gauge("virga_config_changed_timestamp_seconds", "When the configuration was loaded or last changed.")
		refused     = c.gauge("virga_config_refused", "1 while the newest configuration is refused.")
		unreachable = c.gauge("virga_config_unreachable", "1 while a remote source cannot be read.")
	)
	c.read = func(to sink) {
		s := status()
		info(to, 1, s.Version)
		changed(to, float64(s.Changed.UnixMilli())/1000)
		refused(to, oneIf(s.Refused != nil))
		unreachable(to, oneIf(s.Unreachable != nil))
	}
	return c
}

func watchBus(stats func() (BusStats, error)) *collector {
	c := &collector{}
	var (
		connected  = c.gauge("virga_bus_connected", "1 while the bus is connected.")
		reconnects = c.counter("virga_bus_reconnects_total", "Times that the bus has connected again.")
		sent       = c.counter("virga_bus_sent_messages_total", "Messages sent.")
		received   = c.counter("virga_bus_received_messages_total", "Messages received.")
		malformed  = c.counter("virga_bus_malformed_messages_total", "Messages that could not be read.")
		overflows  = c.counter("virga_bus_overflows_total", "Times that a subscriber fell behind and lost messages.")
	)
	c.read = func(to sink) {
		s, err := stats()
		connected(to, oneIf(err == nil))
		reconnects(to, float64(s.Reconnects))
		sent(to, float64(s.Sent))
		received(to, float64(s.Received))
		malformed(to, float64(s.Malformed))
		overflows(to, float64(s.Overflows))
	}
	return c
}

func watchShedder(shedder *shed.Shedder) *collector {
	c := &collector{}
	var (
		refused = c.counter("virga_shed_refused_requests_total", "Requests refused because the service was overloaded.")
		wasted  = c.counter("virga_shed_wasted_requests_total", "Requests that were let in and whose callers gave up.")
		limited = c.gauge("virga_shed_limited_routes", "Routes on which load is being shed.")
	)
	c.read = func(to sink) {
		s := shedder.Stats()
		refused(to, float64(s.Refused))
		wasted(to, float64(s.Wasted))
		limited(to, float64(len(s.Limits)))
	}
	return c
}
