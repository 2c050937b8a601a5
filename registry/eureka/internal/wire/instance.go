// Package wire is Eureka's REST protocol as both ends speak it: the documents,
// in JSON and XML, and the calls that carry them.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Statuses of an instance. As an override, Unknown means none.
const (
	Up           = "UP"
	Down         = "DOWN"
	Starting     = "STARTING"
	OutOfService = "OUT_OF_SERVICE"
	Unknown      = "UNKNOWN"
)

// Statuses are all of them, in the order of a registry's hash.
var Statuses = [...]string{Down, OutOfService, Starting, Unknown, Up}

// What last happened to an instance, as a delta reports it.
const (
	Added    = "ADDED"
	Modified = "MODIFIED"
	Deleted  = "DELETED"
)

// Limits of one registration. Text is counted in bytes.
const (
	MaxName         = 512
	MaxURL          = 2048
	MaxVIPs         = 64
	MaxMetadataKeys = 512
	MaxText         = 64 << 10 // all fields and metadata together
)

// ErrTooLarge is wrapped by every error about a limit of size.
var ErrTooLarge = errors.New("too large")

// An Instance is Eureka's InstanceInfo. Spring's client fails a whole fetch on
// a field that it does not know, so nothing of ours may be added.
type Instance struct {
	ID                   string     `json:"instanceId" xml:"instanceId"`
	HostName             string     `json:"hostName" xml:"hostName"`
	App                  string     `json:"app" xml:"app"`
	IPAddr               string     `json:"ipAddr" xml:"ipAddr"`
	Status               string     `json:"status" xml:"status"`
	Override             string     `json:"overriddenStatus" xml:"overriddenstatus"`
	OverrideInCamelCase  string     `json:"-" xml:"overriddenStatus,omitempty"` // read only
	Port                 Port       `json:"port" xml:"port"`
	SecurePort           Port       `json:"securePort" xml:"securePort"`
	CountryID            Number     `json:"countryId" xml:"countryId"`
	DataCenter           DataCenter `json:"dataCenterInfo" xml:"dataCenterInfo"`
	Lease                Lease      `json:"leaseInfo" xml:"leaseInfo"`
	Metadata             Metadata   `json:"metadata" xml:"metadata"`
	AppGroup             string     `json:"appGroupName,omitempty" xml:"appGroupName,omitempty"`
	HomePageURL          string     `json:"homePageUrl,omitempty" xml:"homePageUrl,omitempty"`
	StatusPageURL        string     `json:"statusPageUrl,omitempty" xml:"statusPageUrl,omitempty"`
	HealthCheckURL       string     `json:"healthCheckUrl,omitempty" xml:"healthCheckUrl,omitempty"`
	SecureHealthCheckURL string     `json:"secureHealthCheckUrl,omitempty" xml:"secureHealthCheckUrl,omitempty"`
	VIP                  string     `json:"vipAddress,omitempty" xml:"vipAddress,omitempty"`
	SecureVIP            string     `json:"secureVipAddress,omitempty" xml:"secureVipAddress,omitempty"`
	Coordinating         Flag       `json:"isCoordinatingDiscoveryServer" xml:"isCoordinatingDiscoveryServer"`
	Updated              Stamp      `json:"lastUpdatedTimestamp" xml:"lastUpdatedTimestamp"`
	Dirty                Stamp      `json:"lastDirtyTimestamp" xml:"lastDirtyTimestamp"`
	Action               string     `json:"actionType,omitempty" xml:"actionType,omitempty"`
	ASG                  string     `json:"asgName,omitempty" xml:"asgName,omitempty"`
}

// A Port is one of an instance's two ports.
type Port struct {
	Number  Number `json:"$" xml:",chardata"`
	Enabled Flag   `json:"@enabled" xml:"enabled,attr"`
}

// A DataCenter says where an instance runs. Only Amazon's has metadata, and there
// it must be written even if empty: a Java client fails a whole fetch without it.
type DataCenter struct {
	Class    string   `json:"@class" xml:"class,attr"`
	Name     string   `json:"name" xml:"name"`
	Metadata Metadata `json:"metadata,omitzero" xml:"metadata,omitempty"`
}

