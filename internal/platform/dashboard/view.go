package dashboard

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The rows of a list that a view has at first, and at most. A page gets only
// what it shows, so its size does not grow with the fleet.
const (
	pageRows = 50
	maxRows  = 400

	excerptProblems = 6
	excerptRows     = 5
	graphNodes      = 16
	graphLinks      = 24
)

// A view is what one page shows.
type view struct {
	frame
	HasDemo   bool            `json:"hasDemo,omitempty"`
	Service   *service        `json:"service,omitempty"`
	Problems  *list[problem]  `json:"problems,omitempty"`
	Graph     *graph          `json:"graph,omitempty"`
	Services  *list[*service] `json:"services,omitempty"`
	Servers   []*service      `json:"servers,omitempty"`
	Instances *list[instance] `json:"instances,omitempty"`
	Circuits  *list[circuit]  `json:"circuits,omitempty"`
	Kinds     *list[call]     `json:"kinds,omitempty"`
	Calls     *list[*call]    `json:"calls,omitempty"`
	Configs   *list[*config]  `json:"configs,omitempty"`
	Refreshes *list[refresh]  `json:"refreshes,omitempty"`
	Routes    *list[*route]   `json:"routes,omitempty"`
	Trace     *trace          `json:"trace,omitempty"`
	// Unseen are the services that the page should cover, and cannot.
	Unseen *list[unseen] `json:"unseen,omitempty"`
}

type unseen struct {
	Service string `json:"service"`
	Why     string `json:"why"`
}

// A list is the first Items of Total. Full means that no more can be had.
type list[T any] struct {
	Items []T  `json:"items"`
	Total int  `json:"total"`
	Full  bool `json:"full,omitempty"`
}

// pick lists the first of the items that match, each as show has it.
func pick[T, V any](items []T, limit int, match func(T) bool, show func(T) V) *list[V] {
	l := &list[V]{Items: []V{}, Full: limit == maxRows}
	for _, item := range items {
		if match(item) {
			l.Total++
			if l.Total <= limit {
				l.Items = append(l.Items, show(item))
			}
		}
	}
	return l
}

func same[T any](item T) T { return item }

// A query is what a page asks for.
type query struct {
	page, service, kind string
	words               []string
	trace               string // if that is what the words are
	limit               int    // or zero
}

func parseQuery(v url.Values) query {
	limit, _ := strconv.Atoi(v.Get("limit"))
	q := query{
		page: cmp.Or(v.Get("page"), "overview"), service: strings.ToLower(v.Get("service")), kind: v.Get("kind"),
		words: head(strings.Fields(strings.ToLower(v.Get("q"))), 8), limit: min(max(limit, 0), maxRows),
	}
	if id := traceID.FindStringSubmatch(strings.Join(q.words, " ")); id != nil && q.page == "calls" {
		q.trace = id[1]
	}
	return q
}

// finds reports whether each of the query's words is in one of the texts.
func (q query) finds(texts ...string) bool {
	return !slices.ContainsFunc(q.words, func(word string) bool {
		return !slices.ContainsFunc(texts, func(t string) bool { return strings.Contains(strings.ToLower(t), word) })
	})
}

// concerns reports whether the query is about one of the services, or about all.
func (q query) concerns(services ...string) bool {
	return q.service == "" || slices.Contains(services, q.service)
}

func (s *snapshot) view(q query) view {
	v := view{frame: s.frame}
	limit := cmp.Or(q.limit, pageRows)
	switch q.page {
	case "service":
		var instances []*instance
		v.Service = s.byName[q.service]
		if v.Service != nil {
			instances = v.Service.instances
		}
		v.Instances = pick(instances, limit, func(i *instance) bool { return q.findsInstance(q.service, i) }, (*instance).inFull)
		q.words = nil // the filter is for the instances
		fallthrough
	case "overview":
		v.Problems = pick(s.problems, cmp.Or(q.limit, excerptProblems), func(p problem) bool { return q.concerns(p.subject, p.caller) }, same)
		v.Graph, v.Circuits, v.Kinds = s.graph(q), s.pickCircuits(q, excerptRows), s.pickKinds(q, excerptRows)
		v.Unseen = s.pickUnseen(0, func(svc *service) bool { return q.concerns(svc.Name) })
	case "services":
		v.Services, v.Servers = pick(s.services, limit, q.findsService, same), pick(s.servers, limit, q.findsService, same).Items
	case "circuits":
		v.Circuits = s.pickCircuits(q, limit)
	case "calls":
		switch {
		case q.trace != "":
			v.Trace = new(s.trace(q.trace))
			v.Calls = pick(v.Trace.calls, limit, func(*call) bool { return true }, same)
		case q.kind != "":
			var calls []*call
			if i := slices.IndexFunc(s.kinds, func(k kind) bool { return k.calls[0].Kind == q.kind }); i >= 0 {
				calls = s.kinds[i].calls
			}
			v.Calls = pick(calls, limit, q.findsCall, same)
		default:
			v.Kinds = s.pickKinds(q, limit)
		}
		v.Unseen = s.pickUnseen(excerptRows, func(svc *service) bool { return q.concerns(svc.Name) })
	case "config":
		v.Configs = pick(s.configs, limit, func(c *config) bool {
			return q.finds(append([]string{c.Service, c.Version, c.Status, c.Error}, c.Keys...)...)
		}, same)
		v.Unseen = s.pickUnseen(limit, func(svc *service) bool { return q.finds(svc.Name) })
	case "routes":
		v.Routes = pick(s.routes, limit, func(r *route) bool {
			return q.finds(slices.Concat([]string{r.Gateway, r.ID, r.Path, r.Target}, r.Conditions, r.Filters)...)
		}, same)
		v.Unseen = s.pickUnseen(limit, (*service).isGateway)
		v.Problems = pick(s.problems, excerptProblems, func(p problem) bool { return p.Page == "config" && s.byName[p.subject].isGateway() }, same)
	}
	return v
}

