package bustest_test

import (
	"testing"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/bustest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestInMemoryTransport(t *testing.T) {
	b := new(broker)
	bustest.Run(t, bustest.Harness{
		New: func(*testing.T) bus.Transport { return &transport{broker: b} },
		Interrupt: func(*testing.T) func() {
			b.setDown(true)
			return func() { b.setDown(false) }
		},
	})
}
