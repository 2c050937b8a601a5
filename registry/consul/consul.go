// Package consul is a registry driver for HashiCorp Consul. It follows the
// conventions of spring-cloud-consul, so that Java and Go services find each
// other.
//
// A [Client] makes single calls. Give it to [registry.Announce] to keep an
// instance registered, and to [registry.NewCache] to follow services.
package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/semaphore"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/transport/consulapi"
	"github.com/virga/virga/registry"
)

// An Agent says how to reach Consul: its Address (host:port or a URL), an ACL
// Token, the PEM files CAFile, CertFile and KeyFile, a TLS ServerName, the
// Timeout of a request (10 s) and the WaitTime of a blocking one (30 s). What is
// left empty is taken from Consul's own environment variables.
type Agent = consulapi.Agent

// Settings configure a Client. The zero value reaches the local agent and
// registers with an HTTP check.
type Settings struct {
	Agent Agent
	Check Check
	// UseAgentAddress registers no address, so that callers use the node's.
	UseAgentAddress bool
	// TagOverride lets others change a registered instance's tags.
	TagOverride bool
	// ZoneKey is the metadata key that holds the zone. Empty means "zone".
	ZoneKey string

	// Query narrows every look-up, and Queries overrides its fields for single
	// services.
	Query   Query
	Queries map[string]Query
	// Consistency is Consul's mode for reads: "stale", "default" or "consistent".
	// Empty means "stale", the only one that answers while there is no leader.
	Consistency string
	// MaxWatches is how many services get a blocking query, and so a connection,
	// of their own. All others share three. Zero means 10.
	MaxWatches int
}

// A Query says where to look for a service's instances.
type Query struct {
	// Tags must all be on an instance.
	Tags []string
	// Datacenter is empty for the agent's own.
	Datacenter string
}

// A Check is how Consul learns that an instance has died. Unless TTL is set, the
// agent calls the instance over HTTP.
type Check struct {
	// Disabled registers no such check.
	Disabled bool
	// TTL makes the check fail when Renew has not been called for this long.
	TTL time.Duration

	// URL is what the agent calls. If empty, it is the instance's own scheme and
	// host, Port (zero for the instance's) and Path (empty for /actuator/health).
	URL  string
	Port int
	Path string
	// Interval is the time between calls. Zero means 10 s.
	Interval time.Duration
	// Timeout bounds each. Zero means Consul's default.
	Timeout       time.Duration
	Header        map[string][]string
	TLSSkipVerify bool

	// DeregisterAfter has Consul remove an instance whose check has failed for
	// this long, which Consul makes at least a minute. Zero means never.
	DeregisterAfter time.Duration
}

// Validate reports the first setting that cannot work.
func (s Settings) Validate() error {
	c := s.Check
	shortest := min(c.TTL, c.Interval, c.Timeout, c.DeregisterAfter)
	switch {
	case shortest < 0:
		return fmt.Errorf("consul: health check duration %v is negative", shortest)
	case c.Port < 0 || c.Port > 65535:
		return fmt.Errorf("consul: health check port %d is out of range", c.Port)
	case s.MaxWatches < 0:
		return fmt.Errorf("consul: the number of watches, %d, is negative", s.MaxWatches)
	case s.Consistency != "" && s.Consistency != "stale" && s.Consistency != "default" && s.Consistency != "consistent":
		return fmt.Errorf("consul: consistency %q is not stale, default or consistent", s.Consistency)
	}
	if u, err := url.Parse(c.URL); c.URL != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		return errors.New("consul: the health check URL is not an http or https URL")
	}
	return s.Agent.Validate()
}

// ValidateInstance reports, without asking Consul, what in the instance's
// metadata would make every Register fail.
func (s Settings) ValidateInstance(inst registry.Instance) error {
	_, err := writeMetadata(inst, cmp.Or(s.ZoneKey, "zone"))
	return err
}

// RenewInterval is how often to call Renew under these settings. It leaves room
// for one heartbeat to be lost.
func (s Settings) RenewInterval() time.Duration {
	if s.Check.TTL > 0 {
		return s.Check.TTL / 3
	}
	return s.Check.interval()
}

func (c Check) interval() time.Duration { return cmp.Or(c.Interval, 10*time.Second) }

// readers bounds the look-ups in flight that do not block. Consul allows one
// address 200 connections, and all processes on a host share them.
const readers = 4

// A Client is a [registry.Registrar], [registry.Watcher] and [registry.Lister].
// It is safe for concurrent use.
type Client struct {
	settings Settings
	queries  map[string]Query // by folded name
	consul   *consulapi.Client
	watches  chan struct{} // one slot for each blocking query of a single service
	reads    *semaphore.Weighted
	shared   *sharedWatch
	lastUp   lastUp
	listedOn sync.Map // by id, the node under which the catalog has a registered instance
}

// New returns a Client without contacting Consul. The caller must Close it, and
// must not modify the maps and slices in s afterwards.
func New(s Settings) (*Client, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	s.ZoneKey, s.MaxWatches = cmp.Or(s.ZoneKey, "zone"), cmp.Or(s.MaxWatches, 10)
	consul, err := consulapi.Open(s.Agent, readers, slog.Default())
	if err != nil {
		return nil, err
	}
	c := &Client{
		settings: s, queries: map[string]Query{}, consul: consul,
		watches: make(chan struct{}, s.MaxWatches), reads: semaphore.NewWeighted(readers),
	}
	for service, q := range s.Queries {
		c.queries[names.Fold(service)] = q
	}
	c.shared, c.lastUp.services = newSharedWatch(c), map[string]survivors{}
	return c, nil
}

// Close ends the Client's own goroutines and closes its connections. Close what
// uses it first. It deregisters nothing.
func (c *Client) Close() {
	c.shared.close()
	c.consul.Close()
}

// Ping returns nil if the agent answers before ctx ends.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.consul.Status().LeaderWithQueryOptions(new(api.QueryOptions).WithContext(ctx))
	return err
}

// Name returns a service name or instance id as spring-cloud-consul registers
// it: each run of characters other than letters and digits becomes one dash.
func Name(s string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "-")
}
