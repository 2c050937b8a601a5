package server

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/ant"
)

// A backend finds the places where a query's files may be.
type backend interface {
	locate(ctx context.Context, q query, label string) (*layout, error)
	// pushed makes the backend current, and adds to p what the backend knows.
	pushed(ctx context.Context, p *push) error
	expire()
	err() error
	close()
}

// A tree is a set of files. No path or link can lead outside it.
type tree interface {
	// ReadFile fails with fs.ErrNotExist if there is no such regular file, and
	// with props.ErrTooLarge if it has more than limit bytes.
	ReadFile(name string, limit int) ([]byte, error)
	Folders(dir string) []string
}

// A layout is where to look for one label.
type layout struct {
	version   string // of a commit; files in a folder have none
	locations []location
	known     map[location]bool
	deadline  time.Time // for add
}

func newLayout(version string) *layout {
	return &layout{version: version, known: map[location]bool{}, deadline: time.Now().Add(searchTimeout)}
}

// A location is a folder to search. In a list of them, a later one wins.
type location struct {
	tree tree
	base string // the tree's name in the names of sources
	dir  string
}

// add appends the folders of t that match the patterns, unless they are there.
func (l *layout) add(t tree, base string, patterns ...string) error {
	for _, pattern := range patterns {
		if err := l.addBelow(location{t, base, "."}, pattern); err != nil {
			return fmt.Errorf("%s: search path %s: %w", base, pattern, err)
		}
	}
	return nil
}

func (l *layout) addBelow(loc location, pattern string) error {
	switch {
	case len(l.locations) > maxFolders:
		return fmt.Errorf("more than the limit of %d folders match", maxFolders)
	case time.Now().After(l.deadline):
		return errSearchTimeout
	}
	part, rest := ant.Next(pattern, '/')
	if part == "" {
		if !l.known[loc] {
			l.known[loc] = true
			l.locations = append(l.locations, loc)
		}
		return nil
	}
	for _, dir := range children(loc.tree, loc.dir, part) {
		if len(dir) > maxFolderPath {
			return fmt.Errorf("%.100s...: the path is longer than the limit of %d bytes", dir, maxFolderPath)
		}
		if err := l.addBelow(location{loc.tree, loc.base, dir}, rest); err != nil {
			return err
		}
	}
	return nil
}

func children(t tree, dir, pattern string) (dirs []string) {
	if !strings.Contains(pattern, "*") {
		return []string{path.Join(dir, pattern)}
	}
	for _, name := range t.Folders(dir) {
		if !strings.HasPrefix(name, ".") && ant.Glob(pattern, name) {
			dirs = append(dirs, path.Join(dir, name))
		}
	}
	return dirs
}
