package scaffold

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/virga/virga"
	"github.com/virga/virga/cmd/virga/internal/version"
)

const kitModule = "github.com/virga/virga"

// KitDir is where a module keeps its copy of the kit.
const KitDir = "third_party/virga"

// sealFile holds the hash of the rest of a copy.
const sealFile = "copy.sum"

// ErrEdited means that replacing a copy of the kit would lose someone's work.
var ErrEdited = errors.New("is not as virga wrote it")

// KitVersion returns the version by which go.mod requires the kit.
func KitVersion() string {
	v := semver.Canonical(version.String())
	if module.Check(kitModule, v) != nil {
		return "v0.0.0"
	}
	return v
}

// copyKit writes the kit's source, without its tests, to dir.
func copyKit(dir string) error {
	err := fs.WalkDir(virga.Source(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == "testdata":
			return fs.SkipDir
		case entry.IsDir() || !isSource(name):
			return nil
		}
		content, err := fs.ReadFile(virga.Source(), name)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(dir, name), content)
	})
	if err != nil {
		return err
	}
	sum, err := hashKit(dir)
	if err != nil {
		return err
	}
	// Git must leave line ends alone, or a clone on Windows would seem edited.
	return errors.Join(
		writeFile(filepath.Join(dir, ".gitattributes"), []byte("* -text linguist-vendored linguist-generated\n")),
		writeFile(filepath.Join(dir, sealFile), []byte(sum+"\n")),
	)
}

// isSource is false for tests, and for what building or testing may have left
// in the checkout from which this program was built.
func isSource(name string) bool {
	return name == "LICENSE" || !strings.HasSuffix(name, "_test.go") &&
		!slices.Contains([]string{"", ".exe", ".test", ".prof", ".out"}, path.Ext(name))
}

// hashKit leaves out hidden files, which editors and file managers scatter.
func hashKit(dir string) (string, error) {
	files, err := dirhash.DirFiles(dir, "")
	if err != nil {
		return "", err
	}
	files = slices.DeleteFunc(files, func(name string) bool {
		return name == sealFile || strings.HasPrefix(path.Base(name), ".")
	})
	return dirhash.Hash1(files, func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name)) })
}

// checkSeal fails with ErrEdited unless dir is missing or is an untouched copy.
func checkSeal(dir string) error {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	sealed, sealErr := os.ReadFile(filepath.Join(dir, sealFile))
	sum, hashErr := hashKit(dir)
	if sealErr != nil || hashErr != nil || strings.TrimSpace(string(sealed)) != sum {
		return fmt.Errorf("%s %w", dir, ErrEdited)
	}
	return nil
}
