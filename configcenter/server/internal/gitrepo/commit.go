package gitrepo

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/virga/virga/internal/spring/props"
)

const (
	maxLinks    = 16
	maxResident = 32 << 20 // bytes of a commit's configuration files kept in memory
)

// A Commit is an immutable tree of files. Its configuration files are in
// memory, so they outlast the repository. Symbolic links are followed within
// the tree, and a submodule is an empty folder.
type Commit struct {
	hash  string
	root  *node
	store store
}

// A node is shared between the commits in which it is unchanged.
type node struct {
	hash     plumbing.Hash
	mode     filemode.FileMode
	children map[string]*node
	data     []byte // nil unless resident

	totals     // this node included
	height int // of the folders below
}

// Version returns the commit's hash.
func (c *Commit) Version() string { return c.hash }

// ReadFile returns a file's content, which the caller must not change. It
// fails with [props.ErrTooLarge] for a file of more than limit bytes.
func (c *Commit) ReadFile(name string, limit int) (data []byte, err error) {
	n, err := c.find(name)
	switch {
	case err != nil:
		return nil, err
	case !n.mode.IsFile():
		return nil, fs.ErrNotExist
	case len(n.data) > limit:
		return nil, props.ErrTooLarge
	case n.data != nil:
		return n.data, nil
	}
	err = c.store.read(func(s *filesystem.Storage) error {
		data, err = readBlob(s, n.hash, limit)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrUnavailable // a missing pack is not a missing file
	}
	return data, err
}

// Folders returns the sorted names of the folders in dir.
func (c *Commit) Folders(dir string) []string {
	parent, err := c.find(dir)
	if err != nil {
		return nil
	}
	var names []string
	for name, n := range parent.children {
		if n.mode == filemode.Symlink {
			n, _ = c.find(path.Join(dir, name))
		}
		if n != nil && n.mode == filemode.Dir {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Mentions reports whether a file of this base name may be the target of an
// import or of a symbolic link.
func (c *Commit) Mentions(base string) bool { return c.root.mentions([]byte(base), map[*node]bool{}) }

func (n *node) mentions(base []byte, seen map[*node]bool) bool {
	seen[n] = true
	for _, child := range n.children {
		if child.resident > 0 && !seen[child] && child.mentions(base, seen) {
			return true
		}
	}
	return bytes.Contains(n.data, base) && (n.mode == filemode.Symlink || bytes.Contains(n.data, []byte("import")))
}

// Diff returns the paths of up to limit files that differ between two commits.
func (c *Commit) Diff(other *Commit, limit int) (paths []string) {
	absent := &node{mode: filemode.Dir}
	var diff func(names []string, a, b *node)
	diff = func(names []string, a, b *node) {
		a, b = cmp.Or(a, absent), cmp.Or(b, absent)
		if a.hash == b.hash || len(paths) == limit {
			return
		}
		if a.mode != filemode.Dir || b.mode != filemode.Dir {
			paths = append(paths, path.Join(names...))
		}
		for child, n := range a.children {
			diff(append(names, child), n, b.children[child])
		}
		for child, n := range b.children {
			if a.children[child] == nil {
				diff(append(names, child), nil, n)
			}
		}
	}
	diff(make([]string, 0, maxDepth+1), c.root, other.root)
	return paths
}

func (c *Commit) find(name string) (*node, error) {
	trail, rest := []*node{c.root}, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		n := trail[len(trail)-1].children[part]
		switch {
		case part == "" || part == ".":
		case part == ".." && len(trail) > 1:
			trail = trail[:len(trail)-1]
		case part == ".." || n != nil && n.mode == filemode.Symlink && path.IsAbs(string(n.data)):
			return nil, errors.New("a symbolic link leads out of the repository")
		case n == nil:
			return nil, fs.ErrNotExist
		case n.mode != filemode.Symlink:
			trail = append(trail, n)
		case links == maxLinks:
			return nil, errors.New("too many symbolic links")
		default:
			links++
			rest = append(strings.Split(string(n.data), "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}
