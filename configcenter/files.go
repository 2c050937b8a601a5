package configcenter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/virga/virga/internal/spring/props"
)

const (
	// maxPaths bounds the files that are looked for, and then watched.
	maxPaths     = 100_000
	maxTreeFiles = 10_000
)

// A location is a file, or the files of some names, in each of some folders.
type location struct {
	dirs   []string // several for a wildcard
	file   string
	format string   // an extension, for a file whose own does not tell
	names  []string // if there is no file
}

// locate returns the location of a file or a folder. A final slash makes it a folder
// even if it is absent. The last folder in path may be "*".
func (t *tree) locate(path, format string, optional bool) (location, error) {
	folder := strings.HasSuffix(path, "/")
	path = filepath.Clean(path)
	dir, file := filepath.Dir(path), filepath.Base(path)
	l := location{dirs: []string{dir}, file: file, format: format}
	var exists bool
	switch {
	case file == "*":
		l = location{dirs: t.subfolders(dir), names: t.names}
		exists = len(l.dirs) > 0
	case filepath.Base(dir) == "*":
		l.dirs = t.subfolders(filepath.Dir(dir))
		exists = slices.ContainsFunc(l.paths(""), func(path string) bool { return t.stamps.take(path) != nil })
	default:
		info := t.stamps.take(path)
		exists = info != nil
		if folder || exists && info.IsDir() {
			l = location{dirs: []string{path}, names: t.names}
		}
	}
	if !exists && !optional && !t.ignoreMissing {
		return l, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return l, t.checkPaths(path)
}

// paths returns the files to look for, lowest first. suffix is "-profile" or empty.
func (l location) paths(suffix string) (paths []string) {
	var files []string
	if l.format != "" {
		files = []string{l.file + suffix}
	} else if extension := filepath.Ext(l.file); l.file != "" {
		files = []string{strings.TrimSuffix(l.file, extension) + suffix + extension}
	}
	for _, name := range l.names {
		for _, extension := range slices.Backward(props.Extensions()) {
			files = append(files, name+suffix+extension)
		}
	}
	for _, file := range files {
		for _, dir := range l.dirs {
			paths = append(paths, filepath.Join(dir, file))
		}
	}
	return paths
}

// A disk is one reading of the local files. It opens each at most once, so that
// every tree that grows from it sees the same content.
type disk struct {
	stamps    stamps
	documents map[string][]contributor
	folders   map[string][]string
	opened    props.Budget
}

func newDisk() *disk {
	return &disk{stamps: stamps{}, documents: map[string][]contributor{}, folders: map[string][]string{}}
}

func (d *disk) clone() *disk {
	return &disk{maps.Clone(d.stamps), maps.Clone(d.documents), maps.Clone(d.folders), d.opened}
}

func (d *disk) checkPaths(path string) error {
	if len(d.stamps) > maxPaths {
		return fmt.Errorf("%s: imports and profiles name more than %w of %d files", path, props.ErrLimit, maxPaths)
	}
	return nil
}

// subfolders leaves out hidden ones, such as the ..data of a Kubernetes volume,
// and those that cannot be entered, such as lost+found.
func (d *disk) subfolders(dir string) []string {
	if dirs, ok := d.folders[dir]; ok {
		return dirs
	}
	var dirs []string
	d.stamps.take(dir)
	entries, _ := os.ReadDir(dir) // most services have no such folder
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); !strings.HasPrefix(e.Name(), ".") && stat(path+"/.") != nil {
			dirs = append(dirs, path)
		}
	}
	d.folders[dir] = dirs
	return dirs
}

// remember returns the documents at path, and calls read only the first time.
func (d *disk) remember(path, format string, read func(path, format string) ([]contributor, error)) ([]contributor, error) {
	if documents, ok := d.documents[path]; ok {
		return documents, nil
	}
	documents, err := read(path, format)
	if err := cmp.Or(err, d.checkPaths(path)); err != nil {
		return nil, err
	}
	d.documents[path] = documents
	return documents, nil
}

// readDocuments returns none for a file that does not exist.
func (d *disk) readDocuments(path, format string) ([]contributor, error) {
	data, err := d.readFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return d.parse(path, format, filepath.Dir(path), data)
}

// readVariable returns the documents in the environment variable that source names.
func (t *tree) readVariable(source, format string) ([]contributor, error) {
	return t.parse(source, format, t.base.dir, []byte(t.base.env.value(strings.TrimPrefix(source, variableSource))))
}

func (d *disk) parse(name, format, dir string, data []byte) (documents []contributor, _ error) {
	docs, err := props.ParseUnbuilt(name+format, data)
	if fault, ok := errors.AsType[*props.Error](err); ok {
		fault.File = name
	}
	for _, doc := range docs {
		documents = append(documents, contributor{Layer: layerOf(name, doc), selector: doc, dir: dir})
	}
	return documents, cmp.Or(d.opened.AddFile(name, min(len(data), props.MaxFileSize), docs), err)
}

// readTree reads a folder with one file for each key, as Docker and Kubernetes
// mount secrets.
func (d *disk) readTree(dir, _ string) ([]contributor, error) {
	layer := Layer{Name: dir}
	err := d.walkTree(&layer, len(d.stamps)+maxTreeFiles, dir, nil)
	if err != nil {
		return nil, &props.Error{File: dir, Err: err}
	}
	return []contributor{{Layer: layer, dir: dir}}, nil
}

func (d *disk) walkTree(layer *Layer, maxStamps int, path string, key []string) error {
	info := d.stamps.take(path)
	if info == nil {
		return nil
	}
	if len(d.stamps) > maxStamps {
		return fmt.Errorf("the folder has more than %d files, or links that form a loop", maxTreeFiles)
	}
	if !info.IsDir() {
		data, err := d.readFile(path)
		if err == nil && len(data) > props.MaxFileSize {
			err = fmt.Errorf("%s is larger than the limit of %d MiB", path, props.MaxFileSize>>20)
		}
		value := string(data)
		if strings.Count(value, "\n") == 1 {
			value = strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r")
		}
		p := Property{Key: strings.Join(key, "."), Value: value, Source: path, Secret: true}
		layer.Properties = append(layer.Properties, p)
		return cmp.Or(err, d.opened.Add(p.Key, p.Value))
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if err == nil && !strings.HasPrefix(e.Name(), ".") {
			err = d.walkTree(layer, maxStamps, filepath.Join(path, e.Name()), append(key, e.Name()))
		}
	}
	return err
}

func (d *disk) readFile(path string) ([]byte, error) {
	info, err := d.stamps.look(path)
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
