package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/virga/virga/internal/transport/hosting"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
)

// host is a service as a [hosting.Host].
type host struct{ s *Service }

var _ hosting.Host = host{}

func (h host) Listen(address string, port int, portKey string) (net.Listener, error) {
	return h.s.bind(h.s.life, address, port, portKey)
}

func (h host) TLS() *tls.Config { return h.s.tls }

func (h host) RegisteredPort() int { return cmp.Or(h.s.registry.Instance.Port, h.s.self.Port) }

func (h host) Divert(take func(http.ResponseWriter, *http.Request) bool) {
	h.s.extensions.change(func(e *extensions) { e.divert = take })
}

// diverting returns next behind take, which may be nil.
func diverting(take func(http.ResponseWriter, *http.Request) bool, next http.Handler) http.Handler {
	if take == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 || !take(w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

func (h host) Advertise(key, value string) {
	h.s.extensions.change(func(e *extensions) {
		if e.metadata == nil {
			e.metadata = map[string]string{}
		}
		e.metadata[key] = value
	})
}

func (h host) Healthy() bool {
	s, c := h.s, h.s.settings.Get().management
	return s.statusAfter(s.checks.recent(s.life, c.HealthInterval, c.HealthTimeout)) == registry.Up
}

func (h host) Serve(ctx context.Context, route string, stream bool, r hosting.Request) {
	s := h.s
	now := time.Since(s.traffic.start)
	s.traffic.last.set(now)
	if r.Foreign() {
		s.traffic.lastForeign.set(now)
	}
	var header http.Header // copying it would be most of the cost of a plain call
	if len(s.baggage.RemoteFields)+len(s.baggage.LogFields) > 0 || r.Values("traceparent") != nil || r.Values("b3") != nil || r.Values("x-b3-traceid") != nil {
		header = r.Header()
	} else if id := r.Values("x-request-trace-id"); id != nil {
		header = http.Header{observe.TraceIDHeader: id}
	}
	s.observer.ServeRPC(ctx, route, header, func(ctx context.Context) (status int) {
		ctx = s.baggage.Join(ctx, header)
		if stream {
			return r.Handle(ctx) // a request scope would cache results for as long as it lasts
		}
		ctx = resilience.WithRequestScope(ctx)
		if !s.settings.Get().shed {
			return r.Handle(ctx)
		}
		if err := s.shedder.Do(ctx, route, func() { status = r.Handle(ctx) }); err != nil {
			return r.Refuse(ctx, err)
		}
		return status
	})
}
