package edge

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/internal/telemetry/series"
)

// routeTimers are Spring Cloud Gateway's timer of the requests that matched a route.
type routeTimers struct {
	*series.Timers
	known *series.Table[routeKey, *series.Timer]
}

type routeKey struct {
	id, location   string
	method, status uint32
}

func newRouteTimers(buckets []float64) routeTimers {
	timers := series.NewTimers("spring_cloud_gateway_requests_seconds", "Time taken to answer a request on a route.", buckets,
		"routeId", "routeUri", "httpMethod", "httpStatusCode", "status", "outcome")
	return routeTimers{timers, series.New(
		func(k routeKey) *series.Timer {
			uri, code := errtext.Text(k.location), strconv.Itoa(int(k.status))
			if !strings.Contains(uri, ":") {
				uri = "lb://" + uri
			}
			name := strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_", "'m", "_am").Replace(http.StatusText(int(k.status))))
			if name == "" {
				name = code
			}
			return timers.With(k.id, uri, series.Methods[k.method], code, name, series.Outcome(int(k.status)))
		},
		func(k routeKey) routeKey { return routeKey{series.Other, series.Other, k.method, k.status / 100 * 100} },
	)}
}

func (t routeTimers) observe(x *gateway.Exchange, result gateway.Result) {
	t.known.Get(routeKey{x.Route.ID, x.Route.Location, series.MethodIndex(x.Request.Method), uint32(result.Status)}).Observe(result.Duration)
}

func (t routeTimers) forget(id string) {
	t.known.DeleteFunc(func(k routeKey) bool { return k.id == id })
	t.Delete("routeId", id)
}
