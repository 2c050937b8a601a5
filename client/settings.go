package client

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/dns"
	"github.com/virga/virga/registry/static"
)

// Settings say how services are called. The zero value is ready to use. Once
// handed to a Client, nothing they point to may be modified.
type Settings struct {
	// Default applies to every service.
	Default Service
	// Services overrides Default field by field. Its keys match service names
	// without regard to case, dashes, underscores and dots.
	Services map[string]Service
	// DisableFastPath sends every request through net/http's Transport. By default
	// small requests use virga's own, for HTTP/1.1, which takes less CPU time.
	DisableFastPath bool
}

// A Service holds the settings of one service. A zero field takes its value
// from [Settings.Default], and failing that has the default stated here.
type Service struct {
	// Servers lists the instances as host, host:port or http(s)://host:port,
	// in place of discovery. In Settings.Default it applies only to a Client
	// without discovery. A name stands for all its addresses; see package
	// [github.com/virga/virga/registry/dns].
	Servers []string
	// URL is a fixed address in place of both Servers and discovery. Its path is
	// put before the path of each call. It is not allowed in Settings.Default.
	URL string
	// Instances is like Servers, with IDs, zones, weights and metadata. Servers and
	// URL take precedence over it. It is not allowed in Settings.Default.
	Instances []registry.Instance
	// DiscoveryFirst uses Instances only while discovery has no instance that is up.
	DiscoveryFirst bool
	// DNSInterval is how often the names in Servers and Instances are looked up. The
	// default is 750 ms.
	DNSInterval time.Duration

	// ConnectTimeout bounds an attempt's wait for a connection, with its TLS
	// handshake. The default is 2 s.
	ConnectTimeout time.Duration
	// ReadTimeout bounds an attempt's wait for the response, from when it has a
	// connection or last sent part of a large body. The default is 5 s.
	ReadTimeout time.Duration
	// IdleTimeout is how long an unused connection is kept. Keep it below the
	// instances' own limit, or a request may meet a closing connection. The
	// default is 15 s.
	IdleTimeout time.Duration
	// MaxConnections bounds the connections to each instance. The default is no
	// limit other than the command's.
	MaxConnections int

	// Retry defaults to [DefaultRetry]. An empty Retry turns retries off.
	Retry *Retry
	// Hedge is off by default.
	Hedge *Hedge
	// Balancer defaults to the zero [lb.Settings].
	Balancer *lb.Settings
	// Affinity and HealthCheck are off by default.
	Affinity    *Affinity
	HealthCheck *HealthCheck
	// TLS defaults to the system's roots and no client certificate.
	TLS *TLS
	// Secure uses TLS even for instances that do not say they need it.
	Secure *bool
	// Breaker set to false turns the circuit breaker off for the service's
	// commands, unless their own settings turn it on.
	Breaker *bool
	// Log writes a line for each call, with no header, query or body in it.
	Log *bool

	// Header and Query are added to each request that lacks them, unless it is
	// forwarded. They are merged with those of Settings.Default name by name.
	Header http.Header `json:"-"`
	Query  url.Values  `json:"-"`
	// MaxResponseBytes bounds the body of an answer to a typed call. The default
	// is 64 MiB.
	MaxResponseBytes int64
	// Decode404 makes a typed call take 404 for an empty result.
	Decode404 *bool
	// Compression is off by default.
	Compression *Compression
	// Redirects defaults to [RedirectsToInstance].
	Redirects Redirects
}

// Retry says when a failed attempt is followed by another. Start from
// [DefaultRetry], since zero is a real choice for every field.
//
// Any request is sent again if it never left, or if the instance refused it
// before doing any work. A GET or a HEAD is also sent again after a broken
// connection, a read timeout, or a status of 502, 503 or 504.
type Retry struct {
	// SameInstance is the number of further attempts on each instance, and
	// NextInstance the number of further instances. A call makes at most
	// (SameInstance+1) × (NextInstance+1) attempts, and a hedge.
	SameInstance, NextInstance int
	// AllMethods treats every method like GET, so that a POST may be applied
	// twice. See [Idempotent] for a single call.
	AllMethods bool
	// Statuses are treated like 502, 503 and 504.
	Statuses []int
	// Backoff is the least time between two attempts on one instance. It is
	// jittered, and doubles with each attempt up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
	// BudgetPercent bounds the retries and hedges of the last ten seconds, as a
	// share of the calls in that time. BudgetMinimum are allowed regardless.
	BudgetPercent, BudgetMinimum int
}

// DefaultRetry returns one retry on another instance, within a budget of 20%.
func DefaultRetry() Retry {
	return Retry{
		NextInstance: 1,
		Backoff:      25 * time.Millisecond, MaxBackoff: 250 * time.Millisecond,
		BudgetPercent: 20, BudgetMinimum: 100,
	}
}

