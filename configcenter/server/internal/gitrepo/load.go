package gitrepo

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/virga/virga/internal/spring/props"
)

// The limits of a commit. A folder that appears in several places counts in each.
const (
	maxEntries = 500_000
	maxDepth   = 100
	maxListing = 64 << 20 // bytes of trees and of the targets of symbolic links
	maxLink    = 4096
)

// totals are the sizes of a part of a commit.
type totals struct{ entries, listing, resident int }

func (t totals) plus(o totals) totals {
	return totals{t.entries + o.entries, t.listing + o.listing, t.resident + o.resident}
}

// loadCommit reads only what differs from previous.
func loadCommit(from store, hash plumbing.Hash, previous *Commit) (*Commit, error) {
	c := &Commit{store: from}
	return c, from.read(func(s *filesystem.Storage) error {
		o, err := readObject(s, hash)
		for tag, ok := o.(*object.Tag); ok; tag, ok = o.(*object.Tag) {
			o, err = readObject(s, tag.Target)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", hash, err)
		}
		commit, ok := o.(*object.Commit)
		if !ok {
			return ErrNoLabel
		}
		c.hash = commit.Hash.String()
		l := loader{storage: s, loaded: map[nodeKey]*node{}}
		c.root, err = l.load(object.TreeEntry{Mode: filemode.Dir, Hash: commit.TreeHash}, previous.root)
		if err != nil {
			return fmt.Errorf("commit %.12s: %w", c.hash, err)
		}
		return nil
	})
}

// A loader reads each object of a commit once, however often it appears.
type loader struct {
	storage *filesystem.Storage
	loaded  map[nodeKey]*node
	path    []string // of the entry being loaded
	totals
}

type nodeKey struct {
	hash   plumbing.Hash
	mode   filemode.FileMode
	config bool // the name is that of a configuration file
}

func (l *loader) load(e object.TreeEntry, old *node) (*node, error) {
	key := nodeKey{e.Hash, e.Mode, e.Mode.IsFile() && slices.Contains(props.Extensions(), strings.ToLower(path.Ext(e.Name)))}
	n := l.loaded[key]
	if old != nil && old.hash == e.Hash && old.mode == e.Mode {
		n = old
	}
	if n != nil {
		return n, l.count(n.totals, n.height)
	}
	n = &node{hash: e.Hash, mode: e.Mode}
	var err error
	switch {
	case e.Mode == filemode.Dir:
		err = l.loadChildren(n, old)
		l.loaded[key] = n
		return n, err
	case e.Mode == filemode.Symlink:
		n.data, err = readBlob(l.storage, e.Hash, maxLink)
		n.listing = len(n.data)
	case key.config:
		n.data, err = readBlob(l.storage, e.Hash, min(props.MaxFileSize, maxResident-l.resident))
	}
	if err != nil && !errors.Is(err, props.ErrTooLarge) { // that is read, or refused, when asked for
		return nil, err
	}
	n.entries, n.resident = 1, len(n.data)
	l.loaded[key] = n
	return n, l.count(n.totals, 0)
}

func (l *loader) loadChildren(n, old *node) error {
	size, err := l.storage.EncodedObjectSize(n.hash)
	if err != nil {
		return err
	}
	n.totals = totals{entries: 1, listing: int(min(size, maxListing+1))}
	if err := l.count(n.totals, 0); err != nil {
		return err
	}
	tree, err := object.GetTree(l.storage, n.hash)
	if err != nil {
		return err
	}
	if old == nil {
		old = &node{}
	}
	n.children = make(map[string]*node, min(len(tree.Entries), maxEntries))
	for _, e := range tree.Entries {
		l.path = append(l.path, e.Name)
		child, err := l.load(e, old.children[e.Name])
		if err != nil {
			return err
		}
		l.path = l.path[:len(l.path)-1]
		n.children[e.Name] = child
		n.totals, n.height = n.plus(child.totals), max(n.height, child.height+1)
	}
	return nil
}

// count adds what is at l.path to the totals, and checks the limits.
func (l *loader) count(t totals, height int) error {
	l.totals = l.plus(t)
	var err error
	switch {
	case l.entries > maxEntries:
		err = fmt.Errorf("more than %w of %d files and folders", props.ErrLimit, maxEntries)
	case len(l.path)+height > maxDepth:
		err = fmt.Errorf("folders are nested deeper than %w of %d", props.ErrLimit, maxDepth)
	case l.listing > maxListing:
		err = fmt.Errorf("the lists of files and the symbolic links are larger than %w of %d MiB", props.ErrLimit, maxListing>>20)
	default:
		return nil
	}
	return fmt.Errorf("/%.300s: %w", strings.Join(l.path, "/"), err)
}

// checkSize comes before each read, since go-git reads an object into memory.
func checkSize(s *filesystem.Storage, hash plumbing.Hash, limit int) error {
	size, err := s.EncodedObjectSize(hash)
	if err == nil && size > int64(limit) {
		return props.ErrTooLarge
	}
	return err
}

func readObject(s *filesystem.Storage, hash plumbing.Hash) (object.Object, error) {
	if err := checkSize(s, hash, props.MaxFileSize); err != nil {
		return nil, err
	}
	return object.GetObject(s, hash)
}

func readBlob(s *filesystem.Storage, hash plumbing.Hash, limit int) ([]byte, error) {
	if err := checkSize(s, hash, limit); err != nil {
		return nil, err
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