func (svc *service) isGateway() bool { return svc.Role == "gateway" }

func (s *snapshot) pickUnseen(limit int, match func(*service) bool) *list[unseen] {
	return pick(s.services, limit, func(svc *service) bool { return svc.unseen != "" && match(svc) },
		func(svc *service) unseen { return unseen{svc.Name, svc.unseen} })
}

func (q query) findsService(svc *service) bool {
	return q.finds(svc.Name, svc.Role, svc.Note) || slices.ContainsFunc(svc.instances, func(i *instance) bool { return q.findsInstance(svc.Name, i) })
}

func (q query) findsInstance(service string, i *instance) bool {
	return q.finds(service, i.Zone, i.Addr, i.ID, i.Health, i.Version)
}

func (s *snapshot) pickCircuits(q query, limit int) *list[circuit] {
	return pick(s.circuits, limit, func(c *circuit) bool {
		state := stateClosed
		if c.tripped() {
			state = stateOpen
		}
		return q.concerns(c.Service, c.Target) && q.finds(c.Service, c.Name, c.Target, state)
	}, (*circuit).withHistory)
}

func (q query) findsCall(c *call) bool {
	if len(q.words) == 0 {
		return true
	}
	texts := []string{c.Service, c.Instance, c.Target, c.Command, c.Request, c.Result, c.Why, c.Error, c.Trace}
	if c.Result == "fallback" {
		texts = append(texts, "fell back")
	}
	for _, a := range c.Attempts {
		texts = append(texts, a.Role, a.Addr, a.Outcome)
	}
	return q.finds(texts...)
}

// pickKinds shows each kind by the latest of its calls that the query finds.
func (s *snapshot) pickKinds(q query, limit int) *list[call] {
	return pick(s.kinds, limit, func(k kind) bool {
		return q.concerns(k.calls[0].Service, k.calls[0].Target) && slices.ContainsFunc(k.calls, q.findsCall)
	}, func(k kind) call {
		shown := *k.calls[slices.IndexFunc(k.calls, q.findsCall)]
		shown.Count, shown.More = 0, k.trimmed
		for _, c := range k.calls {
			shown.Count += c.Count
		}
		if shown.barred {
			shown.Before = s.latestWhy(shown.Service, func(c *call) bool { return c.Command == shown.Command })
		}
		return shown
	})
}

type graph struct {
	Nodes  []node  `json:"nodes"`
	Edges  []*link `json:"edges"`
	Hidden int     `json:"hidden"`
}

type node struct {
	Name      string `json:"name"`
	Level     level  `json:"level"`
	Instances int    `json:"instances"`
	Up        int    `json:"up"`
	Ejected   int    `json:"ejected"`
}

// graph takes as many links as can be read, the troubled first. If some do not
// fit and some are troubled, it leaves out all the healthy ones.
func (s *snapshot) graph(q query) *graph {
	g := &graph{Nodes: []node{}, Edges: []*link{}}
	links := pick(s.links, len(s.links), func(l *link) bool { return q.concerns(l.From, l.To) }, same).Items
	troubleOnly := q.service == "" && len(links) > graphLinks && links[0].Level > ok
	var drawn []string
	for _, l := range links {
		more := slices.DeleteFunc(slices.Compact([]string{l.From, l.To}), func(name string) bool { return slices.Contains(drawn, name) })
		if len(g.Edges) == graphLinks || len(drawn)+len(more) > graphNodes || troubleOnly && l.Level == ok {
			g.Hidden++
			continue
		}
		g.Edges, drawn = append(g.Edges, l), append(drawn, more...)
	}
	slices.Sort(drawn)
	for _, name := range drawn {
		n := node{Name: name, Level: unknown}
		if svc := s.byName[name]; svc != nil {
			n = node{name, svc.Level, svc.Instances, svc.Up, svc.Ejected}
		}
		g.Nodes = append(g.Nodes, n)
	}
	return g
}