// A Lease has its periods in seconds and its times in Unix milliseconds.
type Lease struct {
	RenewalSecs  Number `json:"renewalIntervalInSecs" xml:"renewalIntervalInSecs"`
	DurationSecs Number `json:"durationInSecs" xml:"durationInSecs"`
	Registered   Number `json:"registrationTimestamp" xml:"registrationTimestamp"`
	Renewed      Number `json:"lastRenewalTimestamp" xml:"lastRenewalTimestamp"`
	Evicted      Number `json:"evictionTimestamp" xml:"evictionTimestamp"`
	ServiceUp    Number `json:"serviceUpTimestamp" xml:"serviceUpTimestamp"`
}

// Interval is how often the instance says that it will renew.
func (l Lease) Interval() time.Duration { return time.Duration(l.RenewalSecs) * time.Second }

// Duration is how long the lease lasts without a renewal.
func (l Lease) Duration() time.Duration { return time.Duration(l.DurationSecs) * time.Second }

// A Key identifies an instance in a registry. App is in upper case.
type Key struct{ App, ID string }

// Key returns the key of a normalized instance.
func (in *Instance) Key() Key { return Key{in.App, in.ID} }

// Compare orders keys by application, then by id.
func (k Key) Compare(o Key) int {
	return cmp.Or(strings.Compare(k.App, o.App), strings.Compare(k.ID, o.ID))
}

// blank returns what a document's absent fields mean.
func blank() Instance {
	return Instance{Port: Port{7001, true}, SecurePort: Port{7002, false}, CountryID: 1}
}

// Normalize fills in defaults, and brings every enumerated field to a value
// that a Java client can decode.
func (in *Instance) Normalize() {
	for _, s := range []*string{&in.ID, &in.HostName, &in.App, &in.IPAddr} {
		*s = strings.TrimSpace(*s)
	}
	in.App = strings.ToUpper(in.App)
	in.Status, _ = ParseStatus(cmp.Or(in.Status, Up))
	in.Override, _ = ParseStatus(cmp.Or(in.Override, in.OverrideInCamelCase))
	in.OverrideInCamelCase = ""
	if in.Lease.RenewalSecs <= 0 {
		in.Lease.RenewalSecs = 30
	}
	if in.Lease.DurationSecs <= 0 {
		in.Lease.DurationSecs = 90
	}
	switch dc := &in.DataCenter; {
	case strings.EqualFold(dc.Name, "Amazon"):
		dc.Class, dc.Name = "com.netflix.appinfo.AmazonInfo", "Amazon"
		if dc.Metadata == nil {
			dc.Metadata = Metadata{}
		}
	case dc.Name != "":
		*dc = DataCenter{Class: "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", Name: "MyOwn"}
	}
	in.ID = cmp.Or(in.ID, in.DataCenter.Metadata["instance-id"], in.HostName)
}

// Strip leaves an instance that has been removed only what a client needs to
// remove it too. From the zone, a Java client knows which region's cache has it.
func (in *Instance) Strip() {
	in.Metadata = nil
	in.HomePageURL, in.StatusPageURL, in.HealthCheckURL, in.SecureHealthCheckURL = "", "", "", ""
	if in.DataCenter.Metadata == nil {
		return
	}
	kept := Metadata{}
	for _, key := range []string{"instance-id", "availability-zone"} {
		if value := in.DataCenter.Metadata[key]; value != "" && len(value) <= MaxName {
			kept[key] = value
		}
	}
	in.DataCenter.Metadata = kept
}

// ParseStatus returns the status that s spells, or Unknown and false.
func ParseStatus(s string) (string, bool) {
	for _, status := range Statuses {
		if strings.EqualFold(strings.TrimSpace(s), status) {
			return status, true
		}
	}
	return Unknown, false
}

// Address returns where callers reach the instance. Like Spring, it takes the
// host name and prefers the secure port.
func (in *Instance) Address() (host string, port int, secure bool) {
	host = in.HostName
	// Some clients append the port, to make an id of the host name.
	if name, _, ok := strings.Cut(host, "]"); ok {
		host = strings.TrimPrefix(name, "[")
	} else if strings.Count(host, ":") == 1 {
		host, _, _ = strings.Cut(host, ":")
	}
	if in.SecurePort.Enabled {
		return host, int(in.SecurePort.Number), true
	}
	return host, int(in.Port.Number), false
}

// Zone returns the instance's zone, or "".
func (in *Instance) Zone() string {
	return cmp.Or(in.Metadata["zone"], in.DataCenter.Metadata["availability-zone"])
}

