package zuul

import (
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/observe/edge"
	"github.com/virga/virga/service"
)

// observed adds the service's observers to the user's hooks.
func observed(svc *service.Service, hooks gateway.Hooks) (gateway.Hooks, error) {
	measure, err := edge.Hooks(svc.Observer())
	if err != nil {
		return hooks, err
	}
	recorder, own := telemetry.RecorderOf(svc), hooks.Done
	hooks.Done = func(x *gateway.Exchange, result gateway.Result) {
		measure.Done(x, result)
		if result.Fallback {
			recorder.FellBack(result.Err)
		}
		if own != nil {
			own(x, result)
		}
	}
	ownGone := hooks.RouteGone
	hooks.RouteGone = func(route gateway.RouteInfo) {
		measure.RouteGone(route)
		if ownGone != nil {
			ownGone(route)
		}
	}
	return hooks, nil
}

func routesOf(g *gateway.Gateway) []telemetry.Route {
	var routes []telemetry.Route
	for _, r := range g.Routes() {
		routes = append(routes, telemetry.Route{
			ID: r.ID, Path: r.FullPath, Location: errtext.Text(r.Location), Retryable: r.Retryable, Automatic: r.Automatic,
			Predicates: r.Predicates, Filters: r.Filters,
		})
	}
	return routes
}
