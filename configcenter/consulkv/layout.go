package consulkv

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
)

// holds reports whether key is at the path of a place.
func holds(place, key string) bool {
	if strings.HasSuffix(place, "/") {
		return strings.HasPrefix(key, place) && !strings.HasSuffix(key, "/")
	}
	return key == place
}

// A place is where one layer is kept.
type place struct {
	// path is a folder if it ends with a slash, which keeps config/shop apart from
	// config/shop2, and otherwise one key.
	path string
	// stem is the context without its profile, with which path starts.
	stem       string
	forProfile bool
	imported   int // the index of the import that names it
}

// layout returns where to look, highest precedence first.
func (s Settings) layout(req configcenter.Request) (all []place) {
	imports := req.Imports
	if len(imports) == 0 {
		imports = []string{""}
	}
	for n, location := range slices.Backward(imports) {
		_, named, _ := strings.Cut(strings.TrimPrefix(location, "//"), "/")
		contexts := strings.FieldsFunc(named, func(r rune) bool { return r == ';' })
		if strings.Trim(named, "/;") == "" {
			contexts = s.Contexts
		}
		stems, profiles := contexts, []string(nil)
		if len(contexts) == 0 {
			stems, profiles = s.usualContexts(req), req.Profiles
		}
		for _, stem := range slices.Backward(stems) {
			for _, p := range s.placesOf(strings.Trim(stem, "/"), profiles) {
				if !slices.ContainsFunc(all, func(higher place) bool { return higher.path == p.path }) {
					p.imported = n
					all = append(all, p)
				}
			}
		}
	}
	return all
}

// usualContexts returns the contexts without their profiles, lowest first.
func (s Settings) usualContexts(req configcenter.Request) (contexts []string) {
	for _, prefix := range s.Prefixes {
		for _, name := range []string{s.DefaultContext, cmp.Or(s.Name, req.Name, s.DefaultContext)} {
			contexts = append(contexts, strings.Trim(prefix, "/")+"/"+name)
		}
	}
	return contexts
}

// placesOf returns the places of a context and its profiles, highest first.
func (s Settings) placesOf(stem string, profiles []string) (places []place) {
	separators, endings := []string{s.ProfileSeparator}, []string{"/"}
	switch {
	case s.Format == YAML || s.Format == Properties:
		endings = []string{"/" + s.DataKey}
	case s.Format == Files && profiles == nil && path.Ext(stem) != "":
		endings = []string{""}
	case s.Format == Files:
		separators, endings = append(separators, "-"), []string{".properties", ".yaml", ".yml"}
	}
	for _, ending := range endings {
		for _, profile := range slices.Backward(profiles) {
			for _, separator := range separators {
				places = append(places, place{path: stem + separator + profile + ending, stem: stem, forProfile: true})
			}
		}
	}
	for _, ending := range endings {
		places = append(places, place{path: stem + ending, stem: stem})
	}
	return places
}

// places returns the paths of the layout.
func (s Settings) places(req configcenter.Request) (paths []string) {
	for _, p := range s.layout(req) {
		paths = append(paths, p.path)
	}
	return paths
}

// Scheme implements [configcenter.ImportedSource]. An import such as
// "consul:host:port/one;two" names contexts, as [Settings.Contexts] does. Its
// address is not used: that is [Settings.Agent].
func (s *Source) Scheme() string { return "consul" }

// Place implements [configcenter.ImportedSource].
func (s *Source) Place(req configcenter.Request, layer string) (index int, forProfile bool) {
	for _, p := range s.settings.layout(req) {
		if layer == "consul:"+p.path {
			return p.imported, p.forProfile
		}
	}
	return len(req.Imports) - 1, false
}

// layers returns what a place holds, highest first.
func (s Settings) layers(place string, pairs []*api.KVPair, req configcenter.Request, budget *props.Budget) ([]configcenter.Layer, error) {
	name := "consul:" + place
	pairs = slices.DeleteFunc(slices.Clone(pairs), func(p *api.KVPair) bool { return !holds(place, p.Key) })
	if len(pairs) == 0 {
		return nil, nil
	}
	parse := props.Parse
	switch s.Format {
	case KeyValue:
		layer := configcenter.Layer{Name: name}
		for _, p := range pairs {
			text, err := props.Text(p.Value)
			if err != nil {
				return nil, &props.Error{File: "consul:" + p.Key, Err: err}
			}
			key := strings.ReplaceAll(p.Key[len(place):], "/", ".")
			value := string(text)
			if err := budget.Add(key, value); err != nil {
				return nil, &props.Error{File: "consul:" + p.Key, Err: err}
			}
			layer.Properties = append(layer.Properties, configcenter.Property{Key: key, Value: value})
		}
		return []configcenter.Layer{layer}, nil
	case YAML:
		parse = props.ParseYAML
	case Properties:
		parse = props.ParseProperties
	}
	documents, err := parse(name, pairs[0].Value)
	if err == nil {
		err = budget.AddFile(name, len(pairs[0].Value), documents)
	}
	if err != nil {
		return nil, err
	}
	var layers []configcenter.Layer
	for _, d := range slices.Backward(documents) {
		if !d.Active(req.Profiles) || !d.OnPlatform(req.Platform) {
			continue
		}
		layer := configcenter.Layer{Name: name}
		for _, p := range d.Properties {
			layer.Properties = append(layer.Properties, configcenter.Property{Key: p.Key, Value: p.Value, Line: p.Line})
		}
		layers = append(layers, layer)
	}
	return layers, nil
}
