package configcenter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/virga/virga/internal/spring/props"
)

const (
	// maxPaths bounds the files that are looked for, and then watched.
	maxPaths = 100_000
	// maxPreviewed bounds fileReader.previewed.
	maxPreviewed = 10 * props.MaxKeys
)

// local is what one reading of the local files gave.
type local struct {
	layers   []Layer // lowest first
	profiles []string
	imports  []Property // the "configserver:" imports that are active
	stamps   stamps
}

// A fileReader reads the local files once, opening each at most one time.
type fileReader struct {
	local
	dir      string
	files    []string
	base     inputs // defaults, environment and flags
	parsed   map[string][]props.Document
	imported map[string]bool
	settled  bool // the profiles are known, so selectors can be evaluated

	opened  props.Budget // every file that was parsed
	applied props.Budget // the layers of this pass
	// previewed is the work of all previews, in keys. Each importing document and
	// each included profile needs a preview of the layers before it.
	previewed int
}

// A location is a file, or the files of some name in a folder.
type location struct {
	stem       string   // the path without "-profile" and the extension
	extensions []string // in order of precedence
	format     string   // an extension, for a file whose own does not tell
}

// readLocal returns stamps even after an error, so that a repair is noticed.
func (c *Config) readLocal() (local, error) {
	r := fileReader{dir: c.opts.Dir, files: c.opts.Files, base: c.base, parsed: map[string][]props.Document{}}
	r.stamps = stamps{}
	err := r.read()
	return r.local, err
}

func (r *fileReader) read() error {
	groups, err := r.locations(r.preview(nil))
	if err != nil {
		return err
	}
	if err := r.pass(groups); err != nil {
		return err
	}
	chosen, err := chosenProfiles(r.preview(r.layers))
	if err != nil {
		return err
	}
	// A file that a profile activates may include further profiles.
	for {
		profiles, err := expandProfiles(r.preview(r.layers), chosen, r.profiles)
		if err != nil {
			return err
		}
		if r.settled && len(profiles) == len(r.profiles) {
			return nil
		}
		r.profiles, r.settled = profiles, true
		if err := r.pass(groups); err != nil {
			return err
		}
	}
}

// preview returns a snapshot that is valid for the keys that control loading.
// Unless those have placeholders, it avoids the cost of all other keys.
func (r *fileReader) preview(layers []Layer) *Snapshot {
	in := r.base
	whole := slices.ContainsFunc(in.env.all, func(v *variable) bool { return strings.HasPrefix(v.name, "SPRING_") && strings.Contains(v.Value, "${") })
	total, controlling := 0, 0
	for i, layer := range slices.Concat(layers, in.flags) {
		var kept Layer
		for p := range layer.all {
			size := 1 + (len(p.Key)+len(p.Value))/128
			total += size
			if controlsLoading(p.Key) {
				controlling += size
				kept.Properties = append(kept.Properties, p)
				whole = whole || strings.Contains(p.Value, "${")
			}
		}
		kept.Name = layer.Name
		if i < len(layers) {
			in.files = append(in.files, kept)
		}
	}
	if whole {
		in.files = layers
		r.previewed += total
	} else {
		r.previewed += controlling + total/32 // skipping a key is that much cheaper
	}
	return in.build()
}

func controlsLoading(key string) bool {
	if len(key) < len("spring.") || key[len("spring")] != '.' {
		return false
	}
	for _, prefix := range [...]string{"spring.profiles", "spring.config"} {
		if len(key) >= len(prefix) && strings.EqualFold(key[:len(prefix)], prefix) {
			return true
		}
	}
	return false
}

// locations returns the bootstrap files and the application files, lowest
// first.
func (r *fileReader) locations(s *Snapshot) (groups [2][]location, _ error) {
	k := keyReader{s: s}
	names := [2][]string{{"bootstrap"}, k.strings("spring.config.name", "application")}
	folder := func(dir string) {
		for i := range groups {
			for _, name := range names[i] {
				groups[i] = append(groups[i], location{stem: filepath.Join(dir, name), extensions: props.Extensions()})
			}
		}
	}
	add := func(l location, optional bool) error {
		switch info := r.stamps.take(l.path()); {
		case info == nil && !optional:
			return fmt.Errorf("%s does not exist", l.path())
		case info != nil && info.IsDir():
			folder(l.path())
		default:
			groups[1] = append(groups[1], l)
		}
		return nil
	}
	given := k.list("spring.config.location")
	switch {
	case len(given) > 0:
	case len(r.files) > 0:
		for _, path := range r.files {
			k.fail(add(pathLocation(inDir(r.dir, path)), false))
		}
	case r.dir != "":
		config := filepath.Join(r.dir, "config")
		for _, dir := range append([]string{r.dir, config}, r.subfolders(config)...) {
			folder(dir)
		}
	}
	for _, p := range append(given, k.list("spring.config.additional-location")...) {
		text, optional := strings.CutPrefix(p.Value, "optional:")
		if err := add(fileLocation(r.dir, text), optional); err != nil {
			k.fail(p.Errorf("%w", err))
		}
	}
	return groups, k.err
}

