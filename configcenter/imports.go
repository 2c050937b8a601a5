package configcenter

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

const (
	importKey      = "spring.config.import"
	serverScheme   = "configserver"
	treeScheme     = "configtree"
	variableScheme = "env"
)

// An Import is an entry of spring.config.import that names a remote source, such
// as "optional:consul:localhost:8500".
type Import struct {
	// Scheme is "consul" in the example, and Location is "localhost:8500".
	Scheme, Location string
	Optional         bool
	// Property is the entry as written.
	Property Property
}

// Imports returns the imports of remote sources, from every document that applies,
// lowest first.
func (s *Snapshot) Imports() []Import { return slices.Clone(s.imports) }

// A target is an import of any kind. One of files has no scheme.
type target struct {
	Import
	// group holds the files, lowest first. A profile's files in a group rank above
	// all of the group's plain ones.
	group []location
}

func (i Import) isRemote() bool {
	return i.Scheme != "" && i.Scheme != treeScheme && i.Scheme != variableScheme
}

var importScheme = regexp.MustCompile(`^([a-z][a-z0-9-]+):(.*)`)

func parseImports(entries []Property) (imports []Import) {
	for _, p := range entries {
		text, optional := strings.CutPrefix(strings.TrimSpace(p.Value), "optional:")
		i := Import{Location: text, Optional: optional, Property: p}
		if m := importScheme.FindStringSubmatch(text); m != nil && m[1] != "file" && m[1] != "classpath" {
			i.Scheme, i.Location = m[1], m[2]
		}
		switch last := len(imports) - 1; {
		case text == "":
		case (i.Scheme == "http" || i.Scheme == "https") && last >= 0 && imports[last].Scheme == serverScheme:
			imports[last].Location += "," + text // a comma parted one import's URLs
		default:
			imports = append(imports, i)
		}
	}
	return imports
}

// targets reads the entries of a list. Relative paths start at dir.
func (t *tree) targets(entries []Property, dir string) (targets []target, _ error) {
	var errs []error
	for _, i := range parseImports(entries) {
		group, err := t.group(i, dir)
		if errors.Is(err, props.ErrLimit) {
			return nil, i.Property.Errorf("%w", err)
		}
		if err != nil && len(errs) < maxFaults {
			errs = append(errs, i.Property.Errorf("%w", err))
		}
		targets = append(targets, target{i, group})
	}
	return targets, errors.Join(errs...)
}

// group returns the locations of an import, which semicolons separate.
func (t *tree) group(i Import, dir string) (group []location, _ error) {
	switch {
	case i.isRemote():
		return nil, nil
	case i.Scheme == variableScheme:
		name, format := cutHints(i.Location)
		if t.base.env.named(name) == nil && !i.Optional && !t.ignoreMissing {
			return nil, fmt.Errorf("the variable %s is not set", name)
		}
		return []location{{file: name, format: cmp.Or(format, ".properties")}}, nil
	case i.Scheme == treeScheme:
		l, err := t.locate(t.localPath(i.Location+"/", t.base.dir), "", i.Optional)
		return []location{l}, err
	}
	for text := range strings.SplitSeq(i.Location, ";") {
		text, optional := strings.CutPrefix(strings.TrimSpace(text), "optional:")
		if text == "" {
			continue
		}
		text, format := cutHints(text)
		l, err := t.locate(t.localPath(text, dir), format, i.Optional || optional)
		if err != nil {
			return nil, err
		}
		group = append(group, l)
	}
	return group, nil
}

var hint = regexp.MustCompile(`\[(?:(?:extension=)?(\.\w+)|encoding=[\w-]+)\]`)

// cutHints removes hints such as [.yml], and returns the format that they give. An
// encoding is ignored, since a file that is not Unicode is refused.
func cutHints(text string) (rest, format string) {
	for _, m := range hint.FindAllStringSubmatch(text, -1) {
		format = cmp.Or(m[1], format)
	}
	return hint.ReplaceAllString(text, ""), format
}

