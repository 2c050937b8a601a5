package dev

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/timing"
)

// Files are polled. Polling works on every file system and with editors that
// save by renaming, has no inotify limit, and is cheap for a small set of files.
const (
	pollInterval = 200 * time.Millisecond
	// debounceTime is how long files must stay unchanged, so that a burst of saves
	// counts as one change.
	debounceTime = 150 * time.Millisecond
	// maxDebounces limits the wait for files that keep changing.
	maxDebounces = 20
	// maxTreeEntries limits each scan of a tree, which may be a whole monorepo.
	maxTreeEntries = 100_000
)

// A fileSet lists its paths again on each scan, so that it finds new files. The
// paths need not exist.
type fileSet []func(found func(path string))

func files(paths ...string) func(func(string)) {
	return func(found func(string)) {
		for _, path := range paths {
			found(path)
		}
	}
}

// folder finds the wanted files directly in dir.
func folder(dir string, wanted func(name string) bool) func(func(string)) {
	return func(found func(string)) {
		entries, _ := os.ReadDir(dir) // a deleted folder has no files
		for _, e := range entries {
			if wanted(e.Name()) {
				found(filepath.Join(dir, e.Name()))
			}
		}
	}
}

// tree finds the wanted files in dir and below, but not in the folders of tools.
func tree(dir string, wanted func(name string) bool) func(func(string)) {
	return walk(dir, wanted, func(name string) bool { return name[0] != '.' && name != "node_modules" })
}

func walk(dir string, wanted, enter func(name string) bool) func(func(string)) {
	return func(found func(string)) {
		entries := 0
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, _ error) error {
			entries++
			switch {
			case entries > maxTreeEntries:
				return fs.SkipAll
			case path == ".": // e is nil if it cannot be read, and then it has no files
			case e.IsDir() && !enter(e.Name()):
				return fs.SkipDir
			case !e.IsDir() && wanted(e.Name()):
				found(filepath.Join(dir, path))
			}
			return nil
		})
	}
}

// isEditorTemp reports whether name is one that editors use while they save.
func isEditorTemp(name string) bool {
	return name == "4913" || name == ".DS_Store" || strings.HasPrefix(name, ".#") || strings.Contains(name, "___jb_") ||
		slices.ContainsFunc([]string{"~", "#", ".swp", ".swo", ".swx", ".tmp", ".kate-swp"},
			func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

type stamp struct{ size, modified int64 }

// A watcher reports changes to a set of files since it was made.
type watcher struct {
	set  fileSet
	seen map[string]stamp
}

func watch(set fileSet) *watcher {
	w := &watcher{set: set}
	w.seen = w.scan()
	return w
}

func (w *watcher) scan() map[string]stamp {
	now := make(map[string]stamp, len(w.seen))
	for _, find := range w.set {
		find(func(path string) {
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				now[path] = stamp{info.Size(), info.ModTime().UnixNano()}
			}
		})
	}
	return now
}

func (w *watcher) stale() bool { return !maps.Equal(w.seen, w.scan()) }

// next waits for a change and returns its description. It reports false if ctx
// ends first.
func (w *watcher) next(ctx context.Context) (changed string, ok bool) {
	for pause := pollInterval; timing.Sleep(ctx, pause); {
		began := time.Now()
		now := w.scan()
		pause = max(pollInterval, 10*time.Since(began)) // a huge set must not keep a core busy
		if maps.Equal(w.seen, now) {
			continue
		}
		for range maxDebounces {
			if !timing.Sleep(ctx, debounceTime) {
				return "", false
			}
			before := now
			now = w.scan()
			if maps.Equal(before, now) {
				break
			}
		}
		changed = describeChange(w.seen, now)
		w.seen = now
		if changed != "" {
			return changed, true
		}
	}
	return "", false
}

func describeChange(before, after map[string]stamp) string {
	var paths []string
	for path, was := range before {
		if is, ok := after[path]; !ok || is != was {
			paths = append(paths, path)
		}
	}
	for path := range after {
		if _, ok := before[path]; !ok {
			paths = append(paths, path)
		}
	}
	switch len(paths) {
	case 0:
		return ""
	case 1:
		return shortPath(paths[0])
	}
	return fmt.Sprintf("%s and %d more", shortPath(slices.Min(paths)), len(paths)-1)
}

// shortPath makes path relative to the working directory, if that is shorter.
func shortPath(path string) string {
	wd, _ := os.Getwd() // without it, Rel fails
	if rel, err := filepath.Rel(wd, path); err == nil && len(rel) < len(path) {
		return rel
	}
	return path
}
