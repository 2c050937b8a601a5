package dashboard

import (
	"fmt"
	"strings"
)

// A route is a gateway's, over the instances that have it.
type route struct {
	traffic
	Gateway   string `json:"gateway"`
	Path      string `json:"path"`
	Target    string `json:"target"`
	Fixed     bool   `json:"fixed,omitempty"` // Target is a URL
	Automatic bool   `json:"automatic,omitempty"`
	Holders   int    `json:"holders"`
	Of        int    `json:"of"`
	Level     level  `json:"level"`
	Status    string `json:"status"`
}

func (s *snapshot) addRoutes(members []*member) {
	links := make(map[pair]*link, len(s.links))
	for _, l := range s.links {
		links[pair{l.From, l.To}] = l
	}
	type key struct{ gateway, path, target string }
	routes := map[key]*route{}
	for m, r := range reports(members) {
		for _, reported := range r.Routes {
			k := key{m.Service, reported.Path, reported.Location}
			if routes[k] == nil {
				made := &route{
					Gateway: m.Service, Path: reported.Path, Target: reported.Location, Automatic: reported.Automatic,
					Fixed: strings.Contains(reported.Location, ":"), Of: s.byName[m.Service].Instances,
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

// setStatus takes the route's service and its link, either of which may be nil.
func (r *route) setStatus(target *service, l *link) {
	if l != nil {
		r.traffic = l.traffic
	}
	switch {
	case l != nil && l.Open:
		r.Level, r.Status = bad, "Circuit open"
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
