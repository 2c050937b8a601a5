package fromopenapi

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/virga/virga/cmd/virga/internal/gen"
	"github.com/virga/virga/internal/test/testkit"
)

var documents = flag.Int("documents", 30, "the number of random documents")

// module returns the folder of a new module that can import virga.
func module(t *testing.T) string {
	t.Helper()
	testkit.Slow(t, "runs the go command")
	root, err := filepath.Abs("../../../..")
	if err != nil {
		t.Fatal(err)
	}
	const virga = "github.com/virga/virga"
	dir := t.TempDir()
	mod := strings.Replace(read(t, filepath.Join(root, "go.mod")), "module "+virga, "module shop", 1)
	save(t, filepath.Join(dir, "go.mod"), fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", mod, virga, root))
	save(t, filepath.Join(dir, "go.sum"), read(t, filepath.Join(root, "go.sum")))
	return dir
}

func generate(t *testing.T, dir string) {
	t.Helper()
	var out strings.Builder
	if ok, err := gen.Run(t.Context(), []string{filepath.Join(dir, "...")}, false, new(strings.Builder), &out); !ok {
		t.Fatalf("gen: %v\n%s", err, &out)
	}
}

func TestEveryTranslationPassesGenAndCompiles(t *testing.T) {
	t.Parallel()
	dir := module(t)
	for i, e := range examples {
		save(t, filepath.Join(dir, fmt.Sprint("example", i), FileName), translated(t, e.document()))
	}
	for seed := range uint64(*documents) {
		source := translated(t, randomDocument(seed))
		if regexp.MustCompile(`(?m)^\s*//(virga:public|go:)`).MatchString(source) {
			t.Errorf("seed %d: text became a directive:\n%s", seed, source)
		}
		if translated(t, randomDocument(seed)) != source {
			t.Errorf("seed %d: a second translation differs", seed)
		}
		save(t, filepath.Join(dir, fmt.Sprint("seed", seed), FileName), source)
	}
	generate(t, dir)
	typeCheck(t, dir)
}

type importer map[string]*types.Package

func (m importer) Import(path string) (*types.Package, error) { return m[path], nil }

// typeCheck finds what a build of the packages below dir would, in a small part of its time.
func typeCheck(t *testing.T, dir string) {
	t.Helper()
	fset := token.NewFileSet()
	sources, imported := map[string][]*ast.File{}, importer{}
	paths, _ := filepath.Glob(filepath.Join(dir, "*", "*.go"))
	for _, path := range paths {
		file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		sources[filepath.Dir(path)] = append(sources[filepath.Dir(path)], file)
		for _, spec := range file.Imports {
			imported[strings.Trim(spec.Path.Value, `"`)] = nil
		}
	}
	config := &packages.Config{Context: t.Context(), Dir: dir, Mode: packages.NeedName | packages.NeedImports | packages.NeedTypes}
	loaded, err := packages.Load(config, slices.Collect(maps.Keys(imported))...)
	if err != nil {
		t.Fatal(err)
	}
	for _, pkg := range loaded {
		imported[pkg.PkgPath] = pkg.Types
	}
	for path, files := range sources {
		if _, err := (&types.Config{Importer: imported}).Check(path, fset, files, nil); err != nil {
			t.Error(err)
		}
	}
}

func TestOurOwnDocumentGivesTheSameRoutes(t *testing.T) {
	t.Parallel()
	dir := module(t)
	const originals = "../gen/internal"
	names := []string{"stock", "library"}
	for _, name := range names {
		if _, err := Write(t.Context(), filepath.Join(originals, name, name+".openapi.json"), filepath.Join(dir, name), ""); err != nil {
			t.Fatal(err)
		}
	}
	generate(t, dir)
	// A route is mounted with its pattern and its status, and perhaps an access rule.
	routes := func(dir string) []string {
		found := regexp.MustCompile(`mux\.Handle\(.*httpapi\.Handle\([\w.]+|auth\.Any\w+\(.*?\)`).FindAllString(read(t, filepath.Join(dir, gen.FileName)), -1)
		return slices.Sorted(slices.Values(found))
	}
	for _, name := range names {
		if got, want := routes(filepath.Join(dir, name)), routes(filepath.Join(originals, name)); len(want) < 5 || !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

// Allocations stand for time, since they do not depend on the machine's load.
func TestWorkIsLinearInTheSizeOfADocument(t *testing.T) {
	work := func(operations int) float64 {
		document := largeDocument(operations)
		return testing.AllocsPerRun(1, func() {
			if got := strings.Count(translated(t, document), "//virga:route"); got != operations {
				t.Errorf("got %d routes, want %d", got, operations)
			}
		})
	}
	if small, large := work(50), work(500); large > 12*small {
		t.Errorf("ten times the operations take %.1f times the allocations", large/small)
	}
}

func FuzzTranslate(f *testing.F) {
	for _, e := range examples {
		f.Add(e.document())
	}
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := new(reader).parse(strings.NewReader(text), "api.yml")
		if err != nil {
			return
		}
		if _, err := translate(doc, goPackage{name: "shop", service: "shop"}); err != nil && !strings.Contains(err.Error(), "no operation") {
			t.Error(err)
		}
	})
}
