package registrytest_test

import (
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry/registrytest"
	"github.com/virga/virga/registry/static"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestStaticRegistry(t *testing.T) {
	registrytest.Run(t, registrytest.Harness{
		Open: func(*testing.T) registrytest.Driver { return static.New() },
	})
}
