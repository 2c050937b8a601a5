package registrytest_test

import (
	"testing"

	"github.com/virga/virga/registry/registrytest"
	"github.com/virga/virga/registry/static"
)

func ExampleRun() {
	var t *testing.T // that of your driver's test
	registrytest.Run(t, registrytest.Harness{
		Open: func(*testing.T) registrytest.Driver { return static.New() },
	})
}
