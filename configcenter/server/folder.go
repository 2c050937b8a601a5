package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/virga/virga/internal/spring/props"
)

// folders is Spring's native backend.
type folders []searchFolder

// A searchFolder is cut before its first placeholder or wildcard, so that what
// a request fills in is confined to root.
type searchFolder struct {
	root    folder
	pattern string
}

func newFolders(names []string) (folders, error) {
	var all folders
	for _, name := range names {
		name, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		f := searchFolder{root: folder(name)}
		if i := strings.IndexAny(name, "{*"); i >= 0 {
			root, _ := filepath.Split(name[:i])
			f = searchFolder{folder(filepath.Clean(root)), filepath.ToSlash(name[len(root):])}
		}
		all = append(all, f)
	}
	return all, all.err()
}

func (all folders) locate(_ context.Context, q query, label string) (*layout, error) {
	// A folder that has gone must not read as one whose keys were all removed.
	if err := all.err(); err != nil {
		return nil, unavailable(err)
	}
	if label == "" {
		label = "master"
	}
	l := newLayout("")
	for _, below := range []string{"", label} {
		for _, f := range all {
			if below != "" && strings.Contains(f.pattern, "{label}") {
				continue
			}
			for _, dir := range q.expandAll(f.pattern, label) {
				if err := l.add(f.root, "file:"+filepath.ToSlash(string(f.root)), path.Join(dir, below)); err != nil {
					return nil, err
				}
			}
		}
	}
	return l, nil
}

func (folders) pushed(context.Context, *push) error { return nil }

func (folders) expire() {}
func (folders) close()  {}

func (all folders) err() error {
	for _, f := range all {
		root, err := os.OpenRoot(string(f.root))
		if err != nil {
			return err
		}
		root.Close()
	}
	return nil
}

// A folder is a tree on disk. Hidden files, such as those of .git, are not
// part of it, though a symbolic link may lead through them.
type folder string

func (f folder) ReadFile(name string, limit int) ([]byte, error) {
	if strings.HasPrefix(name, ".") || strings.Contains(name, "/.") {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, fmt.Errorf("%v", err) //nolint:errorlint // a missing root is not a missing file
	}
	defer root.Close()
	// Opening a pipe would block.
	switch info, err := root.Stat(name); {
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG), err == nil && !info.Mode().IsRegular():
		return nil, fs.ErrNotExist
	case err != nil:
		return nil, err
	case info.Size() > int64(limit):
		return nil, props.ErrTooLarge
	}
	return root.ReadFile(name)
}

func (f folder) Folders(dir string) (names []string) {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil
	}
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), dir) // what cannot be listed matches nothing
	for _, e := range entries {
		if info, err := root.Stat(path.Join(dir, e.Name())); err == nil && info.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names
}
