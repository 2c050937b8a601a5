// Package jsonconfig is an example of a module. It reads configuration from a
// folder of JSON files such as ledger.json and ledger-prod.json, each of which maps
// keys to strings.
package jsonconfig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/service"
)

const dirKey = "virga.json-config.dir"

// Module is idle until virga.json-config.dir is set.
func Module() service.Module {
	return service.Module{
		Name: "jsonconfig",
		ReadKeys: func(env service.Env) ([]string, error) {
			_, err := readDir(env.Config)
			return []string{dirKey}, err
		},
		Source: func(env service.Env) (configcenter.Source, error) {
			dir, err := readDir(env.Config)
			if err != nil || dir == "" {
				return nil, err
			}
			return Source{Dir: dir}, nil
		},
	}
}

func readDir(config *configcenter.Snapshot) (string, error) {
	p, _ := config.Lookup(dirKey)
	return p.Text() // its error names the file, the line and the key
}

// A Source reads the files in Dir.
type Source struct{ Dir string }

// Fetch implements [configcenter.Source].
func (s Source) Fetch(_ context.Context, req configcenter.Request) (configcenter.Content, error) {
	root, err := os.OpenRoot(s.Dir) // a missing folder is an outage, not an empty configuration
	if err != nil {
		return configcenter.Content{}, fmt.Errorf("%s: %w", dirKey, err)
	}
	defer root.Close()
	names := []string{req.Name + ".json"}
	for _, profile := range req.Profiles {
		names = append(names, req.Name+"-"+profile+".json")
	}
	var content configcenter.Content
	for _, name := range slices.Backward(names) { // the highest layer comes first
		layer, err := readLayer(root, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return configcenter.Content{}, fmt.Errorf("%s in %s: %w", name, s.Dir, err)
		}
		content.Layers = append(content.Layers, layer)
	}
	return content, nil
}

func readLayer(root *os.Root, name string) (configcenter.Layer, error) {
	layer := configcenter.Layer{Name: name}
	data, err := root.ReadFile(name)
	if err != nil {
		return layer, err
	}
	var values map[string]string
	if err := json.Unmarshal(data, &values); err != nil {
		return layer, err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		layer.Properties = append(layer.Properties, configcenter.Property{Key: key, Value: values[key]})
	}
	return layer, nil
}
