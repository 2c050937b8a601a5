package call

import (
	"sync"
	"sync/atomic"

	"github.com/virga/virga/internal/transport/pathshape"
	"github.com/virga/virga/lb"
)

// maxRouteErrors bounds a RouteErrors, since paths may come from untrusted clients.
const maxRouteErrors = 512

// RouteErrors tells an instance's server errors from a route's. They are the
// route's once two instances have given one, until the route next succeeds.
type RouteErrors struct {
	count atomic.Int32 // len(failedOn), to spare a healthy service the lock

	mu       sync.Mutex
	failedOn map[string]string // the instance by route, or "" if there were several
}

// Failed records a server error, and returns what it says about the instance.
func (r *RouteErrors) Failed(rt Route, instance string) lb.Outcome {
	var space [pathshape.MaxBytes]byte
	route := string(pathshape.Append(space[:0], rt.Method, rt.Path))
	r.mu.Lock()
	defer r.mu.Unlock()
	first, known := r.failedOn[route]
	if known && first != instance {
		r.failedOn[route] = ""
		return lb.RouteError
	}
	if r.failedOn == nil || len(r.failedOn) == maxRouteErrors {
		r.failedOn = map[string]string{}
	}
	r.failedOn[route] = instance
	r.count.Store(int32(len(r.failedOn)))
	return lb.ServerError
}

// Succeeded records an answer that is not a server error.
func (r *RouteErrors) Succeeded(rt Route) {
	if r.count.Load() == 0 {
		return
	}
	var space [pathshape.MaxBytes]byte
	route := pathshape.Append(space[:0], rt.Method, rt.Path)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.failedOn, string(route))
	r.count.Store(int32(len(r.failedOn)))
}
