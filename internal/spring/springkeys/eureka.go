package springkeys

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
)

// EurekaConfig is what the eureka.client and eureka.instance keys ask for.
type EurekaConfig struct {
	// Enabled means that a service URL is set, and the client is not turned off.
	Enabled bool
	// Register, Fetch and Unregister say whether to announce the instance, to
	// look services up, and to remove the instance at shutdown.
	Register, Fetch, Unregister bool
	// FollowHealth says whether health checks drive the registered status.
	FollowHealth bool
	Client       eureka.Settings
	// Hosts are those of the service URLs.
	Hosts []string
	// Instance has the status with which to start.
	Instance      registry.Instance
	RenewInterval time.Duration
}

// Eureka reads the Eureka client's keys. base is the instance as it listens; the
// result has it as it is to be registered.
func Eureka(r *Reader, base registry.Instance) EurekaConfig {
	const client = "eureka.client."
	second := Duration(time.Second, time.Millisecond)
	c := EurekaConfig{
		Register:     Or(r, true, Bool, client+"register-with-eureka"),
		Fetch:        Or(r, true, Bool, client+"fetch-registry"),
		Unregister:   Or(r, true, Bool, client+"should-unregister-on-shutdown"),
		FollowHealth: Or(r, true, Bool, client+"healthcheck.enabled"),
		Client: eureka.Settings{
			URLs:           EurekaURLs(r),
			FetchInterval:  Or(r, 0, second, client+"registry-fetch-interval-seconds"),
			DisableDelta:   Or(r, false, Bool, client+"disable-delta"),
			ConnectTimeout: Or(r, 0, second, client+"eureka-server-connect-timeout-seconds"),
			ReadTimeout:    Or(r, 0, second, client+"eureka-server-read-timeout-seconds"),
		},
	}
	for _, text := range c.Client.URLs {
		// What precedes an @ is a password, which url.Parse may not take.
		_, rest, _ := strings.Cut(text, "://")
		if u, err := url.Parse("//" + rest[strings.LastIndexByte(rest, '@')+1:]); err == nil {
			c.Hosts = append(c.Hosts, u.Hostname())
		}
	}
	on, discovery := Or(r, true, Bool, client+"enabled"), Or(r, true, Bool, "spring.cloud.discovery.enabled")
	c.Enabled = on && discovery && len(c.Client.URLs) > 0
	// Changes are sent at once, and only instances that are up are called.
	r.Accept(client+"instance-info-replication-interval-seconds", client+"initial-instance-info-replication-interval-seconds",
		client+"filter-only-up-instances")

	c.Instance, c.Client.Instance = eurekaInstance(r, base)
	c.RenewInterval = c.Client.Instance.RenewInterval
	return c
}

// EurekaURLs returns the registries' service URLs in order of preference.
func EurekaURLs(r *Reader) []string {
	const serviceURL = "eureka.client.service-url."
	checked := From(func(text string) (string, error) {
		text = strings.TrimSpace(text)
		if text != "" && (eureka.Settings{URLs: []string{text}}).Validate() != nil {
			return "", errEurekaURL
		}
		return text, nil
	})
	fallback, _ := List(r, checked, serviceURL+"defaultZone")
	zones, _ := List(r, Text, "eureka.client.availability-zones."+Or(r, "us-east-1", Text, "eureka.client.region"))
	own := Or(r, "", Text, "eureka.instance.metadata-map.zone")
	if Or(r, true, Bool, "eureka.client.prefer-same-zone-eureka") {
		if i := slices.IndexFunc(zones, func(zone string) bool { return strings.EqualFold(zone, own) }); i > 0 {
			zones = slices.Concat(zones[i:], zones[:i])
		}
	}
	if len(zones) == 0 {
		zones = []string{"defaultZone"}
	}
	var urls []string
	for _, zone := range zones {
		inZone, found := List(r, checked, serviceURL+zone)
		if !found {
			inZone = fallback
		}
		for _, u := range inZone {
			if u != "" && !slices.Contains(urls, u) {
				urls = append(urls, u)
			}
		}
	}
	return urls
}

// errEurekaURL quotes nothing, since any part of a bad URL may be a password.
var errEurekaURL = errors.New("each URL must be of the form http[s]://[user:password@]host[:port]/eureka/")

func eurekaInstance(r *Reader, base registry.Instance) (registry.Instance, eureka.InstanceSettings) {
	const instance = "eureka.instance."
	text := func(keys ...string) string {
		for i := range keys {
			keys[i] = instance + keys[i]
		}
		return strings.TrimSpace(Or(r, "", Text, keys...))
	}
	inst := base
	s := eureka.InstanceSettings{
		IPAddress:         cmp.Or(text("ip-address"), base.Host),
		VirtualHost:       cmp.Or(text("virtual-host-name"), base.Service),
		SecureVirtualHost: text("secure-virtual-host-name"),
		AppGroup:          text("app-group-name"),
		HomePage:          text("home-page-url", "home-page-url-path"),
		SecureHealthCheck: text("secure-health-check-url"),
	}
	_, apart := base.Metadata["management.port"]
	s.StatusPage = cmp.Or(text("status-page-url"), inContext(r, text("status-page-url-path"), apart), registeredPath(r, "info", apart))
	s.HealthCheck = cmp.Or(text("health-check-url", "secure-health-check-url"), inContext(r, text("health-check-url-path"), apart), registeredPath(r, "health", apart))
	inst.Service = cmp.Or(text("appname"), base.Service)
	inst.Host = cmp.Or(text("hostname"), s.IPAddress)
	if Or(r, false, Bool, instance+"prefer-ip-address") {
		inst.Host = s.IPAddress
	}

	// A port of zero is ${server.port} before the listener had one.
	port := Int(0, math.MaxUint16)
	plain, secure := Or(r, 0, port, instance+"non-secure-port"), Or(r, 0, port, instance+"secure-port")
	plainToo := Or(r, true, Bool, instance+"non-secure-port-enabled")
	inst.Port = cmp.Or(plain, base.Port)
	inst.Secure = Or(r, base.Secure, Bool, instance+"secure-port-enabled")
	if inst.Secure {
		inst.Port = cmp.Or(secure, base.Port)
		if plainToo && plain != inst.Port {
			s.PlainPort = plain
		}
	}

	suffix := Or(r, strconv.Itoa(base.Port), Text, "spring.application.instance_id")
	inst.ID = cmp.Or(text("instance-id"), fmt.Sprintf("%s:%s:%s", inst.Host, base.Service, suffix))
	Set(r, &inst.Status, OneOf(map[string]registry.Status{
		"UP": registry.Up, "DOWN": registry.Down, "STARTING": registry.Starting,
		"OUT_OF_SERVICE": registry.OutOfService, "UNKNOWN": registry.Unknown,
	}), instance+"initial-status")

	if metadata := r.Map(instance + "metadata-map"); metadata != nil {
		maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
		inst.Metadata = map[string]string{}
		maps.Copy(inst.Metadata, base.Metadata)
		maps.Copy(inst.Metadata, metadata)
		inst.Zone = cmp.Or(metadata["zone"], base.Zone)
	}

	second := Duration(time.Second, time.Millisecond)
	s.RenewInterval = Or(r, registry.DefaultRenewInterval, second, instance+"lease-renewal-interval-in-seconds")
	// Files written for Eureka's doubled leases often leave no room for a late
	// heartbeat, or for any.
	if Set(r, &s.LeaseDuration, second, instance+"lease-expiration-duration-in-seconds") {
		s.RenewInterval = min(s.RenewInterval, s.LeaseDuration/2)
	}
	return inst, s
}
