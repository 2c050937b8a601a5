package dev

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A binary is the result of one build, alone in its folder.
type binary struct {
	path string
	sum  [sha256.Size]byte
}

func (b *binary) remove() { _ = os.RemoveAll(filepath.Dir(b.path)) }

// build compiles the service. If that fails, the error holds the compiler's
// output.
func (s *supervisor) build(ctx context.Context) (_ *binary, err error) {
	select {
	case s.builders <- struct{}{}:
		defer func() { <-s.builders }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	dir, err := os.MkdirTemp(s.temp, "bin-")
	if err != nil {
		return nil, err
	}
	b := &binary{path: filepath.Join(dir, filepath.Base(s.dir))}
	if runtime.GOOS == "windows" {
		b.path += ".exe"
	}
	defer func() {
		if err != nil {
			b.remove()
		}
	}()
	// A version stamp would run git, and make an unchanged program look new.
	if _, err := s.goCommand(ctx, "build", "-buildvcs=false", "-o", b.path, s.main); err != nil {
		return nil, err
	}
	file, err := os.Open(b.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	hash.Sum(b.sum[:0])
	return b, err
}

var sourcePosition = regexp.MustCompile(`(?m)^(\s*)([^\s:#][^:\n]*\.\w+)(:\d+:)`)

// goCommand returns the standard output of the go command.
func (s *supervisor) goCommand(ctx context.Context, args ...string) ([]byte, error) {
	work, err := os.MkdirTemp(s.temp, "go-") // a cancelled build leaves its files
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &stdout, &stderr
	cmd.Env = append(cmd.Environ(), "GOTMPDIR="+work)
	cmd.SysProcAttr, cmd.WaitDelay = childAttributes(), 100*time.Millisecond
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer s.janitor.adopt(cmd.Process.Pid)()
	if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if stderr.Len() == 0 {
			return nil, fmt.Errorf("go %s: %w", args[0], err)
		}
		// Editors and terminals take positions to be relative to where virga runs.
		return nil, errors.New(sourcePosition.ReplaceAllStringFunc(strings.TrimSpace(stderr.String()), func(text string) string {
			parts := sourcePosition.FindStringSubmatch(text)
			if path := filepath.Join(s.dir, parts[2]); exists(path) {
				return parts[1] + shortPath(path) + parts[3]
			}
			return text
		}))
	}
	return stdout.Bytes(), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// A listedPackage is the part of "go list -json" that says what a build reads.
type listedPackage struct {
	Dir           string
	EmbedPatterns []string
	Error         *struct{}
	Module        *struct {
		Main    bool
		Dir     string
		Replace *struct{ Version string }
	}
}

// watchSources returns a watcher of all that a build begun now would read, but
// for the module cache, which does not change.
func (s *supervisor) watchSources(ctx context.Context) *watcher {
	for try := 1; ; try++ {
		// A file saved during the listing may import what the list lacks.
		before := watch(append(s.ownSources(), s.sources...))
		if out, err := s.goCommand(ctx, "list", "-e", "-deps", "-json=Dir,EmbedPatterns,Error,Module", s.main); err == nil {
			s.sources = sourcesOf(out)
		}
		w := watch(append(s.ownSources(), s.sources...))
		if !before.stale() || try == maxDebounces || ctx.Err() != nil {
			return w
		}
	}
}

// ownSources returns the files to watch even if "go list" fails.
func (s *supervisor) ownSources() fileSet {
	main := filepath.Join(s.dir, s.main)
	set := fileSet{folder(main, isSource)}
	for dir, last := main, ""; dir != last; dir, last = filepath.Dir(dir), dir {
		set = append(set, moduleFiles(dir))
	}
	return set
}

func moduleFiles(dir string) func(func(string)) {
	return files(filepath.Join(dir, "go.mod"), filepath.Join(dir, "go.sum"), filepath.Join(dir, "go.work"), filepath.Join(dir, "vendor", "modules.txt"))
}

func sourcesOf(listing []byte) fileSet {
	var set fileSet
	var modules []string
	incomplete := false
	for packages := json.NewDecoder(bytes.NewReader(listing)); ; {
		var p listedPackage
		if packages.Decode(&p) != nil {
			break
		}
		incomplete = incomplete || p.Error != nil
		if m := p.Module; m == nil || p.Dir == "" || !m.Main && (m.Replace == nil || m.Replace.Version != "") {
			continue
		}
		set = append(set, folder(p.Dir, isSource))
		for _, pattern := range p.EmbedPatterns {
			set = append(set, embedded(p.Dir, pattern))
		}
		if p.Module.Dir != "" && !slices.Contains(modules, p.Module.Dir) {
			modules = append(modules, p.Module.Dir)
		}
	}
	for _, dir := range modules {
		set = append(set, moduleFiles(dir))
		// The fix may be in a package that does not exist yet, or in a test file, since
		// a build also reads the first lines of those.
		if incomplete {
			set = append(set, tree(dir, isSourceOrTest))
		}
	}
	return set
}

func isIgnoredByGo(name string) bool { return name[0] == '.' || name[0] == '_' }

func isSource(name string) bool { return isSourceOrTest(name) && !strings.HasSuffix(name, "_test.go") }

func isSourceOrTest(name string) bool {
	return !isIgnoredByGo(name) &&
		slices.Contains([]string{".go", ".s", ".S", ".c", ".h", ".cc", ".cpp", ".hpp", ".m", ".syso"}, filepath.Ext(name))
}

// embedded finds the files of a go:embed pattern.
func embedded(dir, pattern string) func(func(string)) {
	pattern, all := strings.CutPrefix(pattern, "all:")
	wanted := func(name string) bool { return !isEditorTemp(name) && (all || !isIgnoredByGo(name)) }
	return func(found func(string)) {
		matches, _ := fs.Glob(os.DirFS(dir), pattern) // the build reports a bad pattern
		for _, match := range matches {
			path := filepath.Join(dir, match)
			if match == pattern || !isEditorTemp(filepath.Base(path)) {
				found(path)
				walk(path, wanted, wanted)(found)
			}
		}
	}
}
