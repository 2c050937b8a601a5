package zuul

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/virga/virga/gateway"
)

// A routeDescription is a route as Spring Cloud Gateway's endpoint lists it.
type routeDescription struct {
	Predicate string   `json:"predicate"`
	ID        string   `json:"route_id"`
	Filters   []string `json:"filters"`
	URI       string   `json:"uri"`
	Order     int      `json:"order"`
}

func describe(route gateway.RouteInfo) routeDescription {
	d := routeDescription{strings.Join(route.Predicates, " && "), route.ID, append([]string{}, route.Filters...), route.Location, route.Order}
	if d.Predicate == "" {
		d.Predicate = "Path=" + route.FullPath
	}
	if !strings.Contains(d.URI, ":") {
		d.URI = "lb://" + d.URI
	}
	return d
}

// gatewayHandler is Spring Cloud Gateway's endpoint, without the requests that
// add and delete routes. Its refresh does nothing, since the table is always current.
func gatewayHandler(g *gateway.Gateway) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, path, _ := strings.Cut(r.URL.Path, "/actuator/gateway/")
		if path == "refresh" && r.Method == http.MethodPost {
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "routes come only from the configuration", http.StatusMethodNotAllowed)
			return
		}
		routes := []routeDescription{}
		for _, route := range g.Routes() {
			routes = append(routes, describe(route))
		}
		var answer any = routes
		if path != "routes" {
			i := slices.IndexFunc(routes, func(d routeDescription) bool { return path == "routes/"+d.ID })
			if i < 0 {
				http.NotFound(w, r)
				return
			}
			answer = routes[i]
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // only the connection can fail
	})
}