// localPath reads "[file:]path", and keeps a final slash. A Go program has no class
// path, so "classpath:" means the service's folder.
func (t *tree) localPath(text, dir string) string {
	path := text
	if rest, ok := strings.CutPrefix(text, "file:"); ok {
		path, dir = strings.TrimPrefix(rest, "//"), t.base.dir
	} else if rest, ok := strings.CutPrefix(text, "classpath:"); ok {
		path, dir = strings.TrimLeft(rest, "/"), t.base.dir
	}
	path = filepath.Clean(inDir(dir, path))
	if strings.HasSuffix(text, "/") {
		path += "/"
	}
	return path
}

// startingPoints returns the contributors at the top of the tree, lowest first: the
// bootstrap files, each location, and the imports of flags and variables.
func (t *tree) startingPoints(files []string) ([]*contributor, error) {
	k := keyReader{s: t.preview(nil, "spring.config.")}
	t.names = k.strings("spring.config.name", "application")
	t.ignoreMissing = strings.EqualFold(k.text("spring.config.on-not-found", ""), "ignore")
	read := func(key string) []target {
		targets, err := t.targets(k.list(key), t.base.dir)
		k.fail(err)
		return targets
	}
	locations := read("spring.config.location")
	if len(locations) == 0 {
		var paths []string
		for _, file := range files {
			paths = append(paths, inDir(t.base.dir, file))
		}
		if dir := t.base.dir; len(files) == 0 && dir != "" {
			paths = []string{dir + "/", dir + "/config/", dir + "/config/*/"}
		}
		var usual target
		for _, path := range paths {
			found, err := t.locate(path, "", len(files) == 0)
			k.fail(err)
			usual.group = append(usual.group, found)
		}
		locations = []target{usual}
	}
	var bootstrap target
	points := []*contributor{{bound: true}}
	for _, l := range append(locations, read("spring.config.additional-location")...) {
		points = append(points, &contributor{imports: []target{l}, bound: true})
		for _, folder := range l.group {
			if folder.file == "" && l.Scheme == "" {
				bootstrap.group = append(bootstrap.group, location{dirs: folder.dirs, names: []string{"bootstrap"}})
			}
		}
	}
	points[0].imports = []target{bootstrap}
	points = append(points, &contributor{imports: read(importKey), bound: true})
	return points, k.err
}

// follow returns what c's imports give in the current phase, lowest first.
func (t *tree) follow(c *contributor) (children []*contributor, _ error) {
	if !c.bound {
		entries, err := t.ownList(c, importKey)
		if err == nil {
			c.imports, err = t.targets(entries, c.dir)
		}
		if err != nil {
			return nil, err
		}
		c.bound = true
	}
	for _, i := range slices.Backward(c.imports) {
		load := t.loadFiles
		if i.isRemote() {
			load = func(i target) ([]*contributor, error) { return t.remote(t, i.Import) }
		}
		loaded, err := load(i)
		if err != nil {
			return nil, err
		}
		for _, child := range loaded {
			child.loadedIn = t.phase
		}
		children = append(children, loaded...)
	}
	slices.Reverse(children)
	return children, nil
}

// loadFiles returns the documents of a target that are not in the tree yet, highest
// first.
func (t *tree) loadFiles(i target) (loaded []*contributor, _ error) {
	suffixes := []string{""}
	if t.phase == profilesKnown && i.Scheme == "" {
		for _, profile := range orDefault(t.profiles) {
			suffixes = append(suffixes, "-"+profile)
		}
	}
	for _, suffix := range slices.Backward(suffixes) {
		for _, l := range slices.Backward(i.group) {
			paths, read := l.paths(suffix), t.readDocuments
			switch i.Scheme {
			case treeScheme:
				paths, read = l.dirs, t.readTree
			case variableScheme:
				paths, read = []string{variableSource + l.file}, t.readVariable
			}
			for _, path := range slices.Backward(paths) {
				if !t.once(path) {
					continue
				}
				documents, err := t.remember(path, l.format, read)
				if err != nil {
					return nil, err
				}
				for _, c := range slices.Backward(documents) {
					c.forProfile = suffix != ""
					loaded = append(loaded, &c)
				}
			}
		}
	}
	return loaded, nil
}
