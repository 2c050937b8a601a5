package scaffold

import (
	"errors"
	"go/build"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/virga/virga"
)

// kitFiles returns the files of source that a module needs, by name: the import
// closure of the public packages, of the generator, and of the packages in
// tools. It includes the files for every system and build tag, but no tests.
// The public packages are always this program's, even if source is a download.
func kitFiles(source fs.FS, tools []string) (map[string]string, error) {
	queue, err := publicPackages()
	if err != nil {
		return nil, err
	}
	queue = append(append(queue, generator), tools...)

	loader := build.Context{
		Compiler: "gc", UseAllFiles: true, JoinPath: path.Join,
		IsDir:    func(string) bool { return true }, // ReadDir reports a missing folder
		OpenFile: func(name string) (io.ReadCloser, error) { return source.Open(name) },
		ReadDir:  func(dir string) ([]fs.FileInfo, error) { return readDir(source, dir) },
	}
	names := []string{"LICENSE", "go.mod"}
	visited := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		rest, inKit := strings.CutPrefix(queue[0]+"/", kitModule+"/")
		dir := path.Clean(rest)
		if !inKit || visited[dir] {
			continue
		}
		visited[dir] = true
		pkg, err := loader.ImportDir(dir, 0)
		if err != nil {
			return nil, err
		}
		queue = append(queue, pkg.Imports...)
		for _, pattern := range slices.Concat(pkg.GoFiles, pkg.SFiles, pkg.EmbedPatterns) {
			matches, err := fs.Glob(source, path.Join(dir, strings.TrimPrefix(pattern, "all:")))
			if err != nil {
				return nil, err
			}
			names = append(names, matches...)
		}
	}
	return readFiles(source, names)
}

// publicPackages returns the import paths of the packages that a service can
// use, including those of the examples, which the README's program imports. The
// root package is not one of them, since it embeds the whole module.
func publicPackages() ([]string, error) {
	var paths []string
	err := fs.WalkDir(virga.Source(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "cmd" || entry.Name() == "internal" || entry.Name() == "testdata":
			return fs.SkipDir
		case path.Ext(name) == ".go" && isSource(name) && path.Dir(name) != ".":
			paths = append(paths, path.Join(kitModule, path.Dir(name)))
		}
		return nil
	})
	return paths, err
}

// readFiles reads the named files, and the files below the named folders.
func readFiles(source fs.FS, names []string) (map[string]string, error) {
	files := map[string]string{}
	for _, root := range names {
		err := fs.WalkDir(source, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "testdata":
				return fs.SkipDir
			case entry.IsDir() || !isSource(name):
				return nil
			}
			content, err := fs.ReadFile(source, name)
			files[name] = string(content)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// isSource reports false for tests, and for files that building or testing may
// have left in the checkout from which this program was built.
func isSource(name string) bool {
	return name == "LICENSE" || !strings.HasSuffix(name, "_test.go") &&
		!slices.Contains([]string{"", ".exe", ".test", ".prof", ".out"}, path.Ext(name))
}

// readDir is [fs.ReadDir] with the result type that go/build needs.
func readDir(source fs.FS, dir string) ([]fs.FileInfo, error) {
	entries, err := fs.ReadDir(source, dir)
	infos := make([]fs.FileInfo, len(entries))
	for i, entry := range entries {
		info, infoErr := entry.Info()
		infos[i], err = info, errors.Join(err, infoErr)
	}
	return infos, err
}
