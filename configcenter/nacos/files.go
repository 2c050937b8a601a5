package nacos

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/transport/nacosapi"
)

// A fileID names a file within a namespace.
type fileID struct{ group, dataID string }

// String returns the name of the file's layers.
func (id fileID) String() string { return "nacos:" + id.group + "/" + id.dataID }

// A file is one of those that a request reads.
type file struct {
	fileID
	format     string
	watched    bool
	once       bool // it is not read again
	expected   bool // the user has named it, so its absence is worth a warning
	forProfile bool
}

// validName matches the data IDs and groups that Nacos accepts.
var validName = regexp.MustCompile(`^[\pL\pN_.:-]+$`)

// files returns what to read for a request, lowest first.
func (s Settings) files(req configcenter.Request) (files []file, _ error) {
	for _, location := range req.Imports {
		f, err := s.parseImport(location)
		if err != nil {
			return nil, fmt.Errorf("spring.config.import: nacos:%s: %w", location, err)
		}
		files = append(files, f)
	}
	if len(files) == 0 {
		files = s.defaultFiles(req)
	}
	var distinct []file
	for _, f := range slices.Backward(files) { // a file ranks at the highest of its places
		if !validName.MatchString(f.dataID) || !validName.MatchString(f.group) {
			return nil, fmt.Errorf("%q: a data ID and a group may hold only letters, digits and _ . : -", f)
		}
		if !slices.ContainsFunc(distinct, func(other file) bool { return other.fileID == f.fileID }) {
			distinct = append(distinct, f)
		}
	}
	slices.Reverse(distinct)
	return distinct, nil
}

func (s Settings) defaultFiles(req configcenter.Request) (files []file) {
	for _, f := range s.Shared {
		files = append(files, file{
			fileID: fileID{cmp.Or(f.Group, nacosapi.DefaultGroup), f.DataID}, format: formatOf(f.DataID, "properties"),
			watched: f.Refresh, once: !f.Refresh, expected: true,
		})
	}
	name := cmp.Or(s.Name, req.Name)
	ids := []string{name, name + "." + s.Extension}
	for _, profile := range req.Profiles {
		if profile != "default" { // which stands for no active profile
			ids = append(ids, name+"-"+profile+"."+s.Extension)
		}
	}
	for _, id := range ids {
		files = append(files, file{fileID: fileID{s.Group, id}, format: s.Extension, watched: true})
	}
	return files
}

// parseImport reads dataId[?group=G&refreshEnabled=false&preference=remote]. Like Spring,
// it ignores other parameters.
func (s Settings) parseImport(location string) (file, error) {
	id, rawQuery, _ := strings.Cut(strings.TrimPrefix(location, "/"), "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || id == "" {
		return file{}, errors.New("want a data ID, as in nacos:shop.yml or nacos:shop.yml?group=SALES")
	}
	f := file{
		fileID: fileID{cmp.Or(query.Get("group"), s.Group), id}, format: formatOf(id, s.Extension),
		watched: strings.EqualFold(cmp.Or(query.Get("refreshEnabled"), "true"), "true"), expected: true, forProfile: s.PreferRemote,
	}
	if preference := query.Get("preference"); preference != "" {
		f.forProfile = strings.EqualFold(preference, "remote")
	}
	return f, nil
}

func formatOf(dataID, otherwise string) string {
	return cmp.Or(strings.TrimPrefix(path.Ext(dataID), "."), otherwise)
}

// Scheme implements [configcenter.ImportedSource].
func (*Source) Scheme() string { return "nacos" }

// Place implements [configcenter.ImportedSource].
func (s *Source) Place(req configcenter.Request, layer string) (index int, forProfile bool) {
	for i, location := range slices.Backward(req.Imports) {
		if f, err := s.settings.parseImport(location); err == nil && f.String() == layer {
			return i, f.forProfile
		}
	}
	return 0, false
}

// layers returns the documents of the file that apply, highest first.
func (f file) layers(content string, req configcenter.Request, budget *props.Budget) (layers []configcenter.Layer, _ error) {
	if content == "" {
		return nil, nil
	}
	name, parse := f.String(), props.ParseYAML
	switch strings.ToLower(f.format) {
	case "yml", "yaml":
	case "json":
		content = string(props.JSONAsYAML([]byte(content)))
	case "properties":
		parse = props.ParseProperties
	default:
		return nil, fmt.Errorf("%s: the format %s is not properties, yml, yaml or json", name, f.format)
	}
	documents, err := parse(name, []byte(content))
	if err == nil {
		err = budget.AddFile(name, len(content), documents)
	}
	if err != nil {
		return nil, err
	}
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
