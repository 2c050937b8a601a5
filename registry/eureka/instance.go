package eureka

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// Metadata keys that carry what Eureka has no field for. The first three are
// Spring Cloud's.
const (
	zoneKey       = "zone"
	weightKey     = "weight"
	managementKey = "management.port"
	tagsKey       = "virga-tags"
	statusKey     = "virga-status"
)

// InstanceSettings are the parts of a registration that a [registry.Instance]
// has no field for. The zero value works.
type InstanceSettings struct {
	// IPAddress is registered beside the host. Empty means the host itself.
	IPAddress string
	// VirtualHost and SecureVirtualHost are the names by which callers find the
	// instance, separated by commas. Empty means its service.
	VirtualHost, SecureVirtualHost string
	// AppGroup is the name of the application's group, if it has one.
	AppGroup string
	// PlainPort is a port without TLS that a secure instance also serves.
	PlainPort int
	// RenewInterval is how often the registry is told to expect a heartbeat;
	// give [registry.Announce] the same. Zero means 30 s.
	RenewInterval time.Duration
	// LeaseDuration is how long the instance stays registered without one,
	// rounded up to seconds. Zero means 90 s, or three intervals if longer.
	LeaseDuration time.Duration
	// Each page is a URL, or a path on the instance. Empty means /,
	// /actuator/info and /actuator/health. The last two are on the port in the
	// metadata "management.port", if there is one.
	HomePage, StatusPage, HealthCheck string
	// SecureHealthCheck, if set, is the URL of the health check over TLS, in place of HealthCheck.
	SecureHealthCheck string
}

func (s InstanceSettings) lease() (renew, duration time.Duration) {
	renew = cmp.Or(s.RenewInterval, registry.DefaultRenewInterval)
	return renew, cmp.Or(s.LeaseDuration, max(90*time.Second, 3*renew))
}

// describe returns inst as Eureka has it.
func (s InstanceSettings) describe(inst registry.Instance) *wire.Instance {
	management := inst
	if port, err := strconv.Atoi(inst.Metadata[managementKey]); err == nil {
		management.Port = port
	}
	if scheme, ok := inst.Metadata["management.scheme"]; ok {
		management.Secure = scheme == "https"
	}
	page := func(at registry.Instance, page string) string {
		if strings.Contains(page, "://") {
			return page
		}
		return at.URL() + "/" + strings.TrimPrefix(page, "/")
	}
	seconds := func(d time.Duration) wire.Number { return wire.Number((d + time.Second - 1) / time.Second) }
	renew, duration := s.lease()
	in := &wire.Instance{
		ID: cmp.Or(inst.ID, inst.Addr()), App: inst.Service, AppGroup: strings.ToUpper(s.AppGroup),
		HostName: inst.Host, IPAddr: cmp.Or(s.IPAddress, inst.Host),
		VIP: cmp.Or(s.VirtualHost, inst.Service), SecureVIP: cmp.Or(s.SecureVirtualHost, s.VirtualHost, inst.Service),
		Status:     inst.Status.String(),
		Port:       wire.Port{Number: wire.Number(inst.Port), Enabled: true},
		SecurePort: wire.Port{Number: 443},
		CountryID:  1, DataCenter: wire.DataCenter{Name: "MyOwn"},
		Lease:          wire.Lease{RenewalSecs: seconds(renew), DurationSecs: seconds(duration)},
		Metadata:       wire.Metadata{},
		HomePageURL:    page(inst, s.HomePage),
		StatusPageURL:  page(management, cmp.Or(s.StatusPage, "/actuator/info")),
		HealthCheckURL: page(management, cmp.Or(s.HealthCheck, "/actuator/health")),
	}
	if inst.Secure {
		in.SecurePort, in.SecureHealthCheckURL = in.Port, cmp.Or(s.SecureHealthCheck, in.HealthCheckURL)
		in.Port = wire.Port{Number: wire.Number(cmp.Or(s.PlainPort, inst.Port)), Enabled: s.PlainPort != 0}
	}
	maps.Copy(in.Metadata, inst.Metadata)
	if inst.Zone != "" {
		in.Metadata[zoneKey] = inst.Zone
	}
	if inst.Weight != 0 {
		in.Metadata[weightKey] = strconv.Itoa(inst.Weight)
	}
	if len(inst.Tags) > 0 {
		in.Metadata[tagsKey] = strings.Join(inst.Tags, ",")
	}
	// Eureka ignores an instance's own move between UP and OUT_OF_SERVICE, and
	// refuses the heartbeats of an UNKNOWN one.
	if in.Status == wire.OutOfService || in.Status == wire.Unknown {
		in.Status, in.Metadata[statusKey] = wire.Down, in.Status
	}
	in.Normalize()
	return in
}

// An entry is what a caller needs of a registration.
type entry struct {
	key         wire.Key
	instance    registry.Instance // without its Service
	vips, names []string
	status      string
	dirty       wire.Stamp
	lease       wire.Lease
}

// newEntry takes ownership of in's metadata.
func newEntry(in *wire.Instance) *entry {
	inst := registry.Instance{ID: in.ID, Zone: in.Zone(), Status: registry.Unknown}
	inst.Host, inst.Port, inst.Secure = in.Address()
	status := in.Status
	if own := in.Metadata[statusKey]; status == wire.Down && (own == wire.OutOfService || own == wire.Unknown) {
		status = own
	}
	for s := range registry.Unknown {
		if s.String() == status {
			inst.Status = s
		}
	}
	if weight, err := strconv.Atoi(in.Metadata[weightKey]); err == nil && weight > 0 {
		inst.Weight = weight
	}
	if tags := in.Metadata[tagsKey]; tags != "" {
		inst.Tags = strings.Split(tags, ",")
	}
	delete(in.Metadata, statusKey)
	delete(in.Metadata, tagsKey)
	if len(in.Metadata) > 0 {
		inst.Metadata = in.Metadata
	}
	return &entry{key: in.Key(), instance: inst, vips: in.VIPs(), names: in.Names(), status: in.Status, dirty: in.Dirty, lease: in.Lease}
}

// callable is false for an instance that registered before it had a port.
func (e *entry) callable() bool {
	return e.instance.Host != "" && e.instance.Port > 0 && e.instance.Port <= 65535
}
