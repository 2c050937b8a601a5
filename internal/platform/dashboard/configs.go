package dashboard

import (
	"cmp"
	"slices"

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
}

func (s *snapshot) addConfigs(members []*member) {
	type key struct{ service, version, status string }
	configs, versions := map[key]*config{}, map[pair]bool{}
	for m, r := range reports(members) {
		if r.streamed {
			continue
		}
		svc, held := s.byName[m.Service], r.Config
		l, status := statusOf(held)
		k := key{m.Service, held.Version, status}
		c := configs[k]
		if c == nil {
			c = &config{
				Key: digest(k), Service: m.Service, Version: held.Version, Of: svc.Instances,
				Level: l, Status: status, Error: cmp.Or(held.Refused, held.Unreachable),
			}
			configs[k], s.configs = c, append(s.configs, c)
		}
		c.Holders++
		if c.Holders <= 3 {
			c.Examples = append(c.Examples, errtext.Text(m.Addr()))
		}
		c.Changed = max(c.Changed, r.local(held.Changed))
		s.Totals.Refusing += one(held.Refused != "")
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

func statusOf(held telemetry.Config) (level, string) {
	switch {
	case held.Refused != "":
		return bad, "Refused a newer one"
	case held.LastGood:
		return warn, "From the copy on disk"
	case held.Unreachable != "":
		return warn, "Source unreachable"
	}
	return ok, "In use"
}
