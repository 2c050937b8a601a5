package kubetest

import (
	"context"
	"sync"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// An Instance is a service that runs until Stop is called or the test ends.
type Instance struct {
	*service.Service
	// Stop shuts the service down gracefully, and returns the result of its Run.
	Stop func() error
	Log  *testkit.Log
}

// Launch runs an app with only the given environment, flags and files. dir may be empty.
func Launch(t *testing.T, app service.App, dir string, environ []string, flags ...string) Instance {
	t.Helper()
	log := new(testkit.Log)
	svc, err := app.New(t.Context(), service.WithArgs(flags...), service.WithEnviron(environ...), service.WithDir(dir),
		service.WithLogOutput(log), service.WithCircuitPrefix(t.TempDir()))
	must(t, err)
	t.Cleanup(svc.Close)
	handler, err := app.Build(svc)
	must(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- svc.Run(ctx, handler) }()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() {
		svc.Close() // without lingering
		if _ = stop(); t.Failed() {
			t.Logf("log of %s:\n%s", svc.Addr(), log)
		}
	})
	return Instance{svc, stop, log}
}
