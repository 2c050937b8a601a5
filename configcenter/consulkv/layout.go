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

// A place is where one layer is kept: a folder if it ends with a slash, which
// keeps config/shop apart from config/shop2, and otherwise one key.
func holds(place, key string) bool {
	if strings.HasSuffix(place, "/") {
		return strings.HasPrefix(key, place) && !strings.HasSuffix(key, "/")
	}
	return key == place
}

// stems returns the contexts without their profiles, highest first. Every place
// starts with one of them.
func (s Settings) stems(req configcenter.Request) []string {
	var stems []string
	for _, context := range slices.Backward(s.Contexts) {
		stems = append(stems, strings.Trim(context, "/"))
	}
	if len(stems) > 0 {
		return stems
	}
	for _, prefix := range slices.Backward(s.Prefixes) {
		for _, name := range slices.Compact([]string{cmp.Or(s.Name, req.Name, s.DefaultContext), s.DefaultContext}) {
			stems = append(stems, strings.Trim(strings.Trim(prefix, "/")+"/"+name, "/"))
		}
	}
	return stems
}

// places returns where to look, highest precedence first.
func (s Settings) places(req configcenter.Request) []string {
	separators := []string{s.ProfileSeparator}
	if s.Format == Files {
		separators = slices.Compact(append(separators, "-"))
	}
	var suffixes []string
	if len(s.Contexts) == 0 {
		for _, profile := range slices.Backward(req.Profiles) {
			for _, separator := range separators {
				suffixes = append(suffixes, separator+profile)
			}
		}
	}
	suffixes = append(suffixes, "")

	var places []string
	for _, stem := range s.stems(req) {
		for _, suffix := range suffixes {
			places = append(places, s.placesOf(stem+suffix)...)
		}
	}
	return places
}

func (s Settings) placesOf(context string) []string {
	switch {
	case s.Format == KeyValue:
		return []string{context + "/"}
	case s.Format != Files:
		return []string{context + "/" + s.DataKey}
	case len(s.Contexts) > 0 && path.Ext(context) != "":
		return []string{context}
	}
	var files []string
	for _, extension := range props.Extensions() {
		files = append(files, context+"."+strings.TrimPrefix(extension, "."))
	}
	return files
}

// layers returns what a place holds, highest first.
func (s Settings) layers(place string, pairs []*api.KVPair, profiles []string, budget *props.Budget) ([]configcenter.Layer, error) {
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
		if !d.Active(profiles) {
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
