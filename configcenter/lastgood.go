package configcenter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2/maybe"
)

// lastGood keeps what the remote sources gave in a file, for a start without
// them. Values are as fetched, so {cipher} ones stay encrypted. A nil lastGood
// does nothing.
type lastGood struct {
	path string
	log  *slog.Logger

	mu      sync.Mutex
	written []byte
	// At Load nothing has judged the configuration yet. Until the next change,
	// the file that it replaced is kept here to be put back.
	provisional bool
	replaced    []byte
}

type savedCopy struct {
	For     string
	Sources []*savedSource // nil for one never read
}

type savedSource struct {
	Version string
	Layers  []savedLayer
}

type savedLayer struct {
	Name       string
	Properties []savedProperty
}

type savedProperty struct {
	Key, Value string
	Source     string `json:",omitempty"`
	Line       int    `json:",omitempty"`
	Secret     bool   `json:",omitempty"`
	Err        string `json:",omitempty"`
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// identity keeps a copy from serving another service, profile or branch.
func (p *plan) identity() string {
	id := fmt.Sprint(p.request.Name, " ", p.request.Profiles)
	if p.server != nil {
		id += fmt.Sprint(" ", p.server.name, "/", p.server.profiles, p.server.labels)
	}
	return id
}

func saveContent(content Content) *savedSource {
	source := &savedSource{Version: content.Version}
	for _, layer := range content.Layers {
		saved := savedLayer{Name: layer.Name}
		for _, p := range layer.Properties {
			property := savedProperty{Key: p.Key, Value: p.Value, Source: p.Source, Line: p.Line, Secret: p.Secret}
			if p.Err != nil {
				property.Err = p.Err.Error()
			}
			saved.Properties = append(saved.Properties, property)
		}
		source.Layers = append(source.Layers, saved)
	}
	return source
}

func (s *savedSource) content() Content {
	content := Content{Version: s.Version}
	for _, saved := range s.Layers {
		layer := Layer{Name: saved.Name}
		for _, p := range saved.Properties {
			property := Property{Key: p.Key, Value: p.Value, Source: p.Source, Line: p.Line, Secret: p.Secret}
			if p.Err != "" {
				property.Err = errors.New(p.Err)
			}
			layer.Properties = append(layer.Properties, property)
		}
		content.Layers = append(content.Layers, layer)
	}
	return content
}

func (l *lastGood) save(p *plan, all []fetched, provisional bool) {
	if l == nil || !slices.ContainsFunc(all, func(f fetched) bool { return f.held && !f.fromCopy }) {
		return
	}
	saved := savedCopy{For: p.identity(), Sources: make([]*savedSource, len(all))}
	for i, f := range all {
		if f.held && f.identity != saved.For {
			return // the label or a profile has changed, and the source is down
		}
		if f.held {
			saved.Sources[i] = saveContent(f.Content)
		}
	}
	data, _ := json.Marshal(saved) // strings and numbers always encode
	l.mu.Lock()
	defer l.mu.Unlock()
	if bytes.Equal(data, l.written) {
		return
	}
	if l.provisional, l.replaced = provisional, nil; provisional {
		l.replaced, _ = os.ReadFile(l.path) // the first run has none
	}
	l.write(data)
}

// retract undoes the save at Load, because the program has rejected that
// configuration.
func (l *lastGood) retract() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.provisional {
		l.provisional = false
		l.write(l.replaced)
	}
}

// write replaces the file, or removes it for nil. A failure costs the running
// service nothing, so it is only logged.
func (l *lastGood) write(data []byte) {
	err := os.MkdirAll(filepath.Dir(l.path), 0o700)
	switch {
	case err != nil:
	case data == nil:
		err = os.Remove(l.path)
	default:
		// The new file would inherit looser permissions from the old one.
		if info := stat(l.path); info != nil && info.Mode().IsRegular() {
			err = os.Chmod(l.path, 0o600)
		} else if info != nil {
			err = fmt.Errorf("%s is not a regular file", l.path)
		}
		if err == nil {
			err = maybe.WriteFile(l.path, data, 0o600)
		}
	}
	if err != nil {
		l.log.Warn("cannot write the last-good copy of the configuration", "error", err)
		return
	}
	l.written = data
}

// restore fills in the sources that could not be read.
func (l *lastGood) restore(p *plan, all []fetched) {
	if l == nil || fetchErrors(all) == nil {
		return
	}
	var saved savedCopy
	data, err := os.ReadFile(l.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return
	case err != nil:
	case json.Unmarshal(data, &saved) != nil:
		err = errors.New("it is damaged")
	case saved.For != p.identity() || len(saved.Sources) != len(all):
		err = errors.New("it was saved for another name, profile, label or set of sources")
	}
	if err != nil {
		l.log.Warn("cannot use the last-good copy of the configuration", "file", l.path, "error", err)
		return
	}
	for i, source := range saved.Sources {
		if all[i].err != nil && source != nil {
			all[i] = fetched{Content: source.content(), held: true, identity: saved.For, fromCopy: true, err: all[i].err}
		}
	}
}
