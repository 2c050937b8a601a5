package shed

import (
	"context"
	"net/http"
	"time"

	"github.com/virga/virga/internal/transport/pathshape"
)

// A Model stands for Go's scheduler.
type Model struct {
	Yield func()
	Await func(context.Context, <-chan struct{})
	Sleep func(context.Context)
}

func (m Model) yield()                                          { m.Yield() }
func (m Model) await(ctx context.Context, turn <-chan struct{}) { m.Await(ctx, turn) }
func (m Model) sleep(ctx context.Context)                       { m.Sleep(ctx) }

// UseScheduler puts a model in the place of Go's scheduler.
func (s *Shedder) UseScheduler(m Model, processors int) { s.cpu.init(m, processors) }

// Freeze holds the next tick back, as stopping the process would.
func (s *Shedder) Freeze(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer.Stop() {
		s.timer.Reset(d)
	}
}

// Queueing reports whether requests go through the gate.
func (s *Shedder) Queueing() bool { return s.cpu.queueing.Load() }

// Routes counts the routes that have a group.
func (s *Shedder) Routes() int { return len(*s.routes.known.Load()) }

// RouteName returns the name of r's route.
func RouteName(r *http.Request) string {
	return string(pathshape.Append(make([]byte, 0, pathshape.MaxBytes), r.Method, r.URL.Path))
}
