package configcenter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2/maybe"
	"github.com/tidwall/gjson"

	"github.com/virga/virga/internal/spring/props"
)

// maxLastGood leaves room for the JSON around the largest configuration.
const maxLastGood = 2 * props.MaxText

var errDamaged = errors.New("it is damaged")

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

// restoreContent reads a savedSource. It does not decode into that type, which
// would take the memory before the budget could refuse it.
func restoreContent(source gjson.Result, budget *props.Budget) (Content, error) {
	if !source.IsObject() {
		return Content{}, errDamaged
	}
	content := Content{Version: source.Get("Version").Str}
	for saved := range elements(source.Get("Layers")) {
		if err := budget.AddDocument(); err != nil {
			return Content{}, err
		}
		layer := Layer{Name: saved.Get("Name").Str}
		for p := range elements(saved.Get("Properties")) {
			key, value := p.Get("Key"), p.Get("Value")
			if key.Type != gjson.String || value.Type != gjson.String {
				return Content{}, errDamaged
			}
			if err := budget.Add(key.Str, value.Str); err != nil {
				return Content{}, err
			}
			property := Property{Key: key.Str, Value: value.Str, Source: p.Get("Source").Str, Line: int(p.Get("Line").Int()), Secret: p.Get("Secret").Bool()}
			if text := p.Get("Err").Str; text != "" {
				property.Err = errors.New(text)
			}
			layer.Properties = append(layer.Properties, property)
		}
		content.Layers = append(content.Layers, layer)
	}
	return content, nil
}

// elements yields the items of a JSON array, and nothing for null.
func elements(array gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if array.Type != gjson.Null {
			array.ForEach(func(_, item gjson.Result) bool { return yield(item) })
		}
	}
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

// restore fills in the sources that could not be read.
func (l *lastGood) restore(p *plan, all []fetched) {
	if l == nil || fetchErrors(all) == nil {
		return
	}
	sources, err := l.load(p.identity(), len(all))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.log.Warn("cannot use the last-good copy of the configuration", "file", l.path, "error", err)
	}
	for i, content := range sources {
		if all[i].err != nil && content != nil {
			all[i] = fetched{Content: *content, held: true, identity: p.identity(), fromCopy: true, err: all[i].err}
		}
	}
}

// load returns the content of each of n sources, or nil for one never read.
func (l *lastGood) load(identity string, n int) ([]*Content, error) {
	data, err := l.read()
	if err != nil {
		return nil, err
	}
	if !json.Valid(data) {
		return nil, errDamaged
	}
	saved := gjson.ParseBytes(data)
	if saved.Get("For").Str != identity || !saved.Get("Sources").IsArray() || saved.Get("Sources.#").Int() != int64(n) {
		return nil, errors.New("it was saved for another name, profile, label or set of sources")
	}
	var (
		sources []*Content
		budget  props.Budget
	)
	for source := range elements(saved.Get("Sources")) {
		if source.Type == gjson.Null {
			sources = append(sources, nil)
			continue
		}
		content, err := restoreContent(source, &budget)
		if err != nil {
			return nil, err
		}
		sources = append(sources, &content)
	}
	return sources, nil
}

func (l *lastGood) read() ([]byte, error) {
	switch info, err := os.Stat(l.path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > maxLastGood:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxLastGood>>20)
	}
	return os.ReadFile(l.path)
}
