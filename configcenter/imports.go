package configcenter

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

const (
	importKey    = "spring.config.import"
	maxTreeFiles = 10_000
)

// documentImports returns a snapshot in which the import key is that of the
// last layer. Imports add up, so one from a flag or a variable must not hide it.
func (r *fileReader) documentImports() *Snapshot {
	last := r.layers[len(r.layers)-1]
	own := Layer{Name: last.Name}
	for p := range last.all {
		if strings.HasPrefix(props.Canonical(p.Key), importKey) {
			own.Properties = append(own.Properties, p)
		}
	}
	reader := fileReader{base: r.base}
	reader.base.flags = append(slices.Clip(r.base.flags), own)
	s := reader.preview(r.layers)
	r.previewed += reader.previewed
	return s
}

var importScheme = regexp.MustCompile(`^([a-z][a-z0-9-]+):`)

// addImports adds what s imports above the layers so far. Relative paths start
// at dir, or at the service's folder after "file:".
func (r *fileReader) addImports(s *Snapshot, dir string) error {
	items, _ := s.List(importKey)
	for i, p := range items {
		text, err := p.Text()
		text, optional := strings.CutPrefix(strings.TrimSpace(text), "optional:")
		switch scheme := importScheme.FindString(text); {
		case text == "" || scheme == "consul:": // the Consul source has keys of its own
		case scheme == "configserver:":
			r.imports = append(r.imports, p)
		case (scheme == "http:" || scheme == "https:") && i > 0 && len(r.imports) > 0:
			r.imports[len(r.imports)-1].Value += "," + text
		case scheme == "configtree:":
			err = r.addTree(p, fileLocation(r.dir, strings.TrimPrefix(text, scheme)).path(), optional)
		case scheme == "":
			err = r.importFile(p, fileLocation(dir, text), optional)
		case scheme == "file:" || scheme == "classpath:":
			err = r.importFile(p, fileLocation(r.dir, text), optional)
		case !optional:
			err = p.Errorf("cannot import from %s (only file:, configtree:, configserver: and consul: are known)", scheme)
		}
		// Until the profiles are known, a placeholder may be lacking its value.
		if err != nil && r.settled || errors.Is(err, props.ErrLimit) {
			return err
		}
	}
	return nil
}

func (r *fileReader) importFile(p Property, l location, optional bool) error {
	switch info := r.stamps.take(l.path()); {
	case info == nil && !optional:
		return p.Errorf("%s does not exist", l.path())
	case info != nil && info.IsDir():
		l = location{stem: filepath.Join(l.path(), "application"), extensions: props.Extensions()}
	}
	return r.addLocations([]location{l})
}

// addTree reads a folder with one file for each key, as Docker and Kubernetes
// mount secrets.
func (r *fileReader) addTree(p Property, dir string, optional bool) error {
	if r.stamps.take(dir) == nil {
		if optional {
			return nil
		}
		return p.Errorf("%s does not exist", dir)
	}
	layer := Layer{Name: dir}
	budget := r.applied // a copy, to stop the walk early
	if err := r.walkTree(&layer, &budget, dir, nil); err != nil {
		return p.Errorf("%w", err)
	}
	return r.addLayer(layer)
}

func (r *fileReader) walkTree(layer *Layer, budget *props.Budget, path string, key []string) error {
	info := r.stamps.take(path)
	if info == nil {
		return nil
	}
	if len(r.stamps) > maxTreeFiles {
		return fmt.Errorf("the folder has more than %d files, or links that form a loop", maxTreeFiles)
	}
	if !info.IsDir() {
		data, err := r.readFile(path)
		if err == nil && len(data) > props.MaxFileSize {
			err = fmt.Errorf("%s is larger than the limit of %d MiB", path, props.MaxFileSize>>20)
		}
		value := string(data)
		if strings.Count(value, "\n") == 1 {
			value = strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r")
		}
		p := Property{Key: strings.Join(key, "."), Value: value, Source: path, Secret: true}
		layer.Properties = append(layer.Properties, p)
		return cmp.Or(err, budget.Add(p.Key, p.Value))
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if err == nil && !strings.HasPrefix(e.Name(), ".") {
			err = r.walkTree(layer, budget, filepath.Join(path, e.Name()), append(key, e.Name()))
		}
	}
	return err
}
