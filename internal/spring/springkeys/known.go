package springkeys

import (
	_ "embed"
	"strings"
)

// A Part is the piece of virga that reads a key.
type Part string

// The parts. Each after the second is a server.
const (
	PartLoader    Part = "loader"
	PartService   Part = "service"
	PartGateway   Part = "gateway"
	PartRegistry  Part = "registry"
	PartConfig    Part = "config"
	PartDashboard Part = "dashboard"
	PartDev       Part = "dev"
	PartBus       Part = "bus"
)

// A KnownKey is a key that some part reads. In it, * is a name, and a final **
// is the rest of a map's key.
type KnownKey struct {
	Key  string
	Part Part
}

// The list is written down so that a service knows the servers' keys without
// linking them. The tests of cmd/virga/internal/doctor make it from the readers.
//
//go:embed known.txt
var known string

// Known returns every key that virga reads.
func Known() []KnownKey {
	var keys []KnownKey
	for line := range strings.Lines(known) {
		if key, part, ok := strings.Cut(strings.TrimSpace(line), " "); ok && key != "#" {
			keys = append(keys, KnownKey{key, Part(part)})
		}
	}
	return keys
}