// VIPs returns the instance's virtual addresses, secure or not, in lower case.
func (in *Instance) VIPs() []string {
	var vips []string
	for vip := range strings.SplitSeq(strings.ToLower(in.VIP+","+in.SecureVIP), ",") {
		vip = strings.TrimSpace(vip)
		if vip != "" {
			vips = append(vips, vip)
		}
	}
	slices.Sort(vips)
	return slices.Compact(vips)
}

// Names returns every name under which a watcher may know the instance.
func (in *Instance) Names() []string {
	names := in.VIPs()
	if app := strings.ToLower(in.App); !slices.Contains(names, app) {
		names = append(names, app)
	}
	return names
}

// Validate says why a normalized instance cannot be registered. One that passes
// can be written in both formats, and read back by any client. size is the
// amount of text that it holds.
func (in *Instance) Validate() (size int, err error) {
	for _, f := range []struct {
		name, value string
		limit       int
		required    bool
	}{
		{"hostName", in.HostName, MaxName, true},
		{"instanceId", in.ID, MaxName, true},
		{"app", in.App, MaxName, true},
		{"ipAddr", in.IPAddr, MaxName, true},
		{"dataCenterInfo.name", in.DataCenter.Name, MaxName, true},
		{"appGroupName", in.AppGroup, MaxName, false},
		{"asgName", in.ASG, MaxName, false},
		{"vipAddress", in.VIP, MaxURL, false},
		{"secureVipAddress", in.SecureVIP, MaxURL, false},
		{"homePageUrl", in.HomePageURL, MaxURL, false},
		{"statusPageUrl", in.StatusPageURL, MaxURL, false},
		{"healthCheckUrl", in.HealthCheckURL, MaxURL, false},
		{"secureHealthCheckUrl", in.SecureHealthCheckURL, MaxURL, false},
	} {
		if f.required && f.value == "" {
			return 0, fmt.Errorf("%s is missing", f.name)
		}
		if err := checkText(f.value, f.limit, ""); err != nil {
			return 0, fmt.Errorf("%s %w", f.name, err)
		}
		size += len(f.value)
	}
	for _, metadata := range []Metadata{in.Metadata, in.DataCenter.Metadata} {
		n, err := metadata.validate()
		if err != nil {
			return 0, err
		}
		size += n
	}
	if size > MaxText {
		return 0, fmt.Errorf("the instance with its metadata is %w: %d bytes, and the limit is %d", ErrTooLarge, size, MaxText)
	}
	return size, cmp.Or(in.validateNames(), in.validateNumbers())
}

func (in *Instance) validateNames() error {
	switch {
	case strings.ContainsAny(in.HostName, ` /\?#@<>"`):
		return fmt.Errorf("hostName %q is not a host name or address", in.HostName)
	case in.ID == "." || in.ID == ".." || in.App == "." || in.App == "..":
		return errors.New(`neither instanceId nor app can be "." or "..", which no URL can carry`)
	case len(in.VIPs()) > MaxVIPs:
		return fmt.Errorf("vipAddress is %w: the limit is %d names", ErrTooLarge, MaxVIPs)
	}
	return nil
}

// validateNumbers keeps each number within the Java type that will read it.
func (in *Instance) validateNumbers() error {
	for _, f := range []struct {
		name         string
		value, limit Number
	}{
		{"port", in.Port.Number, math.MaxUint16},
		{"securePort", in.SecurePort.Number, math.MaxUint16},
		{"countryId", in.CountryID, math.MaxInt32},
		{"leaseInfo.renewalIntervalInSecs", in.Lease.RenewalSecs, math.MaxInt32},
		{"leaseInfo.durationInSecs", in.Lease.DurationSecs, math.MaxInt32},
	} {
		if f.value < 0 || f.value > f.limit {
			return fmt.Errorf("%s is %d, and must be from 0 to %d", f.name, f.value, f.limit)
		}
	}
	return nil
}

// checkText refuses what XML cannot carry, and other control characters unless
// allowed. Its error is worded to follow the name of the field.
func checkText(s string, limit int, allowed string) error {
	if len(s) > limit {
		return fmt.Errorf("is %w: %d bytes, and the limit is %d", ErrTooLarge, len(s), limit)
	}
	if !utf8.ValidString(s) {
		return errors.New("is not UTF-8")
	}
	for _, r := range s {
		if (unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF) && !strings.ContainsRune(allowed, r) {
			return fmt.Errorf("contains the control character %U", r)
		}
	}
	return nil
}
