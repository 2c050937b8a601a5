package configcenter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

// jsonVariable holds properties as one JSON object.
const jsonVariable = "SPRING_APPLICATION_JSON"

// readFlags returns the layers that rank above the environment.
func readFlags(args []string, env environment) ([]Layer, error) {
	system := Layer{Name: "command line"}
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if key, value, ok := props.SystemProperty(arg); ok {
			system.Properties = append(system.Properties, Property{Key: key, Value: value})
		}
	}
	layers := []Layer{system}
	if v := env.named(jsonVariable); v != nil {
		docs, err := props.ParseYAML(v.Source, []byte(v.Value))
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			layers = append(layers, layerOf(v.Source, doc))
		}
	}
	line := Layer{Name: "command line"}
	for i, arg := range args {
		if arg == "--" {
			break
		}
		flag, ok := strings.CutPrefix(arg, "--")
		if !ok {
			continue
		}
		key, value, ok := strings.Cut(flag, "=")
		switch {
		case key == "":
			return nil, fmt.Errorf("command line: argument %d has no key; write --key=value", i+1)
		case !ok && strings.Contains(key, ".") && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
			return nil, fmt.Errorf("command line: write --%s=VALUE, with an equals sign", key)
		case !ok:
			value = "true"
		}
		line.Properties = append(line.Properties, Property{Key: key, Value: value})
	}
	return append(layers, line), nil
}

func layerFromMap(name string, values map[string]string) Layer {
	layer := Layer{Name: name}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		layer.Properties = append(layer.Properties, Property{Key: key, Value: values[key]})
	}
	return layer
}
