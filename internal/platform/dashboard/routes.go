package dashboard

import (
	"fmt"
	"slices"
	"strings"
)

// A route is a gateway's, over the instances that have it.
type route struct {
	traffic
	Gateway   string `json:"gateway"`
	ID        string `json:"id"`
	Path      string `json:"path"`
	Target    string `json:"target"`
	Fixed     bool   `json:"fixed,omitempty"` // Target is a URL
	Automatic bool   `json:"automatic,omitempty"`
	// Conditions are the predicates other than the one that Path shows.
	Conditions []string `json:"conditions,omitempty"`
	Filters    []string `json:"filters,omitempty"`
	Holders    int      `json:"holders"`
	Of         int      `json:"of"`
	Level      level    `json:"level"`
	Status     string   `json:"status"`
}

func (s *snapshot) addRoutes(members []*member) {
	links := make(map[pair]*link, len(s.links))
	for _, l := range s.links {
		links[pair{l.From, l.To}] = l
	}
	type key struct{ gateway, id, path, target, parts string }
	routes := map[key]*route{}
	for m, r := range reports(members) {
		for _, reported := range r.Routes {
			k := key{m.Service, reported.ID, reported.Path, reported.Location, fmt.Sprint(reported.Predicates, reported.Filters)}
			if routes[k] == nil {
				made := &route{
					Gateway: m.Service, ID: reported.ID, Path: reported.Path, Target: reported.Location, Automatic: reported.Automatic,
					Fixed: strings.Contains(reported.Location, ":"), Of: s.byName[m.Service].Instances,
					Conditions: conditions(reported.Predicates), Filters: reported.Filters,
				}
				callee := reported.ID // a gateway calls a URL by its route's id
				if !made.Fixed {
					made.Target = strings.ToLower(made.Target)
					callee = made.Target
				}
				made.setStatus(s.byName[made.Target], links[pair{m.Service, strings.ToLower(callee)}])
				routes[k], s.routes = made, append(s.routes, made)
			}
			routes[k].Holders++
		}
	}
}

func conditions(predicates []string) []string {
	i := slices.IndexFunc(predicates, func(p string) bool { return strings.HasPrefix(strings.ToLower(p), "path=") })
	if i < 0 {
		return predicates
	}
	return slices.Concat(predicates[:i], predicates[i+1:])
}

// setStatus takes the route's service and its link, either of which may be nil.
func (r *route) setStatus(target *service, l *link) {
	if l != nil {
		r.traffic = l.traffic
	}
	switch {
	case l != nil && l.Open:
		r.Level, r.Status = bad, "Circuit open"
	case strings.HasPrefix(r.Target, "forward:"), strings.HasPrefix(r.Target, "no:"):
		r.Level, r.Status = unknown, "The gateway itself"
	case r.Fixed:
		r.Level, r.Status = unknown, "Fixed address"
	case target == nil:
		r.Level, r.Status = unknown, "Not in the registry"
	case target.Up == 0:
		r.Level, r.Status = bad, "None up"
	default:
		r.Level, r.Status = target.Level, fmt.Sprintf("%d of %d up", target.Up, target.Instances)
	}
}
