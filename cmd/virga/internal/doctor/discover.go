package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
)

// maxFolders bounds the search, so that a whole disk is not walked by mistake.
const maxFolders = 100_000

// A folder holds what the search needs to know about a directory.
type folder struct {
	path     string
	files    []string // the names of those that may be configuration
	own      []string // the paths of those that a service reads by itself
	children []string
	project  bool // it has source code or a build file
}

var (
	// serviceFile matches the files that a service reads by itself.
	serviceFile = regexp.MustCompile(`^(application|bootstrap)(-[^/]+)?\.\w+$`)
	// toolFile matches the files of other tools that lie beside configuration.
	toolFile    = regexp.MustCompile(`^(\.|(docker-)?compose\b|(gradle|maven|log4j2?|logback|messages|sonar|system|local|mkdocs|openapi|swagger|codecov|Chart|Taskfile|skaffold|kustomization|(azure|bitbucket)-pipelines)([-_.]))`)
	projectFile = regexp.MustCompile(`\.go$|^(go\.mod|pom\.xml|(build|settings)\.gradle(\.kts)?)$`)
	skipped     = []string{"target", "build", "out", "bin", "node_modules", "vendor", "third_party", "testdata"}
)

func readFolder(path string) (folder, error) {
	f := folder{path: path}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		switch name := e.Name(); {
		case strings.HasPrefix(name, "."):
		case e.IsDir(): // not a link, so there is no loop
			f.children = append(f.children, name)
		case projectFile.MatchString(name):
			f.project = true
		case slices.Contains(props.Extensions(), filepath.Ext(name)) && !toolFile.MatchString(name):
			f.files = append(f.files, name)
		}
	}
	f.own = f.paths(serviceFile.MatchString)
	return f, err
}

func (f folder) paths(keep func(name string) bool) (paths []string) {
	for _, name := range f.files {
		if keep(name) {
			paths = append(paths, filepath.Join(f.path, name))
		}
	}
	return paths
}

// hasBootstrap reports whether f has a file that only a service would.
func (f folder) hasBootstrap() bool {
	return slices.ContainsFunc(f.files, func(name string) bool { return stemOf(name) == "bootstrap" })
}

// discover returns the applications at a path.
func discover(path string) ([]*application, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []*application{fileApplication(path)}, nil
	}
	var s search
	if err := s.visit(filepath.Clean(path), false); err != nil {
		return nil, err
	}
	if len(s.apps) == 0 {
		if root, _ := readFolder(path); root.project {
			return []*application{serviceApplication(path, nil)}, nil // it runs on defaults
		}
		return nil, fmt.Errorf("%s has no configuration: no .yml, .yaml or .properties file of a service or a config repository", path)
	}
	return s.apps, nil
}

type search struct {
	apps    []*application
	visited int
}

func (s *search) visit(path string, inProject bool) error {
	f, err := readFolder(path)
	s.visited++
	if s.visited > maxFolders {
		return fmt.Errorf("there are more than %d folders to search; name a service's or a repository's", maxFolders)
	} else if err != nil && s.visited == 1 {
		return err
	}
	resources := filepath.Base(path) == "resources" && filepath.Base(filepath.Dir(path)) == "main"
	own := slices.Clip(f.own)
	others := len(f.files) > len(own)
	inProject = inProject || f.project || resources

	switch {
	case f.project || resources || len(own) > 0 && (!others || f.hasBootstrap()) && !hasSearchPaths(f):
		config, isOwn := configFolder(f)
		own = append(own, config...)
		if len(own) > 0 {
			s.apps = append(s.apps, serviceApplication(path, own))
		}
		if isOwn {
			f.children = slices.DeleteFunc(f.children, func(name string) bool { return name == "config" })
		}
	// Inside a project, most YAML is for something else.
	case len(own) > 0, others && (!inProject || configName.MatchString(filepath.Base(path))):
		if s.visited > 1 || !holdsProjects(f) {
			s.apps = append(s.apps, repository(f)...)
			return nil
		}
	}
	for _, name := range f.children {
		if inProject && slices.Contains(skipped, name) || name == "test" && filepath.Base(path) == "src" {
			continue
		}
		if err := s.visit(filepath.Join(path, name), inProject); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) subfolders() (subs []folder) {
	for _, name := range f.children {
		if sub, err := readFolder(filepath.Join(f.path, name)); err == nil {
			subs = append(subs, sub)
		}
	}
	return subs
}

// hasSearchPaths reports whether the applications of a repository have their
// files in its subfolders.
func hasSearchPaths(f folder) bool {
	return !holdsProjects(f) && slices.ContainsFunc(f.subfolders(), func(sub folder) bool {
		return len(sub.files) > 0 && filepath.Base(sub.path) != "config"
	})
}

func holdsProjects(f folder) bool {
	return slices.ContainsFunc(f.subfolders(), func(sub folder) bool { return sub.project })
}

// configFolder returns the files that a service reads in its config folder. One
// that has other applications' files too is a repository, and not its own.
func configFolder(f folder) (files []string, own bool) {
	config, err := readFolder(filepath.Join(f.path, "config"))
	files = config.own
	if err != nil || len(files) < len(config.files) && !config.project && !config.hasBootstrap() {
		return nil, false
	}
	for _, sub := range config.subfolders() {
		files = append(files, sub.own...)
	}
	return files, len(files) > 0
}

func fileApplication(path string) *application {
	app := newApplication(stemOf(path), configcenter.Options{Files: []string{path}}, []string{path})
	if serviceFile.MatchString(filepath.Base(path)) {
		app.name = projectName(filepath.Dir(path))
	}
	return app
}

func serviceApplication(dir string, files []string) *application {
	app := newApplication(projectName(dir), configcenter.Options{Dir: dir}, files)
	app.addProfiles("application", files)
	app.addProfiles("bootstrap", files)
	return app
}

func projectName(dir string) string {
	dir, _ = filepath.Abs(dir) // it fails only where nothing can be read
	return filepath.Base(strings.TrimSuffix(dir, filepath.FromSlash("/src/main/resources")))
}

func stemOf(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
