package registry

import (
	"maps"
	"net"
	"slices"
	"strconv"
)

// A Status says whether an instance should be called. The zero value is Up.
type Status uint8

// The statuses are Eureka's; other registries are mapped onto them.
const (
	Up Status = iota
	Down
	Starting
	OutOfService
	Unknown
)

// String returns the status as Eureka and Spring's health endpoint spell it.
func (s Status) String() string {
	switch s {
	case Up:
		return "UP"
	case Down:
		return "DOWN"
	case Starting:
		return "STARTING"
	case OutOfService:
		return "OUT_OF_SERVICE"
	default:
		return "UNKNOWN"
	}
}

// An Instance is one process of a service. Once handed to or received from
// this package, its Tags and Metadata are shared and must not be modified.
type Instance struct {
	// ID is unique among the instances of the service.
	ID      string
	Service string
	// Host is a name or an IP address, without brackets.
	Host string
	Port int
	// ServerName, if set, is the name that was looked up to get Host. Requests carry it
	// in their Host header, and TLS verifies it.
	ServerName string
	// Secure means that Port speaks TLS.
	Secure bool
	Status Status
	Zone   string
	// Weight is the instance's share of traffic relative to the others. Zero
	// counts as one.
	Weight   int
	Tags     []string
	Metadata map[string]string
}

// Addr returns host:port, ready to dial.
func (i Instance) Addr() string {
	return net.JoinHostPort(i.Host, strconv.Itoa(i.Port))
}

// URL returns the instance's base URL, with no final slash.
func (i Instance) URL() string {
	if i.Secure {
		return "https://" + i.Addr()
	}
	return "http://" + i.Addr()
}

// Equal reports whether every field of the two instances is the same.
func (i Instance) Equal(o Instance) bool {
	return i.ID == o.ID && i.Service == o.Service && i.Host == o.Host && i.Port == o.Port && i.ServerName == o.ServerName &&
		i.Secure == o.Secure && i.Status == o.Status && i.Zone == o.Zone && i.Weight == o.Weight &&
		slices.Equal(i.Tags, o.Tags) && maps.Equal(i.Metadata, o.Metadata)
}
