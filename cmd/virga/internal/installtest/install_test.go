package installtest

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga"
	"github.com/virga/virga/cmd/virga/internal/demo"
	"github.com/virga/virga/cmd/virga/internal/scaffold"
)

// version is the same for both kinds of install, so that they share the build
// cache.
const version = "v0.1.0"

func TestInstalledFromAGitURL(t *testing.T) {
	needGit(t)
	s := newShell(t)
	s.installFromGit()
	s.tryInstall()

	if _, err := os.Stat(s.path("greeter/third_party")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the project has a copy of virga, though Go can fetch it (%v)", err)
	}
}

func TestInstalledFromAReleaseArchive(t *testing.T) {
	s := newShell(t)
	s.installFromArchive()
	s.tryInstall()

	// Reading the kit here also keeps "go test" from reusing a result after it changes.
	kit := s.in("greeter/" + scaffold.KitDir)
	want, err := fs.ReadFile(virga.Source(), "service/service.go")
	if err != nil || kit.read("service/service.go") != string(want) {
		t.Errorf("the project's copy is not this checkout's source (%v)", err)
	}

	// The tutorial's shop imports from the folder beside it, which Docker cannot see.
	s.in("shop").run("go mod vendor")
	s.check(os.RemoveAll(s.path("greeter")))
	s.in("shop").runImage()
}

func (s *shell) tryInstall() {
	s.t.Helper()
	if got := s.run("virga version"); !strings.HasPrefix(got, "virga "+version+" go") {
		s.t.Errorf("virga version: %s", got)
	}
	s.runDemo()
	s.follow("tutorial")
	s.follow("test-a-fleet")
}

func (s *shell) runDemo() {
	s.t.Helper()
	out, err := s.command(s.t.Context(), "virga demo --scale 0.1 --json").Output()
	s.check(err)
	var report struct{ Scenarios []demo.Result }
	s.check(json.Unmarshal(out, &report))
	if len(report.Scenarios) != len(demo.Scenarios(1)) ||
		!slices.ContainsFunc(report.Scenarios[0].Events, func(e demo.Event) bool { return e.Kind == "fallback" }) {
		s.t.Errorf("virga demo printed %s", out)
	}
}

// installFromCheckout is the README's way.
func (s *shell) installFromCheckout() {
	s.t.Helper()
	s.checkout().run("go install ./cmd/virga")
}

// installFromGit commits the working tree as it is to a new repository, and
// installs from that.
func (s *shell) installFromGit() {
	s.t.Helper()
	repo := s.t.TempDir()
	s.in(repo).run("git init --bare")
	snapshot := s.checkout().in(".", "GIT_DIR="+repo, "GIT_WORK_TREE=.", "GIT_INDEX_FILE="+filepath.Join(repo, "index"))
	snapshot.run("git add --all")
	snapshot.run("git commit --message snapshot")
	snapshot.run("git tag " + version)
	s.configureGit(fmt.Sprintf("[url %q]\ninsteadOf = https://%s\n", fileURL(repo), module))

	// The snapshot must not stay in the user's module cache under a real version.
	// That cache still supplies the libraries, as a proxy.
	out, err := s.command(s.t.Context(), "go env GOMODCACHE GOPROXY").Output()
	s.check(err)
	settings := strings.Split(string(out), "\n")
	s.env = append(s.env,
		"GOMODCACHE="+s.t.TempDir(), "GOFLAGS=-trimpath -buildvcs=false -modcacherw",
		"GOPROXY="+fileURL(filepath.Join(settings[0], "cache", "download"))+","+settings[1],
	)
	s.run("go install " + module + "/cmd/virga@latest")
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

func (s *shell) installFromArchive() {
	s.t.Helper()
	dist := s.in(s.t.TempDir())
	s.checkout().run("go run ./cmd/virga/internal/release -version "+version, "-o", dist.dir, runtime.GOOS+"/"+runtime.GOARCH)

	sum, name, _ := strings.Cut(strings.TrimSpace(dist.read("SHA256SUMS")), "  ")
	archive := dist.read(name)
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(archive))); got != sum {
		s.t.Fatalf("%s has the checksum %s, not %s", name, got, sum)
	}
	s.check(unpack(dist.dir, name, archive))
	folder := dist.in(fmt.Sprintf("virga_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH))
	if folder.read("docs/guides/tutorial.md") != s.checkout().read("docs/guides/tutorial.md") {
		s.t.Error("the archive's manual is not the repository's")
	}
	s.bin = folder.dir
}

func unpack(dir, name, archive string) error {
	if filepath.Ext(name) == ".zip" {
		files, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
		if err != nil {
			return err
		}
		return os.CopyFS(dir, files)
	}
	plain, err := gzip.NewReader(strings.NewReader(archive))
	if err != nil {
		return err
	}
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		path := filepath.Join(dir, header.Name)
		content, err := io.ReadAll(files)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, header.FileInfo().Mode())); err != nil {
			return err
		}
	}
}
