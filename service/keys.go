package service

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/resilience"
)

// ClaimKeys says that the program itself acts on these keys. Any other key
// under Spring's or virga's prefixes that the kit does not read is
// reported in the log.
//
// A key that protects something in Spring, and that the kit does not enforce,
// makes [Service.Run] fail unless it is claimed before. A section such as
// "spring.security.oauth2.resourceserver" claims all such keys below it.
func (s *Service) ClaimKeys(keys ...string) { s.claimed.add(keys...) }

// A nameSet is safe for concurrent use. Its zero value is empty.
type nameSet struct {
	mu    sync.Mutex
	names map[string]bool
}

func (s *nameSet) add(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[string]bool{}
	}
	for _, name := range names {
		s.names[name] = true
	}
}

func (s *nameSet) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.names))
}

// checkKeys refuses this configuration, and any later one, if it asks for
// protection that nothing gives. It also logs what "virga doctor" would find,
// now and as it changes. It must follow Build, where keys are claimed.
func (s *Service) checkKeys() error {
	_, err := configcenter.Derive(s.config, func(snapshot *configcenter.Snapshot) (struct{}, error) {
		r := springkeys.NewReader(snapshot)
		springkeys.RefuseUnenforced(r, s.part(), s.claimed.all())
		return struct{}{}, r.Err()
	})
	if err != nil {
		return err
	}
	s.reportUnmatchedNames()
	s.OnClose(s.config.OnChange(s.reportLateKeys))
	s.OnClose(check.Follow(s.config, s.NamedLogger(configLog), s.findings))
	return nil
}

func (s *Service) part() springkeys.Part {
	if s.app.Edge {
		return springkeys.PartGateway
	}
	return cmp.Or(springkeys.Part(s.app.Role), springkeys.PartService)
}

func (s *Service) findings(snapshot *configcenter.Snapshot) []check.Finding {
	r := springkeys.NewReader(snapshot)
	s.readFixed(r)
	live := s.readLive(r)
	part, claimed := cmp.Or(springkeys.Part(s.app.Role), springkeys.PartService), s.claimed.all()
	r.Accept(claimed...)
	springkeys.RefuseUnenforced(r, s.part(), claimed) // to mark the keys of claimed sections
	findings := check.Keys(r, part)
	if part != springkeys.PartRegistry {
		findings = append(findings, check.Registry(snapshot)...)
	}
	// A gateway's calls follow from its routes, and the other servers make none.
	if part == springkeys.PartService {
		findings = append(findings, check.Budgets(check.NewPlanner(snapshot, live.client, live.commands, s.app.Edge).Calls())...)
	}
	return findings
}

// reportUnmatchedNames names the Resilience4j instances and Feign clients that mean none
// of the commands that Build has defined. In Java they may be named in any way, by
// annotations. It is no warning, since a raw call defines its command only when it is made.
func (s *Service) reportUnmatchedNames() {
	if s.part() != springkeys.PartService {
		return
	}
	circuits := s.commands.Circuits()
	configured := slices.AppendSeq(springkeys.FeignClients(s.config.Snapshot()), maps.Keys(s.settings.Get().commands.Instances))
	unmatched := slices.DeleteFunc(configured, func(name string) bool {
		return slices.ContainsFunc(circuits, func(c *resilience.Circuit) bool {
			return names.MatchesCommand(name, c.Name(), nil) || names.MatchesCommand(name, c.Group(), nil)
		})
	})
	if len(unmatched) > 0 {
		slices.Sort(unmatched)
		s.NamedLogger(configLog).Info("these Resilience4j instances or Feign clients match no command, typed client or service so far; "+
			"their settings apply only once a service or command of that name is used", "names", strings.Join(slices.Compact(unmatched), ", "))
	}
}

// reportLateKeys names the changed keys that are read only at start.
func (s *Service) reportLateKeys(keys []string) {
	changed := map[string]bool{}
	for _, key := range keys {
		changed[props.Canonical(key)] = true
	}
	r := springkeys.NewReader(s.config.Snapshot())
	s.readFixed(r)
	for _, key := range r.Keys() {
		if changed[props.Canonical(key)] {
			s.NamedLogger(configLog).Warn("this key takes effect at the next start", "key", key)
		}
	}
}