// Attempts returns the most that a call makes, not counting a hedge.
func (r Retry) Attempts() int { return (r.SameInstance + 1) * (r.NextInstance + 1) }

// Hedge sends a second copy of a slow GET, HEAD or [Idempotent] request to
// another instance, takes the first good answer and cancels the other. Hedges
// are paid for from the retry budget.
type Hedge struct {
	Enabled bool
	// Delay is how long the first attempt has to itself. Zero means the
	// Percentile of recent latencies.
	Delay time.Duration
	// Percentile is from 50 to below 100. Zero means 95.
	Percentile float64
}

const (
	maxRetries = 100
	maxTimeout = 24 * time.Hour
)

// For returns the settings in force for a service, with every default filled
// in and no nil pointer.
func (s Settings) For(service string) Service {
	folded := names.Fold(service)
	for name, own := range s.Services {
		if names.Fold(name) == folded {
			return own.resolve(s.Default)
		}
	}
	return Service{}.resolve(s.Default)
}

func (s Service) resolve(d Service) Service {
	if len(s.Servers) == 0 && len(s.Instances) == 0 {
		s.Servers = d.Servers
	}
	s.ConnectTimeout = cmp.Or(s.ConnectTimeout, d.ConnectTimeout, 2*time.Second)
	s.ReadTimeout = cmp.Or(s.ReadTimeout, d.ReadTimeout, 5*time.Second)
	s.IdleTimeout = cmp.Or(s.IdleTimeout, d.IdleTimeout, 15*time.Second)
	s.DNSInterval = cmp.Or(s.DNSInterval, d.DNSInterval, dns.DefaultInterval)
	s.MaxConnections = cmp.Or(s.MaxConnections, d.MaxConnections)
	s.MaxResponseBytes = cmp.Or(s.MaxResponseBytes, d.MaxResponseBytes, 64<<20)
	s.Retry = cmp.Or(s.Retry, d.Retry, new(DefaultRetry()))
	s.Hedge = cmp.Or(s.Hedge, d.Hedge, &Hedge{})
	s.Balancer = cmp.Or(s.Balancer, d.Balancer, &lb.Settings{})
	s.Affinity = cmp.Or(s.Affinity, d.Affinity, &Affinity{})
	s.HealthCheck = cmp.Or(s.HealthCheck, d.HealthCheck, &HealthCheck{})
	s.Compression = cmp.Or(s.Compression, d.Compression, &Compression{})
	s.Redirects = cmp.Or(s.Redirects, d.Redirects, RedirectsToInstance)
	s.TLS = cmp.Or(s.TLS, d.TLS, &TLS{})
	s.Secure = cmp.Or(s.Secure, d.Secure, new(false))
	s.Breaker = cmp.Or(s.Breaker, d.Breaker, new(true))
	s.Log = cmp.Or(s.Log, d.Log, new(false))
	s.Decode404 = cmp.Or(s.Decode404, d.Decode404, new(false))

	header, query := http.Header{}, url.Values{}
	for _, layer := range []Service{d, s} {
		for name, values := range layer.Header {
			header[http.CanonicalHeaderKey(name)] = slices.Clip(values)
		}
		maps.Copy(query, layer.Query)
	}
	s.Header, s.Query = header, query
	return s
}

// CallTimeout returns the time that covers every attempt of a call. It is the
// timeout of the service's commands unless their own settings give one.
func (s Service) CallTimeout() time.Duration {
	s = s.resolve(Service{})
	return (s.ConnectTimeout + s.ReadTimeout) * time.Duration(s.Retry.Attempts())
}

// Validate reports the first setting that is wrong. It reads the TLS files.
func (s Settings) Validate() error {
	_, err := s.compile(nil)
	return err
}

// A plan is Settings checked and made ready for use.
type plan struct {
	fallback *profile            // for a service with no settings of its own
	services map[string]*profile // by folded name
	fastPath bool
}

// A profile is one service's part of a plan.
type profile struct {
	Service
	tls *tlsMaterial
	// listed means that the service has a URL, Servers or Instances of its own.
	listed    bool
	instances []registry.Instance
	base      *url.URL // the parsed URL
}

func (p *plan) profile(service string) (prof *profile, own bool) {
	if prof, ok := p.services[names.Fold(service)]; ok {
		return prof, true
	}
	return p.fallback, false
}

func (s Settings) compile(log *slog.Logger) (*plan, error) {
	if s.Default.URL != "" {
		return nil, errors.New("client: a URL belongs to one service, not to the default settings")
	}
	if len(s.Default.Instances) > 0 {
		return nil, errors.New("client: instances belong to one service, not to the default settings")
	}
	loaded := map[TLS]*tlsMaterial{}
	fallback, err := Service{}.compile(s.Default, loaded, log)
	if err != nil {
		return nil, fmt.Errorf("client: default settings: %w", err)
	}
	p := &plan{fallback: fallback, services: make(map[string]*profile, len(s.Services)), fastPath: !s.DisableFastPath}
	byFoldedName := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Services)) {
		folded := names.Fold(name)
		if other, taken := byFoldedName[folded]; taken {
			return nil, fmt.Errorf("client: %q and %q name the same service", other, name)
		}
		byFoldedName[folded] = name
		if p.services[folded], err = s.Services[name].compile(s.Default, loaded, log); err != nil {
			return nil, fmt.Errorf("client: service %q: %w", name, err)
		}
	}
	return p, nil
}

