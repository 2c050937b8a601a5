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
	// At Load the program has not validated the configuration yet. Until the next change,
	// the file that it replaced is kept here to be put back.
	provisional bool
	replaced    []byte
}

// A savedCopy is the file's format, version 1. Earlier releases had no limits, so
// none applies to it.
type savedCopy struct {
	For string
	// Sources has the last answer of the highest config server, and then that of each
	// other source. It has nil for one never read.
	Sources []*savedSource
	// Servers has the other answers of config servers, if there are any.
	Servers map[string]*savedSource `json:",omitempty"`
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
		layer := Layer{Name: saved.Name, Properties: make([]Property, len(saved.Properties)), restored: true}
		for i, p := range saved.Properties {
			layer.Properties[i] = Property{Key: p.Key, Value: p.Value, Source: p.Source, Line: p.Line, Secret: p.Secret}
			if p.Err != "" {
				layer.Properties[i].Err = errors.New(p.Err)
			}
		}
		content.Layers = append(content.Layers, layer)
	}
	return content
}

// key names the slot of a config server in savedCopy.Servers.
func (s slot) key() string {
	if s.early {
		return fmt.Sprint(s.index, " early")
	}
	return fmt.Sprint(s.index)
}

// save writes the answers of the config servers, and of that many other sources.
func (l *lastGood) save(p *plan, all answers, sources int, provisional bool) {
	if l == nil || !slices.ContainsFunc(all.sorted(), func(f fetched) bool { return f.held && !f.fromCopy }) {
		return
	}
	saved := savedCopy{For: p.identity(), Sources: make([]*savedSource, 1+sources), Servers: map[string]*savedSource{}}
	for _, f := range all.sorted() {
		switch {
		case !f.held:
		case f.identity != saved.For:
			return // the label or a profile has changed, and the source is down
		case !f.server:
			saved.Sources[1+f.index] = saveContent(f.Content)
		case f.index == 0 && f.slot == all.final()[0].slot:
			saved.Sources[0] = saveContent(f.Content)
		default:
			saved.Servers[f.key()] = saveContent(f.Content)
		}
	}
	data, _ := json.Marshal(saved) // strings and numbers always encode
	l.mu.Lock()
	defer l.mu.Unlock()
	if bytes.Equal(data, l.written) {
		return
	}
	l.provisional, l.replaced = provisional, nil
	if provisional {
		l.replaced, _ = l.read() // the first run has none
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

// restorer returns a function that gives the saved answer to a query, if there is
// one. The file is read when it is first needed.
func (l *lastGood) restorer(p *plan, sources int) func(query) fetched {
	if l == nil {
		return func(query) fetched { return fetched{} }
	}
	load := sync.OnceValue(func() savedCopy {
		saved, err := l.load(p.identity(), sources)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			l.log.Warn("cannot use the last-good copy of the configuration", "file", l.path, "error", err)
		}
		return saved
	})
	return func(q query) fetched {
		content, ok := load().answer(q, p.local.profiles)
		return fetched{Content: content, held: ok, fromCopy: ok, identity: p.identity()}
	}
}

// answer returns the saved answer to a query, given the locally active profiles.
func (c savedCopy) answer(q query, profiles []string) (Content, bool) {
	var source *savedSource
	switch {
	case c.Sources == nil:
	case !q.server:
		source = c.Sources[1+q.index]
	case q.index > 0 || c.Servers[q.key()] != nil:
		source = c.Servers[q.key()]
	default:
		source = c.Sources[0]
	}
	if source == nil {
		return Content{}, false
	}
	content := source.content()
	// A copy may have only the answer for the active profiles. The early answer is
	// the part of it that needs no profile.
	if source == c.Sources[0] && q.preliminary(profiles) {
		content.Layers = slices.DeleteFunc(content.Layers, func(layer Layer) bool {
			selector, _ := layer.selectors() // a fault shows in the other answer
			return namesProfile(layer.Name, profiles) || !selector.Active(nil)
		})
	}
	return content, true
}

func (l *lastGood) load(identity string, sources int) (savedCopy, error) {
	data, err := l.read()
	if err != nil {
		return savedCopy{}, err
	}
	var saved savedCopy
	switch {
	case json.Unmarshal(data, &saved) != nil:
		return savedCopy{}, errors.New("it is damaged")
	case saved.For != identity || len(saved.Sources) != 1+sources:
		return savedCopy{}, errors.New("it was saved for another name, profile, label, namespace or set of sources")
	}
	return saved, nil
}

func (l *lastGood) read() ([]byte, error) {
	switch info, err := os.Stat(l.path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	}
	return os.ReadFile(l.path)
}
