package server

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/props"
)

// A source is one active document. In a list of them, a later one wins.
type source struct {
	name       string
	properties []props.Property // shared; never changed
	decrypted  map[string]bool  // the keys whose values were encrypted
}

// largest returns the name of the source with the most text.
func largest(sources []source) (name string) {
	most := -1
	for _, src := range sources {
		size := 0
		for _, p := range src.properties {
			size += len(p.Key) + len(p.Value)
		}
		if size > most {
			name, most = src.name, size
		}
	}
	return name
}

// A search is one attempt to find the files of an answer, within a share of the
// limits.
type search struct {
	server   *Server
	query    query
	layouts  []*layout
	share    props.Share
	deadline time.Time
}

func (s *search) readFile(t tree, name string) ([]byte, error) {
	if time.Now().After(s.deadline) {
		return nil, errSearchTimeout
	}
	return t.ReadFile(name, s.share.Of(props.MaxFileSize))
}

// sources returns what applies to the query, decrypted.
func (s *search) sources() ([]source, error) {
	budget := props.Budget{Share: s.share}
	var all []source
	for _, l := range s.layouts {
		found, err := s.collect(l, &budget)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if len(all) == 0 && s.server.settings.RefuseEmpty {
		return nil, failf(http.StatusNotFound, "no file applies to %s", strings.Join(s.query.apps, ","))
	}
	if len(s.server.overrides.properties) > 0 {
		all = append(all, s.server.overrides)
	}
	for i := range all {
		all[i] = s.server.decrypt(all[i])
	}
	return all, nil
}

// collect reads the files again for as long as they activate more profiles.
func (s *search) collect(l *layout, budget *props.Budget) (sources []source, err error) {
	for profiles := s.query.profiles; ; {
		c := collector{search: s, layout: l, budget: *budget, profiles: profiles, loaded: map[string]bool{}}
		documents, err := c.documents()
		if err != nil {
			return nil, err
		}
		more := activated(s.query.profiles, documents)
		switch {
		case len(more) <= len(profiles):
			*budget = c.budget
			for _, d := range documents {
				sources = append(sources, d.source)
			}
			return sources, nil
		case len(more) > 2*maxListItems:
			return nil, fmt.Errorf("the files activate more than %d profiles", 2*maxListItems)
		}
		if i := slices.IndexFunc(more, func(p string) bool { return !validProfile(p) }); i >= 0 {
			return nil, fmt.Errorf("the files activate the invalid profile %.200q", more[i])
		}
		profiles = more
	}
}

// activated orders profiles as Spring's server does: included ones rank above the
// requested ones, and a group's members above the group.
func activated(requested []string, documents []document) (all []string) {
	groups := map[string][]string{}
	for _, d := range documents {
		maps.Copy(groups, d.groups)
	}
	var add func(profiles []string)
	add = func(profiles []string) {
		for _, p := range profiles {
			if !slices.Contains(all, p) && len(all) <= 2*maxListItems {
				all = append(all, p)
				add(groups[props.Canonical(p)])
			}
		}
	}
	add(requested)
	for _, d := range slices.Backward(documents) {
		add(d.included)
	}
	return all
}

// A document is a source, with what its keys tell the server to do.
type document struct {
	source   source
	imports  []props.Property    // spring.config.import
	included []string            // spring.profiles.include
	groups   map[string][]string // spring.profiles.group.NAME
}

// scan leaves out the old selector spring.profiles, which current Java clients
// refuse.
func scan(parsed props.Document) document {
	d := document{source: source{properties: parsed.Properties}, groups: map[string][]string{}}
	selectors := map[string]bool{}
	for _, p := range parsed.Properties {
		if !strings.HasPrefix(p.Key, "spring") {
			continue
		}
		key := props.Canonical(p.Key)
		if dot := strings.LastIndexByte(key, '.'); dot >= 0 && props.IsIndex(key[dot+1:]) {
			key = key[:dot]
		}
		switch group, isGroup := strings.CutPrefix(key, "spring.profiles.group."); {
		case isGroup:
			d.groups[group] = append(d.groups[group], profileList(p.Value)...)
		case key == "spring.profiles.include":
			d.included = append(d.included, profileList(p.Value)...)
		case key == "spring.config.import":
			d.imports = append(d.imports, p)
		case key == "spring.profiles":
			selectors[p.Key] = true
		}
	}
	if len(selectors) > 0 {
		d.source.properties = slices.DeleteFunc(slices.Clone(parsed.Properties), func(p props.Property) bool { return selectors[p.Key] })
	}
	return d
}

// profileList leaves a list with placeholders to the client, whose environment
// they are meant for.
func profileList(value string) []string {
	if strings.Contains(value, "${") {
		return nil
	}
	return props.SplitList(value)
}
