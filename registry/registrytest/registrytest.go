// Package registrytest checks a registry driver against the contract of package
// registry. Every driver in this module passes it, and yours can run it too.
package registrytest

import (
	"context"
	"testing"
	"time"

	"github.com/virga/virga/registry"
)

// testTimeout is the time limit of each test. A passing test never reaches it.
const testTimeout = time.Minute

// A Driver is what is under test. If it is also a [registry.Lister], that is
// checked too.
type Driver interface {
	registry.Registrar
	registry.Watcher
}

// A Harness gives the suite a registry to work on.
type Harness struct {
	// Open returns a driver, and closes it with t.Cleanup. It is called once for
	// each test, and tests run one at a time. They may share a registry: each
	// uses services of its own. Instances are on 127.0.0.1 and nothing listens
	// there, so the registry must not probe them.
	Open func(t *testing.T) Driver
	// Wipe restarts, empty and at the same address, the registry behind the
	// driver that was opened last. If nil, the test that needs it is skipped.
	Wipe func(t *testing.T)
	// Stored returns an instance as the registry reports it, for one that cannot hold
	// every address or status. If nil, instances must come back as they were registered.
	Stored func(registry.Instance) registry.Instance
}

// Run runs the suite as subtests of t. A driver may add metadata to an instance,
// and change the case of its service's name.
func Run(t *testing.T, h Harness) {
	tests := []struct {
		name string
		run  func(*suite)
	}{
		{"UnknownServiceIsEmpty", unknownServiceIsEmpty},
		{"FieldsSurvive", fieldsSurvive},
		{"RegisterReplaces", registerReplaces},
		{"StatusIsReported", statusIsReported},
		{"NamesIgnoreCase", namesIgnoreCase},
		{"RenewNeedsRegistration", renewNeedsRegistration},
		{"DeregisterRemovesOne", deregisterRemovesOne},
		{"WatchHearsOfChanges", watchHearsOfChanges},
		{"WatchMissesNothing", watchMissesNothing},
		{"WatchBlocksUntilCanceled", watchBlocksUntilCanceled},
		{"ManyWriters", manyWriters},
		{"ServicesAreListed", servicesAreListed},
		{"RecoversFromWipe", recoversFromWipe},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			driver := h.Open(t)
			ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
			defer cancel()
			test.run(&suite{T: t, ctx: ctx, driver: driver, wipe: h.Wipe, stored: h.Stored, service: uniqueName()})
		})
	}
}
