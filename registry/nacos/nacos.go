// Package nacos is a registry driver for Nacos, which it shares with services on Spring
// Cloud Alibaba. [Module] adds it to a service, together with Nacos's configuration.
package nacos

import (
	"cmp"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/virga/virga/internal/transport/nacosapi"
	"github.com/virga/virga/registry"
)

// DefaultRenewInterval is the heartbeat period that Nacos expects. It marks an instance
// unhealthy after 15 s of silence.
const DefaultRenewInterval = 5 * time.Second

// defaultPollInterval, with the 500 to 600 ms that Nacos takes to publish a change, lets
// one reach callers within a second.
const defaultPollInterval = 300 * time.Millisecond

// The metadata that carries what Nacos has no field for.
const (
	intervalKey = "preserved.heart.beat.interval"
	secureKey   = "secure"
	zoneKey     = "zone"
	clusterKey  = "nacos.cluster" // only added to instances that are read
	idKey       = "virga.id"
	statusKey   = "virga.status"
)

// A Server says how to reach Nacos. It is the same type as in configcenter/nacos: the
// Addrs of the nodes (host:port or a URL), the ContextPath (/nacos), the ID of a
// Namespace, a Username and Password, and the Timeout of a request (3 s).
type Server = nacosapi.Server

// Settings configure a Registry. The zero value has Spring's defaults.
type Settings struct {
	Server Server
	// Group holds the services that are registered and found. Empty means DEFAULT_GROUP.
	Group string
	// Cluster is the cluster that instances register in. Empty means DEFAULT.
	Cluster string
	// ClusterAsZone gives each instance its cluster as its zone. A balancer whose own zone
	// is Cluster then prefers it, and leaves it when its instances fail.
	ClusterAsZone bool
	// Weight, if not nil, is registered in place of an instance's own. It may be a
	// fraction, and zero asks for no calls.
	Weight *float64
	// Persistent registers instances that Nacos probes and never removes, in place of
	// those that send heartbeats. All instances of a service must be of one kind.
	Persistent bool
	// PollInterval is the pause between two requests for a watched service. Zero means 300 ms.
	PollInterval time.Duration
}

// A Registry is a [registry.Watcher], [registry.Lister] and [registry.Registrar]. It is
// safe for concurrent use, and starts no goroutine.
type Registry struct {
	settings Settings
	api      *nacosapi.Client
	listing  chan struct{} // holds a value while catalog is in use
	catalog  catalog

	mu         sync.Mutex
	registered map[instanceKey]registry.Instance
	populated  map[string]time.Time // when each service was last seen with an instance
}

// New returns a Registry without contacting Nacos. The caller must Close it.
func New(s Settings) (*Registry, error) {
	if s.PollInterval < 0 {
		return nil, errors.New("nacos: the poll interval is negative")
	}
	s.Group = cmp.Or(s.Group, nacosapi.DefaultGroup)
	s.Cluster = cmp.Or(s.Cluster, "DEFAULT")
	s.PollInterval = cmp.Or(s.PollInterval, defaultPollInterval)
	api, err := nacosapi.Open(s.Server)
	if err != nil {
		return nil, err
	}
	return &Registry{settings: s, api: api, listing: make(chan struct{}, 1), registered: map[instanceKey]registry.Instance{}}, nil
}

// Close closes the Registry's connections. Close what uses it first.
func (r *Registry) Close() { r.api.Close() }

// params returns the parameters that name a service.
func (r *Registry) params(service string) url.Values {
	return url.Values{"namespaceId": {r.api.Namespace()}, "groupName": {r.settings.Group}, "serviceName": {r.settings.Group + "@@" + service}}
}
