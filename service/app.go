package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/gcballast"
)

// An App describes a service, so that main, a test and a tool can all start the
// same thing.
type App struct {
	// Name is the default for spring.application.name.
	Name string
	// Defaults are configuration keys that rank below every other source.
	Defaults map[string]string
	// Build wires the service's own code and returns what serves it.
	Build func(*Service) (http.Handler, error)
	// Modules are added to those that are built in. Each is idle until its keys
	// are set.
	Modules []Module
	// ErrorFormat, if set, writes every error of the service, also that of an unknown
	// route. It takes the place of spring.mvc.problemdetails.enabled.
	ErrorFormat httpapi.ErrorFormat

	// Role marks a part of the platform, such as "registry", rather than a
	// business service. The gateway gives it no automatic route, and it
	// refuses to listen beyond loopback without credentials.
	Role string
	// Edge marks a gateway, whose clients are untrusted. It may listen anywhere,
	// and their deadline header is left to its handler.
	Edge bool
}

// RoleKey is the metadata key under which an App's Role is registered.
const RoleKey = "virga-role"

// Run builds the app and serves it until ctx ends, as [Service.Run] does.
func (a App) Run(ctx context.Context, opts ...Option) error {
	svc, err := a.New(ctx, opts...)
	if err != nil {
		return err
	}
	defer svc.Close()
	handler, err := a.Build(svc)
	if err != nil {
		return err
	}
	return svc.Run(ctx, handler)
}

const usage = `Usage: %s [--key=value...]

Runs the service until it is interrupted. Any key of application.yml may also be
given as a flag or as an environment variable:

  --server.port=8081                SERVER_PORT=8081
  --spring.profiles.active=prod     SPRING_PROFILES_ACTIVE=prod
`

// Main is the whole of a service's main function. It runs the app until SIGINT
// or SIGTERM, and on a second signal ends at once. If the app fails, it prints
// why and exits with status 1. Given --help, it only says how to configure it.
//
// Unless GOGC or GOMEMLIMIT is set, it lets about 8 MB more garbage gather between
// collections, which saves a busy service a tenth of its CPU time.
func Main(app App, opts ...Option) {
	// Beside other arguments, -h may be a flag of the program's own.
	if args := newOptions(opts).args; slices.Contains(args, "--help") || slices.Equal(args, []string{"-h"}) {
		fmt.Printf(usage, app.Name)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	release := gcballast.Hold()
	err := app.Run(ctx, opts...)
	release()
	if err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", app.Name, err)
		os.Exit(1)
	}
}
