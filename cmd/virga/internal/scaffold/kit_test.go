package scaffold

import (
	"bytes"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/virga/virga"
	"github.com/virga/virga/internal/test/testkit"
)

func TestTheCopyHoldsExactlyWhatAUserCanBuild(t *testing.T) {
	root, err := filepath.Abs(filepath.Join("..", "..", "..", ".."))
	must(t, err)
	copied, err := kitFiles(virga.Source(), []string{"example.com/another/tool"})
	must(t, err)

	libraries := strings.Fields(goIn(t, root, "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./..."))
	packages := slices.DeleteFunc(append(libraries, generator), func(path string) bool {
		return path == kitModule || strings.Contains(path, "/internal/")
	})
	const eachFile = `{{if and .Module .Module.Main}}{{$d := .Dir}}{{range .GoFiles}}{{$d}}/{{.}}{{"\n"}}{{end}}` +
		`{{range .IgnoredGoFiles}}{{$d}}/{{.}}{{"\n"}}{{end}}{{range .EmbedFiles}}{{$d}}/{{.}}{{"\n"}}{{end}}{{end}}`
	needed := map[string]bool{"LICENSE": true, "go.mod": true}
	for line := range strings.Lines(goIn(t, root, append([]string{"list", "-deps", "-f", eachFile}, packages...)...)) {
		name, err := filepath.Rel(root, strings.TrimSpace(line))
		must(t, err)
		if !strings.HasSuffix(name, "_test.go") {
			needed[filepath.ToSlash(name)] = true
		}
	}
	for name := range needed {
		if _, ok := copied[name]; !ok {
			t.Errorf("%s is missing: add its folder to source.go", name)
		}
	}
	for name := range copied {
		if !needed[name] {
			t.Errorf("%s is copied, but no user can build it", name)
		}
	}
}

func TestANewServiceDependsOnNoServer(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	must(t, create(t.Context(), parent, "orders", ""))
	deps := goIn(t, filepath.Join(parent, "orders"), "list", "-deps", "-test", "./...", "tool")
	for _, unwanted := range []string{"go-git", "nats-server", "cobra"} {
		if strings.Contains(deps, unwanted) {
			t.Errorf("the service, its test or its generator imports %s", unwanted)
		}
	}
}

// Projects from earlier releases run "go tool virga gen".
func TestAModuleKeepsTheWholeCommandAsItsTool(t *testing.T) {
	testkit.Slow(t, "runs the go command several times")
	t.Parallel()
	dir := t.TempDir()
	must(t, writeFile(filepath.Join(dir, "go.mod"), []byte("module example.com/mine\n\ngo 1.26\n\ntool "+kitModule+"/cmd/virga\n")))
	_, err := Use(t.Context(), dir, devel, false, io.Discard)
	must(t, err)
	if tools := goIn(t, dir, "list", "tool"); tools != kitModule+"/cmd/virga" {
		t.Errorf("the tools are %q", tools)
	}
	goIn(t, dir, "list", "-deps", "tool") // fails if a package or an embedded file is missing
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

// publish adds the kit's source to a file proxy, with the extra files.
func publish(t *testing.T, proxy, version string, extra map[string]string) {
	t.Helper()
	source := t.TempDir()
	must(t, os.CopyFS(source, virga.Source()))
	for name, content := range extra {
		must(t, writeFile(filepath.Join(source, name), []byte(content)))
	}
	var archive bytes.Buffer
	must(t, zip.CreateFromDir(&archive, module.Version{Path: kitModule, Version: version}, source))
	mod, err := os.ReadFile(filepath.Join(source, "go.mod"))
	must(t, err)
	base := filepath.Join(proxy, kitModule, "@v", version)
	must(t, writeFile(base+".zip", archive.Bytes()))
	must(t, writeFile(base+".mod", mod))
	must(t, writeFile(base+".info", []byte(`{"Version":"`+version+`"}`)))
}

func TestThereIsNoCopyIfGoCanFetchTheKit(t *testing.T) {
	testkit.Slow(t, "fills an empty module cache")
	proxy := t.TempDir()
	publish(t, proxy, "v0.7.0", nil)
	publish(t, proxy, "v0.8.0", map[string]string{"lb/other.go": "package lb\n"})
	// The real module cache supplies the libraries, and must not receive these versions.
	libraries := fileURL(filepath.Join(goIn(t, "", "env", "GOMODCACHE"), "cache", "download"))
	t.Setenv("GOPROXY", fileURL(proxy)+","+libraries)
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOFLAGS", "-modcacherw")
	t.Setenv("GONOPROXY", "none")

	parent := t.TempDir()
	dir := filepath.Join(parent, "orders")
	expect := func(when string, wantCopy bool) {
		t.Helper()
		files := tree(t, dir)
		_, hasCopy := files["third_party"]
		if hasCopy != wantCopy || strings.Contains(files["go.mod"], "replace") != wantCopy {
			t.Fatalf("%s: third_party exists: %v, want %v; go.mod:\n%s", when, hasCopy, wantCopy, files["go.mod"])
		}
		goIn(t, dir, "list", "-deps", "-test", "./...", "tool")
	}
	use := func(version string) error {
		_, err := Use(t.Context(), dir, version, false, io.Discard)
		return err
	}

	p, err := NewProject("orders", "")
	must(t, err)
	must(t, p.Create(t.Context(), parent, "v0.7.0", io.Discard))
	expect("a new project", false)
	if strings.Contains(tree(t, dir)["README.md"], KitDir) {
		t.Error("the README describes a copy")
	}
	for when, version := range map[string]string{
		"an unpublished version":          "v0.9.0",
		"a build with local changes":      "v0.7.0+dirty",
		"other source under that version": "v0.8.0",
	} {
		must(t, use(version))
		expect(when, true)
	}

	edit := filepath.Join(dir, KitDir, "lb", "mine.go")
	must(t, writeFile(edit, []byte("package lb\n")))
	edited := tree(t, dir)
	if err := use("v0.7.0"); err == nil || !maps.Equal(tree(t, dir), edited) {
		t.Fatalf("an edited copy: %v", err)
	}
	must(t, os.Remove(edit))

	goIn(t, parent, "work", "init", "orders")
	goIn(t, parent, "work", "edit", "-replace="+kitModule+"=./orders/"+KitDir)
	must(t, use("v0.7.0"))
	expect("a workspace that uses the copy", true)
	must(t, os.Remove(filepath.Join(parent, "go.work")))

	must(t, use("v0.7.0"))
	expect("an upgrade to a published version", false)

	t.Setenv("GOPROXY", "off")
	must(t, use("v0.7.0"))
	expect("a version that is only in the module cache", true)
}
