package service

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// A Server serves a listener of its own beside the service's, as an [http.Server] does.
type Server interface {
	// Serve blocks until Shutdown or Close is called. If it returns earlier, the
	// service shuts down and Run returns the error.
	Serve(net.Listener) error
	// Shutdown takes no more requests, and waits for those in flight until ctx ends.
	Shutdown(ctx context.Context) error
	// Close closes all connections at once. It may be called more than once, also
	// during or after Shutdown.
	Close() error
}

// Use wraps the service's handler in middleware, of which the first added is the
// outermost. Middleware runs after load shedding, and does not wrap the management
// endpoints. Use panics if [Service.Run] has been called.
func (s *Service) Use(middleware func(http.Handler) http.Handler) {
	s.extensions.change(func(e *extensions) { e.middleware = append(e.middleware, middleware) })
}

// UseLast adds middleware that runs after all that [Service.Use] has added, and so
// sees a request as it will be routed. routes is the handler that was given to
// [Service.Run]. Run calls middleware before it calls any that Use has added. UseLast
// panics if Run has been called.
func (s *Service) UseLast(middleware func(next, routes http.Handler) http.Handler) {
	s.extensions.change(func(e *extensions) { e.last = append(e.last, middleware) })
}

// AddServer has [Service.Run] serve ln with server before the service registers,
// and drain it together with the service's own listener. The service closes ln.
// AddServer panics if Run has been called.
func (s *Service) AddServer(ln net.Listener, server Server) {
	s.OnClose(func() { _ = ln.Close() })
	s.extensions.change(func(e *extensions) { e.servers = append(e.servers, boundServer{server, ln}) })
}

// OnStart has [Service.Run] call fn once it has accepted the configuration and is
// serving, before the service registers. OnStart panics if Run has been called.
func (s *Service) OnStart(fn func()) {
	s.extensions.change(func(e *extensions) { e.onStart = append(e.onStart, fn) })
}

type boundServer struct {
	Server
	listener net.Listener
}

// extensions are what modules and Build add to a service. They do not change once
// Run has frozen them.
type extensions struct {
	mu         sync.Mutex
	frozen     bool
	middleware []func(http.Handler) http.Handler
	last       []func(next, routes http.Handler) http.Handler
	servers    []boundServer
	onStart    []func()
	divert     func(http.ResponseWriter, *http.Request) bool
	metadata   map[string]string
}

func (e *extensions) change(apply func(*extensions)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.frozen {
		panic("service: Run, Use, AddServer or OnStart called after Run")
	}
	apply(e)
}

func (e *extensions) freeze() { e.change(func(e *extensions) { e.frozen = true }) }
