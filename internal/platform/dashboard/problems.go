package dashboard

import (
	"cmp"
	"fmt"
	"slices"
)

// A problem is something that needs attention, in words.
type problem struct {
	Key    string `json:"key"`
	Level  level  `json:"level"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	// Page and Service say where to learn more.
	Page    string `json:"page"`
	Service string `json:"service,omitempty"`

	// subject is the service at fault, and caller the one that suffers, if any.
	subject, caller string
}

// addProblems lists what is wrong, and passes it on to the services concerned.
func (s *snapshot) addProblems() {
	if nodes := s.byName[theRegistry]; s.Registry.Error != "" && (nodes == nil || nodes.Up > 0) {
		s.problems = append(s.problems, problem{Key: "registry", Level: bad, Page: "services", subject: theRegistry,
			Title: "the dashboard cannot read the registry", Detail: s.Registry.Error})
	}
	for _, svc := range s.servers {
		s.problems = append(s.problems, s.ailmentsOf(svc)...)
	}
	for _, c := range s.circuits {
		// A link says that calls fail, unless the command is the program's own.
		if c.tripped() || c.level > ok && c.Target == "" {
			s.problems = append(s.problems, s.circuitProblem(c))
		}
	}
	for _, l := range s.links {
		if l.Level > ok && !l.Open {
			s.problems = append(s.problems, problem{
				Key: digest("link", l.From, l.To), Level: l.Level, Page: "calls", Service: l.From, subject: l.To, caller: l.From,
				Title:  fmt.Sprintf("%s of calls from %s to %s fail", percent(l.Failing, l.Rate), l.From, l.To),
				Detail: s.latestWhy(l.From, func(c *call) bool { return c.Target == l.To }),
			})
		}
	}
	explained := map[string]bool{}
	for _, p := range s.problems {
		explained[p.subject], explained[p.caller] = true, true
	}
	for _, svc := range s.services {
		own := s.ailmentsOf(svc)
		s.problems = append(s.problems, own...)
		p := problem{Key: digest("service", svc.Name), Page: "service", Service: svc.Name, subject: svc.Name}
		switch served := svc.served; {
		case svc.Up == 0 && svc.Instances > 0 && !slices.ContainsFunc(own, func(p problem) bool { return p.Level == bad }):
			p.Level, p.Title, p.Detail = bad, svc.Name+" has no instance in service", svc.instances[0].Addr+": "+svc.instances[0].Health+"."
		case served.severity(false) > ok && !explained[svc.Name]:
			p.Level, p.Detail = served.severity(false), "It answers them with a status of 500 or above."
			p.Title = fmt.Sprintf("%s of requests to %s fail", percent(served.Failing, served.Rate), svc.Name)
		default:
			continue
		}
		s.problems = append(s.problems, p)
	}
	slices.SortStableFunc(s.problems, func(a, b problem) int { return worstFirst(a.Level, b.Level) })

	for _, p := range s.problems {
		s.Totals.Grave += one(p.Level == bad)
		s.byName[p.subject].suffer(p.Level, p.Title)
		s.byName[p.caller].suffer(warn, p.Title)
	}
	s.Totals.Problems = len(s.problems)
	for _, svc := range s.byName {
		s.Totals.SickServices += one(svc.Level >= warn)
	}
}

func (svc *service) suffer(l level, note string) {
	if svc != nil && l > svc.Level {
		svc.Level, svc.Note = l, note
	}
}

func (s *snapshot) circuitProblem(c *circuit) problem {
	p := problem{
		Key: digest("circuit", c.Service, c.Name), Level: c.level, Page: "calls", Service: c.Service,
		subject: cmp.Or(c.Target, c.Service), caller: c.Service,
		Title:  fmt.Sprintf("%s of runs of %s in %s fail", percent(c.Failing, c.Rate), c.Name, c.Service),
		Detail: cmp.Or(s.latestWhy(c.Service, func(failed *call) bool { return failed.Command == c.Name }), sentence(c.Causes)),
	}
	if c.tripped() {
		p.Title = fmt.Sprintf("Circuit %s is open in %s", c.Name, c.Service)
	}
	if c.tripped() && c.Hosts > 1 {
		p.Title = fmt.Sprintf("Circuit %s is open in %d of %d instances of %s", c.Name, c.Open+c.HalfOpen, c.Hosts, c.Service)
	}
	if c.Forced {
		p.Detail = "It is forced open."
	}
	if c.outside {
		p.Page = "circuits"
	}
	return p
}

// latestWhy returns why the latest of a service's calls that match failed. It
// passes over short circuits, which are an effect and not a cause.
func (s *snapshot) latestWhy(service string, match func(*call) bool) string {
	latest := &call{}
	for _, k := range s.kinds {
		if c := k.calls[0]; c.Service == service && c.At > latest.At && !c.barred && c.Result != "recovered" && match(c) {
			latest = c
		}
	}
	return latest.Why
}

// ailmentsOf has a problem for each ailment, however many instances suffer from it. While
// a server is down, it leaves out that each service cannot reach it.
func (s *snapshot) ailmentsOf(svc *service) (problems []problem) {
	type group struct {
		ailment
		addr  string
		count int
		down  bool
	}
	var groups []*group
	for _, inst := range svc.instances {
		for _, a := range inst.ailments {
			if cause := s.byName[a.blames]; cause != nil && cause.Up < cause.Instances {
				continue
			}
			i := slices.IndexFunc(groups, func(g *group) bool { return g.one == a.one })
			if i < 0 {
				if len(groups) == maxChecks {
					continue
				}
				i, groups = len(groups), append(groups, &group{ailment: a, addr: inst.Addr, down: inst.down})
			}
			groups[i].count++
		}
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Or(one(b.down)-one(a.down), cmp.Compare(a.one, b.one)) })
	for _, g := range groups {
		p := problem{Key: digest(svc.Name, g.one), Level: warn, Detail: g.detail, Page: cmp.Or(g.page, "service"), subject: svc.Name}
		if g.page == "" {
			p.Service = svc.Name
		}
		if g.down && svc.Up == 0 {
			p.Level = bad
		}
		switch {
		case svc.Instances == 1:
			p.Title = svc.Name + " " + g.one
		case g.count == 1:
			p.Title, p.Detail = fmt.Sprintf("1 of %d instances of %s %s", svc.Instances, svc.Name, g.one), g.addr+": "+g.detail
		default:
			p.Title = fmt.Sprintf("%d of %d instances of %s %s", g.count, svc.Instances, svc.Name, g.many)
		}
		problems = append(problems, p)
	}
	return problems
}
