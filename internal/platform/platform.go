// Package platform runs services inside this process, above all the servers of
// a fleet on one machine. It is what "virga dev" and servicetest have in common.
package platform

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"

	busserver "github.com/virga/virga/bus/server"
	"github.com/virga/virga/service"
)

// Flags turns keys into --key=value flags.
func Flags(keys map[string]string) []string {
	flags := make([]string, 0, len(keys))
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		flags = append(flags, "--"+key+"="+keys[key])
	}
	return flags
}

// A Member is an app that has been started.
type Member struct {
	*service.Service
	// Role and Edge are the app's.
	Role string
	Edge bool

	stop context.CancelFunc
	done chan struct{}
	err  error // set before done is closed
}

// Start returns once app accepts connections. Unless opts say otherwise, its
// flags are all its configuration: it sees no files and no environment.
//
// ctx bounds only the start. The caller must Stop or Kill the result.
func Start(ctx context.Context, app service.App, flags []string, log io.Writer, opts ...service.Option) (*Member, error) {
	if app.Build == nil {
		return nil, errors.New("the app has no Build function")
	}
	svc, err := app.New(ctx, slices.Concat(
		[]service.Option{service.WithEnviron(), service.WithDir(""), service.WithLogOutput(log)},
		opts, []service.Option{service.WithArgs(flags...)})...)
	if err != nil {
		return nil, err
	}
	m := &Member{Service: svc, Role: app.Role, Edge: app.Edge, done: make(chan struct{})}
	defer func() {
		if m.stop == nil { // also if Build panics, or ends a test
			svc.Close()
		}
	}()
	handler, err := app.Build(svc)
	if err != nil {
		return nil, err
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	started := make(chan struct{})
	svc.OnStart(func() { close(started) })
	go func() {
		defer close(m.done)
		if err := svc.Run(ctx, handler); !errors.Is(err, http.ErrServerClosed) {
			m.err = err
		}
	}()
	select {
	case <-started:
		return m, nil
	case <-m.done:
		m.stop()
		return nil, cmp.Or(m.err, http.ErrServerClosed)
	}
}

// Stop shuts the member down as SIGTERM would, and kills it if ctx ends first.
func (m *Member) Stop(ctx context.Context) error {
	m.stop()
	select {
	case <-m.done:
	case <-ctx.Done():
		m.Kill()
	}
	return m.err
}

// Kill ends the member as a crash would, and waits for it.
func (m *Member) Kill() {
	m.Close()
	m.stop()
	<-m.done
}

// StartBus starts the bus server, which is not a service, on a loopback port or, for
// zero, a free one. It logs only warnings and errors.
func StartBus(port int, log io.Writer) (*busserver.Server, error) {
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return busserver.Start(busserver.Settings{Port: port}, busserver.Options{Logger: logger})
}

// InUse reports whether another program listens on addr.
func InUse(addr string) bool {
	ln, err := net.Listen("tcp", addr)
	if err == nil {
		_ = ln.Close()
	}
	return err != nil && !errors.Is(err, os.ErrPermission)
}