func (s Service) compile(defaults Service, loaded map[TLS]*tlsMaterial, log *slog.Logger) (p *profile, err error) {
	p = &profile{Service: s.resolve(defaults), listed: len(s.Servers) > 0 || s.URL != ""}
	if err := cmp.Or(p.checkRanges(), p.Retry.check(), p.Hedge.check(), p.Balancer.Validate(), checkHeader(p.Header),
		p.Affinity.check(), p.HealthCheck.check(), checkInstances(p.Instances)); err != nil {
		return nil, err
	}
	if p.instances, err = static.Parse("", strings.Join(p.Servers, ",")); err != nil {
		return nil, err
	}
	if p.URL != "" {
		if p.base, p.instances, err = parseBase(p.URL); err != nil {
			return nil, err
		}
	}
	switch {
	case p.listed:
		p.Instances, p.DiscoveryFirst = nil, false
	case len(p.Instances) > 0:
		p.listed, p.instances = true, p.Instances
	}
	if loaded[*p.TLS] == nil {
		if loaded[*p.TLS], err = p.TLS.load(log); err != nil {
			return nil, err
		}
	}
	p.tls = loaded[*p.TLS]
	return p, nil
}

// parseBase reads a fixed URL. Its errors do not quote it: it may hold a secret.
func parseBase(raw string) (*url.URL, []registry.Instance, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Host, ","):
		return nil, nil, errors.New("the URL must have the form http(s)://host[:port][/path]")
	case u.User != nil:
		return nil, nil, errors.New("the URL cannot carry credentials; send an Authorization header")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, nil, errors.New("the URL cannot have a query or a fragment")
	}
	instances, err := static.Parse("", (&url.URL{Scheme: u.Scheme, Host: u.Host}).String())
	return u, instances, err
}

func (s Service) checkRanges() error {
	switch {
	case s.MaxConnections < 0:
		return fmt.Errorf("connection limit %d is negative", s.MaxConnections)
	case s.MaxResponseBytes < 0:
		return fmt.Errorf("response size limit %d is negative", s.MaxResponseBytes)
	}
	return cmp.Or(
		checkDuration("connect timeout", s.ConnectTimeout),
		checkDuration("read timeout", s.ReadTimeout),
		checkDuration("idle timeout", s.IdleTimeout),
		checkDuration("DNS interval", s.DNSInterval),
	)
}

func (r *Retry) check() error {
	for _, n := range []int{r.SameInstance, r.NextInstance} {
		if n < 0 || n > maxRetries {
			return fmt.Errorf("retry count %d is not between 0 and %d", n, maxRetries)
		}
	}
	for _, status := range r.Statuses {
		if status < 300 || status > 599 {
			return fmt.Errorf("retryable status %d is not between 300 and 599", status)
		}
	}
	switch {
	case r.BudgetPercent < 0 || r.BudgetMinimum < 0:
		return fmt.Errorf("retry budget %d is negative", min(r.BudgetPercent, r.BudgetMinimum))
	case r.SameInstance+r.NextInstance > 0 && r.BudgetPercent == 0 && r.BudgetMinimum == 0:
		return errors.New("retries are allowed but their budget is zero")
	case r.MaxBackoff < r.Backoff:
		return fmt.Errorf("maximum backoff %v is shorter than the first, %v", r.MaxBackoff, r.Backoff)
	}
	return cmp.Or(checkDuration("backoff", r.Backoff), checkDuration("maximum backoff", r.MaxBackoff))
}

func (h *Hedge) check() error {
	if h.Percentile != 0 && !(h.Percentile >= 50 && h.Percentile < 100) {
		return fmt.Errorf("hedge percentile %v is not from 50 to below 100", h.Percentile)
	}
	return checkDuration("hedge delay", h.Delay)
}

func checkDuration(what string, d time.Duration) error {
	if d < 0 || d > maxTimeout {
		return fmt.Errorf("%s %v is not between 0 and %v", what, d, maxTimeout)
	}
	return nil
}

func checkInstances(instances []registry.Instance) error {
	for i, inst := range instances {
		if inst.Host == "" || inst.Port < 1 || inst.Port > 65535 {
			return fmt.Errorf("instance %d needs a host, and a port from 1 to 65535", i+1)
		}
	}
	return nil
}

func checkHeader(h http.Header) error {
	for name, values := range h {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not a valid header name", name)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("the value of header %s holds a control character", name)
			}
		}
	}
	return nil
}
