package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/virga/virga"
)

const (
	kitModule      = "github.com/virga/virga"
	generator      = kitModule + "/cmd/virga/virgagen"
	protoGenerator = kitModule + "/cmd/virga/virgaproto"

	// KitDir is where a module keeps its copy of the kit, if it needs one.
	KitDir = "third_party/virga"

	// hashFile holds the hash of the rest of a copy.
	hashFile = "copy.sum"

	// fetchTimeout is how long to wait for the kit to download before copying it.
	fetchTimeout = 30 * time.Second
)

// ErrEdited means that replacing a copy of the kit would lose someone's work.
var ErrEdited = errors.New("is not as virga wrote it")

// KitVersion returns the version by which go.mod requires the kit of a program
// that has the given version.
func KitVersion(programVersion string) string {
	v := semver.Canonical(programVersion)
	if module.Check(kitModule, v) != nil {
		return "v0.0.0"
	}
	return v
}

// A kit is this program's version of virga, as one module needs it.
type kit struct {
	version string
	files   map[string]string // contents by name
	sums    string            // lines for go.sum; empty unless Go can fetch the kit
}

// needsCopy reports whether the module must hold a copy of the kit's files.
func (k kit) needsCopy() bool { return k.sums == "" }

// findKit returns the kit for mod, and checks whether Go can fetch it.
func findKit(ctx context.Context, programVersion string, mod *modfile.File) (kit, error) {
	var tools []string
	for _, tool := range mod.Tool {
		tools = append(tools, tool.Path)
	}
	files, err := kitFiles(virga.Source(), tools)
	if err != nil {
		return kit{}, fmt.Errorf("listing virga's files: %w", err)
	}
	k := kit{version: KitVersion(programVersion), files: files}
	if k.version == programVersion { // "(devel)" and "+dirty" builds are never published
		k.sums = k.fetchSums(ctx, tools)
	}
	return k, ctx.Err()
}

// fetchSums downloads the kit and returns its lines for go.sum. It returns ""
// if the download fails, or if its source differs from this program's.
func (k kit) fetchSums(ctx context.Context, tools []string) string {
	// The module cache must be empty: a hit would not show that Go can fetch the kit.
	cache, err := os.MkdirTemp("", "virga-fetch-")
	if err != nil {
		return ""
	}
	defer os.RemoveAll(cache)
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()

	out, err := goOutput(ctx, cache, append(moduleEnv(), "GOMODCACHE="+cache),
		"mod", "download", "-modcacherw", "-json", kitModule+"@"+k.version)
	var download struct{ Dir, Sum, GoModSum string }
	if err != nil || json.Unmarshal([]byte(out), &download) != nil {
		return ""
	}
	files, err := kitFiles(os.DirFS(download.Dir), tools)
	if err != nil || !maps.Equal(files, k.files) {
		return ""
	}
	return fmt.Sprintf("%[1]s %[2]s %[3]s\n%[1]s %[2]s/go.mod %[4]s\n", kitModule, k.version, download.Sum, download.GoModSum)
}

// copyTo writes the kit's files to dir.
func (k kit) copyTo(dir string) error {
	for name, content := range k.files {
		if err := writeFile(filepath.Join(dir, name), []byte(content)); err != nil {
			return err
		}
	}
	sum, err := hashKit(dir)
	if err != nil {
		return err
	}
	// Git must not convert line endings, or a clone on Windows would seem edited.
	return errors.Join(
		writeFile(filepath.Join(dir, ".gitattributes"), []byte("* -text linguist-vendored linguist-generated\n")),
		writeFile(filepath.Join(dir, hashFile), []byte(sum+"\n")),
	)
}

// hashKit returns the hash of a copy. It ignores hidden files, which editors and
// file managers create.
func hashKit(dir string) (string, error) {
	files, err := dirhash.DirFiles(dir, "")
	if err != nil {
		return "", err
	}
	files = slices.DeleteFunc(files, func(name string) bool {
		return name == hashFile || strings.HasPrefix(path.Base(name), ".")
	})
	return dirhash.Hash1(files, func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name)) })
}

// checkUnedited fails with ErrEdited unless dir is missing or matches its hash.
func checkUnedited(dir string) error {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	recorded, readErr := os.ReadFile(filepath.Join(dir, hashFile))
	sum, hashErr := hashKit(dir)
	if readErr != nil || hashErr != nil || strings.TrimSpace(string(recorded)) != sum {
		return fmt.Errorf("%s %w", dir, ErrEdited)
	}
	return nil
}