// subfolders leaves out hidden ones, such as the ..data of a Kubernetes volume,
// and those that cannot be entered, such as lost+found.
func (r *fileReader) subfolders(dir string) []string {
	var dirs []string
	r.stamps.take(dir)
	entries, _ := os.ReadDir(dir) // most services have no such folder
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); !strings.HasPrefix(e.Name(), ".") && stat(path+"/.") != nil {
			dirs = append(dirs, path)
		}
	}
	return dirs
}

// fileLocation reads "[file:]path", where path may end in a hint like [.yml].
// A Go program has no class path, so "classpath:" means dir.
func fileLocation(dir, text string) location {
	path := strings.TrimPrefix(strings.TrimPrefix(text, "file:"), "//")
	if rest, ok := strings.CutPrefix(text, "classpath:"); ok {
		path = strings.TrimLeft(rest, "/")
	}
	format := ""
	if i := strings.LastIndex(path, "[."); i >= 0 && strings.HasSuffix(path, "]") {
		path, format = path[:i], path[i+1:len(path)-1]
	}
	l := pathLocation(inDir(dir, path))
	l.format = format
	return l
}

func pathLocation(path string) location {
	extension := filepath.Ext(path)
	return location{stem: strings.TrimSuffix(path, extension), extensions: []string{extension}}
}

func (l location) path() string { return l.stem + l.extensions[0] }

// pass gathers the layers under the profiles known so far.
func (r *fileReader) pass(groups [2][]location) error {
	r.layers, r.imports, r.imported, r.applied = nil, nil, map[string]bool{}, props.Budget{}
	for _, group := range groups {
		if err := r.addLocations(group); err != nil {
			return err
		}
	}
	return r.addImports(r.preview(nil), r.dir)
}

func (r *fileReader) addLocations(locations []location) error {
	suffixes := []string{""}
	if r.settled {
		for _, profile := range orDefault(r.profiles) {
			suffixes = append(suffixes, "-"+profile)
		}
	}
	for _, suffix := range suffixes {
		for _, l := range locations {
			for _, extension := range slices.Backward(l.extensions) {
				if err := r.addFile(l.stem+suffix+extension, l.format); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *fileReader) addFile(path, format string) error {
	if r.imported[path] {
		return nil
	}
	r.imported[path] = true
	if len(r.stamps) > maxPaths {
		return fmt.Errorf("%s: imports and profiles name more than %w of %d files", path, props.ErrLimit, maxPaths)
	}
	docs, err := r.parse(path, format)
	if err != nil {
		return err
	}
	for _, doc := range docs {
		if doc.Conditional() && (!r.settled || !doc.Active(r.profiles)) || !r.onPlatform(doc.Platform) {
			continue
		}
		if err := r.addLayer(layerOf(path, doc)); err != nil {
			return err
		}
		if slices.ContainsFunc(doc.Properties, func(p props.Property) bool {
			return controlsLoading(p.Key) && strings.HasPrefix(props.Canonical(p.Key), importKey)
		}) {
			if err := r.addImports(r.documentImports(), filepath.Dir(path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *fileReader) addLayer(layer Layer) error {
	if r.previewed > maxPreviewed {
		return fmt.Errorf("%s: following imports and profiles reads more than %w of %d keys", layer.Name, props.ErrLimit, maxPreviewed)
	}
	if err := layer.addTo(&r.applied); err != nil {
		return err
	}
	r.layers = append(r.layers, layer)
	return nil
}

func (r *fileReader) onPlatform(platform string) bool {
	kubernetes := r.base.env.named("KUBERNETES_SERVICE_HOST") != nil
	return platform == "" || strings.EqualFold(platform, "kubernetes") && kubernetes || strings.EqualFold(platform, "none") && !kubernetes
}

// parse returns no documents for a file that does not exist.
func (r *fileReader) parse(path, format string) ([]props.Document, error) {
	if docs, ok := r.parsed[path]; ok {
		return docs, nil
	}
	data, err := r.readFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		r.parsed[path] = nil
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	docs, err := props.ParseUnbuilt(path+format, data)
	if fault, ok := errors.AsType[*props.Error](err); ok {
		fault.File = path
	}
	if err := cmp.Or(r.opened.AddFile(path, min(len(data), props.MaxFileSize), docs), err); err != nil {
		return nil, err
	}
	r.parsed[path] = docs
	return docs, nil
}

func (r *fileReader) readFile(path string) ([]byte, error) {
	info, err := r.stamps.look(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// Opening a named pipe would block for ever.
	if info != nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return props.Read(f)
}
