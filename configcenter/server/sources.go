package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/props"
)

const maxImportDepth = 16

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
func (s *search) collect(l *layout, budget *props.Budget) ([]source, error) {
	q := s.query
	for profiles := q.profiles; ; {
		c := collector{
			search: s, budget: *budget, profiles: profiles, names: append([]string{"application"}, q.apps...),
			seen: map[string]bool{}, groups: map[string][]string{},
		}
		for _, suffix := range c.suffixes() {
			for _, loc := range l.locations {
				if err := c.addFolder(loc, suffix, 0); err != nil {
					return nil, err
				}
			}
		}
		more := c.activated(q.profiles)
		switch {
		case len(more) <= len(profiles):
			*budget = c.budget
			return c.sources, nil
		case len(more) > 2*maxListItems:
			return nil, fmt.Errorf("the files activate more than %d profiles", 2*maxListItems)
		}
		if i := slices.IndexFunc(more, func(p string) bool { return !validProfile(p) }); i >= 0 {
			return nil, fmt.Errorf("the files activate the invalid profile %.200q", more[i])
		}
		profiles = more
	}
}

// A collector gathers sources from the lowest rank to the highest.
type collector struct {
	*search
	budget   props.Budget
	names    []string
	profiles []string

	sources  []source
	seen     map[string]bool
	included []string            // by spring.profiles.include
	groups   map[string][]string // by spring.profiles.group.NAME
}

func (c *collector) suffixes() []string {
	suffixes := []string{""}
	for _, profile := range c.profiles {
		suffixes = append(suffixes, "-"+profile)
	}
	return suffixes
}

// activated orders profiles as Spring Boot does: included ones rank below the
// requested ones, and a group's members above the group.
func (c *collector) activated(requested []string) (all []string) {
	var add func(profiles []string)
	add = func(profiles []string) {
		for _, p := range profiles {
			if !slices.Contains(all, p) && len(all) <= 2*maxListItems {
				all = append(all, p)
				add(c.groups[props.Canonical(p)])
			}
		}
	}
	add(slices.DeleteFunc(c.included, func(p string) bool { return slices.Contains(requested, p) }))
	add(requested)
	return all
}

func (c *collector) addFolder(loc location, suffix string, depth int) error {
	for _, name := range c.names {
		for _, ext := range slices.Backward(props.Extensions()) {
			stem := path.Join(loc.dir, name+suffix)
			err := c.addFile(loc, stem+ext, depth)
			if errors.Is(err, fs.ErrNotExist) {
				err = c.addFile(loc, stem+strings.ToUpper(ext), depth) // as saved on Windows
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (c *collector) addFile(loc location, file string, depth int) error {
	name := loc.base + "/" + file
	if c.seen[name] {
		return nil
	}
	data, err := c.readFile(loc.tree, file)
	if errors.Is(err, fs.ErrNotExist) {
		return err
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	c.seen[name] = true
	documents, err := c.server.parsed.parse(name, data, c.share)
	if err != nil {
		return err
	}
	if err := c.budget.AddFile(name, len(data), documents); err != nil {
		return err
	}
	for i, d := range documents {
		if !d.Active(c.profiles) || d.Platform != "" && !strings.EqualFold(d.Platform, c.server.platform) {
			continue
		}
		if err := c.budget.AddDocument(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		src := source{name: name}
		if len(documents) > 1 {
			src.name = fmt.Sprintf("%s (document #%d)", name, i)
		}
		var imports []props.Property
		src.properties, imports = c.scan(d)
		c.sources = append(c.sources, src)
		for _, p := range imports {
			for _, target := range props.SplitList(p.Value) {
				err := c.addImport(loc, path.Dir(file), target, depth+1)
				if errors.Is(err, fs.ErrNotExist) {
					err = errors.New(err.Error()) // a missing import must not read as a missing importer
				}
				if err != nil {
					return fmt.Errorf("%s:%d: import %.200s: %w", name, p.Line, target, err)
				}
			}
		}
	}
	return nil
}

// scan notes the keys of d that control the server. It leaves out the old
// selector spring.profiles, which current Java clients refuse.
func (c *collector) scan(d props.Document) (properties, imports []props.Property) {
	selectors := map[string]bool{}
	for _, p := range d.Properties {
		if !strings.HasPrefix(p.Key, "spring") {
			continue
		}
		key := props.Canonical(p.Key)
		if dot := strings.LastIndexByte(key, '.'); dot >= 0 && props.IsIndex(key[dot+1:]) {
			key = key[:dot]
		}
		switch group, isGroup := strings.CutPrefix(key, "spring.profiles.group."); {
		case isGroup:
			if !strings.HasSuffix(p.Key, "]") || strings.HasSuffix(p.Key, "[0]") {
				c.groups[group] = nil // a list comes whole from one source
			}
			c.groups[group] = append(c.groups[group], profileList(p.Value)...)
		case key == "spring.profiles.include":
			c.included = append(c.included, profileList(p.Value)...)
		case key == "spring.config.import":
			imports = append(imports, p)
		case key == "spring.profiles":
			selectors[p.Key] = true
		}
	}
	properties = d.Properties
	if len(selectors) > 0 {
		properties = slices.DeleteFunc(slices.Clone(properties), func(p props.Property) bool { return selectors[p.Key] })
	}
	return properties, imports
}

// profileList leaves a list with placeholders to the client, whose environment
// they are meant for.
func profileList(value string) []string {
	if strings.Contains(value, "${") {
		return nil
	}
	return props.SplitList(value)
}

// addImport follows an import within the tree. Any other kind, such as
// consul: or vault:, is for the client.
func (c *collector) addImport(loc location, dir, target string, depth int) error {
	target, optional := strings.CutPrefix(target, "optional:")
	target = strings.TrimPrefix(target, "file:")
	if rest, ok := strings.CutPrefix(target, "classpath:"); ok {
		dir, target = ".", strings.TrimPrefix(rest, "/")
	}
	if strings.Contains(target, ":") || strings.Contains(target, "${") {
		return nil
	}
	if _, onDisk := loc.tree.(folder); onDisk {
		c.server.folderImports.Store(true)
	}
	file := path.Join(dir, target)
	switch outside := path.IsAbs(target) || !fs.ValidPath(file); {
	case outside && optional:
		return nil
	case outside:
		return errors.New("it leads out of the repository or folder")
	case c.seen[loc.base+"/"+file]:
		return nil
	case depth > maxImportDepth:
		return fmt.Errorf("imports are nested more than %d deep", maxImportDepth)
	}
	for _, suffix := range c.suffixes() {
		var err error
		if strings.HasSuffix(target, "/") {
			err = c.addFolder(location{loc.tree, loc.base, file}, suffix, depth)
		} else {
			err = c.addFile(loc, withSuffix(file, suffix), depth)
		}
		if err != nil && (!errors.Is(err, fs.ErrNotExist) || suffix == "" && !optional) {
			return err
		}
	}
	return nil
}

func withSuffix(file, suffix string) string {
	ext := path.Ext(file)
	return strings.TrimSuffix(file, ext) + suffix + ext
}
