package dashboard

import (
	"slices"
	"strings"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
)

// A config stands for the instances of a service that hold the same version
// and have the same to say of it.
type config struct {
	Key      string   `json:"key"`
	Service  string   `json:"service"`
	Version  string   `json:"version,omitempty"`
	Holders  int      `json:"holders"`
	Of       int      `json:"of"`
	Examples []string `json:"examples"`
	Level    level    `json:"level"`
	Status   string   `json:"status"`
	Error    string   `json:"error,omitempty"`
	Changed  int64    `json:"changed,omitempty"`
	// Keys are some of those that changed then.
	Keys []string `json:"keys,omitempty"`
}

func (s *snapshot) addConfigs(members []*member) {
	type key struct{ service, version, status, why string }
	configs, versions := map[key]*config{}, map[pair]bool{}
	for m, r := range reports(members) {
		svc, held := s.byName[m.Service], r.Config
		l, status := statusOf(held)
		if r.source != fromState || isServer(m.Service) && l == ok {
			continue
		}
		k := key{m.Service, held.Version, status, strings.TrimSpace(held.Refused + "\n" + held.Unreachable)}
		c := configs[k]
		if c == nil {
			c = &config{
				Key: digest(k), Service: m.Service, Version: held.Version, Of: svc.Instances,
				Level: l, Status: status, Error: k.why,
			}
			configs[k], s.configs = c, append(s.configs, c)
		}
		c.Holders++
		if c.Holders <= 3 {
			c.Examples = append(c.Examples, errtext.Text(m.Addr()))
		}
		if changed := r.local(held.Changed); changed > c.Changed {
			c.Changed, c.Keys = changed, held.ChangedKeys
		}
		s.Totals.Misconfigured += one(l > ok)
		if v := (pair{m.Service, held.Version}); !versions[v] {
			versions[v], svc.Version = true, held.Version
			svc.Versions++
		}
	}
	for _, c := range s.configs {
		if c.Level == ok && s.byName[c.Service].Versions > 1 {
			c.Level, c.Status = warn, "Versions differ"
		}
	}
	slices.SortStableFunc(s.configs, func(a, b *config) int { return worstFirst(a.Level, b.Level) })
}

// addFailures shows what a supervisor cannot run, which may never have registered.
func (s *snapshot) addFailures(failures []Failure) {
	for _, f := range failures {
		svc, detail, l := s.service(strings.ToLower(f.Service)), errtext.Text(f.Detail), bad
		if svc.Up > 0 {
			l = warn
		}
		key := digest("failure", svc.Name)
		s.problems = append(s.problems, problem{Key: key, Level: l, Title: svc.Name + " " + f.What, Detail: detail, Page: "config", subject: svc.Name})
		s.configs = slices.Insert(s.configs, 0, &config{Key: key, Service: svc.Name, Level: bad, Status: strings.TrimSuffix(sentence(f.What), "."), Error: detail})
		s.Totals.Misconfigured++
	}
}

func statusOf(held telemetry.Config) (level, string) {
	switch {
	case held.SourceFailed:
		return bad, "Source has an error"
	case held.Refused != "":
		return bad, "Refused a newer one"
	case held.LastGood:
		return warn, "From the copy on disk"
	case held.Unreachable != "":
		return warn, "Source unreachable"
	}
	return ok, "In use"
}
