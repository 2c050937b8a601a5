package server

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry/eureka/internal/restart"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// pollerMemory is how long a client that polled is assumed to be still there.
const pollerMemory = 70 * time.Second

// A call is a request, with the segments that its route's stars stand for.
type call struct {
	*http.Request
	args []string
}

func (c call) key() wire.Key { return wire.Key{App: strings.ToUpper(c.args[0]), ID: c.args[1]} }

func (c call) origin() origin {
	if strings.EqualFold(c.Header.Get(replicationHeader), "true") {
		return fromPeer
	}
	return fromClient
}

// routes are tried in order. A ServeMux would redirect the doubled and trailing
// slashes that Eureka's clients send, and they do not follow.
var routes = []struct {
	method, path string
	serve        func(*Server, http.ResponseWriter, call)
}{
	{http.MethodPut, "apps/*/*", (*Server).serveHeartbeat},
	{http.MethodGet, "apps/delta", (*Server).serveDelta},
	{http.MethodGet, "apps", (*Server).serveAll},
	{http.MethodGet, "apps/*", (*Server).serveApplication},
	{http.MethodGet, "apps/*/*", (*Server).serveInstance},
	{http.MethodGet, "instances/*", (*Server).serveInstanceByID},
	{http.MethodGet, "vips/*", (*Server).serveVIP},
	{http.MethodGet, "svips/*", (*Server).serveSecureVIP},
	{http.MethodPost, "apps/*", (*Server).serveRegister},
	{http.MethodDelete, "apps/*/*", (*Server).serveCancel},
	{http.MethodPut, "apps/*/*/status", (*Server).serveOverride},
	{http.MethodDelete, "apps/*/*/status", (*Server).serveOverride},
	{http.MethodPut, "apps/*/*/metadata", (*Server).serveMetadata},
	{http.MethodPost, "peerreplication/batch", (*Server).serveBatch},
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(peerHeader) == s.store.epoch {
		w.WriteHeader(http.StatusLoopDetected)
		return
	}
	s.policy.Load().Protect(http.HandlerFunc(s.route)).ServeHTTP(w, r)
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if s.closing.Err() != nil {
		refuse(w, errClosing)
		return
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	path := strings.FieldsFunc(r.URL.EscapedPath(), func(c rune) bool { return c == '/' })
	if len(path) == 0 && method == http.MethodGet {
		s.servePage(w, r)
		return
	}
	if len(path) < 2 || path[0] != "eureka" {
		http.Error(w, "not found; Eureka's protocol is under /eureka/, as in /eureka/apps", http.StatusNotFound)
		return
	}
	path = path[1:]
	if path[0] == "v2" {
		path = path[1:]
	}

	var allowed []string
	for _, route := range routes {
		args, ok := match(route.path, path)
		switch {
		case !ok:
			continue
		case route.method != method:
			allowed = append(allowed, route.method)
			continue
		case method == http.MethodGet && !s.isReady():
			w.Header().Set("Retry-After", "1")
			http.Error(w, "the registry is catching up with its peers", http.StatusServiceUnavailable)
			return
		}
		c := call{r, args}
		w.Header().Set(wire.CallersHeader, s.callers(c.origin()))
		w.Header().Set(restart.EpochHeader, s.store.epoch)
		s.noteEpoch(r.Header.Get(restart.EpochHeader))
		s.notePeer(r.Header)
		s.refill.describe(w.Header())
		route.serve(s, w, c)
		return
	}
	if allowed == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
}

func match(pattern string, path []string) (args []string, ok bool) {
	if strings.Count(pattern, "/")+1 != len(path) {
		return nil, false
	}
	for want := range strings.SplitSeq(pattern, "/") {
		if want == "*" {
			arg, _ := url.PathUnescape(path[0]) // EscapedPath is always valid
			args = append(args, arg)
		} else if want != path[0] {
			return nil, false
		}
		path = path[1:]
	}
	return args, true
}

// callers tells an instance whether anyone will be slow to see it leave. Peers
// are told only of this server's clients, or they would echo it for ever.
func (s *Server) callers(asker origin) string {
	recent := func(at *atomic.Int64) bool { return time.Since(time.UnixMilli(at.Load())) < pollerMemory }
	if recent(&s.stockPeerAnswered) {
		return wire.Mixed
	}
	if recent(&s.polledHere) || asker == fromClient && recent(&s.polledAtPeer) {
		return wire.Polling
	}
	return wire.Watching
}
