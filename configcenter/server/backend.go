package server

import (
	"context"
	"path"
	"strings"

	"github.com/virga/virga/internal/ant"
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

// A tree is a set of files that nothing leads out of.
type tree interface {
	// ReadFile fails with fs.ErrNotExist if there is no such regular file.
	ReadFile(name string) ([]byte, error)
	Folders(dir string) []string
}

// A layout is where to look for one label.
type layout struct {
	version   string // of a commit; files in a folder have none
	locations []location
	known     map[location]bool
}

// A location is a folder to search. In a list of them, a later one wins.
type location struct {
	tree tree
	base string // the tree's name in the names of sources
	dir  string
}

// add appends the folders of t that match pattern, unless they are there.
func (l *layout) add(t tree, base, pattern string) {
	dirs := []string{"."}
	for part, rest := ant.Next(pattern, '/'); part != ""; part, rest = ant.Next(rest, '/') {
		var next []string
		for _, dir := range dirs {
			next = append(next, children(t, dir, part)...)
		}
		dirs = next
	}
	if l.known == nil {
		l.known = map[location]bool{}
	}
	for _, dir := range dirs {
		if loc := (location{t, base, dir}); !l.known[loc] {
			l.known[loc] = true
			l.locations = append(l.locations, loc)
		}
	}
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
