package gitrepo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/virga/virga/internal/props"
)

// MaxFileSize is the size of the largest file that is read.
const MaxFileSize = props.MaxFileSize

const (
	maxEntries  = 500_000
	maxDepth    = 100
	maxLinks    = 16
	maxResident = 32 << 20 // bytes of a commit's configuration files kept in memory
)

// ErrTooLarge is the error for a file larger than [MaxFileSize].
var ErrTooLarge = fmt.Errorf("file is larger than %d MiB", MaxFileSize>>20)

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

	entries, resident int // totals, this node included
}

// Version returns the commit's hash.
func (c *Commit) Version() string { return c.hash }

// ReadFile returns a file's content, which the caller must not change.
func (c *Commit) ReadFile(name string) (data []byte, err error) {
	n, err := c.find(name)
	switch {
	case err != nil:
		return nil, err
	case !n.mode.IsFile():
		return nil, fs.ErrNotExist
	case n.data != nil:
		return n.data, nil
	}
	err = c.store.read(func(s *filesystem.Storage) error {
		data, err = readBlob(s, n.hash, MaxFileSize)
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
func (c *Commit) Mentions(base string) bool { return c.root.mentions([]byte(base)) }

func (n *node) mentions(base []byte) bool {
	for _, child := range n.children {
		if child.resident > 0 && child.mentions(base) {
			return true
		}
	}
	return bytes.Contains(n.data, base) && (n.mode == filemode.Symlink || bytes.Contains(n.data, []byte("import")))
}

// Diff returns the paths of the files that differ between two commits.
func (c *Commit) Diff(other *Commit) []string { return diff(nil, "", c.root, other.root) }

func diff(paths []string, name string, a, b *node) []string {
	absent := &node{mode: filemode.Dir}
	if a, b = cmp.Or(a, absent), cmp.Or(b, absent); a.hash == b.hash {
		return paths
	}
	if a.mode != filemode.Dir || b.mode != filemode.Dir {
		paths = append(paths, name)
	}
	for child, n := range a.children {
		paths = diff(paths, path.Join(name, child), n, b.children[child])
	}
	for child, n := range b.children {
		if a.children[child] == nil {
			paths = diff(paths, path.Join(name, child), nil, n)
		}
	}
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

// loadCommit reads only what differs from previous.
func loadCommit(from store, hash plumbing.Hash, previous *Commit) (*Commit, error) {
	c := &Commit{store: from}
	return c, from.read(func(s *filesystem.Storage) error {
		o, err := object.GetObject(s, hash)
		for tag, ok := o.(*object.Tag); ok && err == nil; tag, ok = o.(*object.Tag) {
			o, err = tag.Object()
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", hash, err)
		}
		commit, ok := o.(*object.Commit)
		if !ok {
			return ErrNoLabel
		}
		c.hash = commit.Hash.String()
		l := loader{storage: s}
		c.root, err = l.load(object.TreeEntry{Mode: filemode.Dir, Hash: commit.TreeHash}, previous.root, 0)
		return err
	})
}

type loader struct {
	storage           *filesystem.Storage
	entries, resident int
}

func (l *loader) load(e object.TreeEntry, old *node, depth int) (n *node, err error) {
	if l.entries > maxEntries || depth > maxDepth {
		return nil, fmt.Errorf("the commit has over %d files, or folders over %d deep", maxEntries, maxDepth)
	}
	if old != nil && old.hash == e.Hash && old.mode == e.Mode {
		l.entries += old.entries
		l.resident += old.resident
		return old, nil
	}
	n = &node{hash: e.Hash, mode: e.Mode}
	before := *l
	l.entries++
	switch {
	case e.Mode == filemode.Dir:
		err = l.loadChildren(n, old, depth)
	case e.Mode == filemode.Symlink:
		n.data, err = readBlob(l.storage, e.Hash, 4096)
	case e.Mode.IsFile() && slices.Contains(props.Extensions(), strings.ToLower(path.Ext(e.Name))):
		n.data, err = readBlob(l.storage, e.Hash, min(MaxFileSize, maxResident-l.resident))
	}
	l.resident += len(n.data)
	n.entries, n.resident = l.entries-before.entries, l.resident-before.resident
	if errors.Is(err, ErrTooLarge) {
		return n, nil // it is read, or refused, when asked for
	}
	return n, err
}

func (l *loader) loadChildren(n, old *node, depth int) error {
	tree, err := object.GetTree(l.storage, n.hash)
	if err != nil {
		return err
	}
	if old == nil {
		old = &node{}
	}
	n.children = make(map[string]*node, len(tree.Entries))
	for _, e := range tree.Entries {
		if n.children[e.Name], err = l.load(e, old.children[e.Name], depth+1); err != nil {
			return err
		}
	}
	return nil
}

func readBlob(s *filesystem.Storage, hash plumbing.Hash, limit int) ([]byte, error) {
	size, err := s.EncodedObjectSize(hash)
	if err != nil {
		return nil, err
	}
	if size > int64(limit) {
		return nil, ErrTooLarge
	}
	blob, err := s.EncodedObject(plumbing.BlobObject, hash)
	if err != nil {
		return nil, err
	}
	r, err := blob.Reader()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, blob.Size())
	_, err = io.ReadFull(r, data)
	return data, err
}
