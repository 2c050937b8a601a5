package gen_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/cmd/virga/internal/gen"
	"github.com/virga/virga/internal/test/testkit"
)

// module writes files into a new module that can import virga.
func module(t testing.TB, files map[string]string) string {
	t.Helper()
	root, err := filepath.Abs("../../../..")
	if err != nil {
		t.Fatal(err)
	}
	const virga = "github.com/virga/virga"
	dir := t.TempDir()
	mod := strings.Replace(read(t, filepath.Join(root, "go.mod")), "module "+virga, "module shop", 1)
	write(t, filepath.Join(dir, "go.mod"), fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", mod, virga, root))
	write(t, filepath.Join(dir, "go.sum"), read(t, filepath.Join(root, "go.sum")))
	for name, text := range files {
		write(t, filepath.Join(dir, name), text)
	}
	return dir
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func generate(t *testing.T, dir string) []gen.File {
	t.Helper()
	files, err := gen.Plan(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if err := file.Write(); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func compile(t *testing.T, dir string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "build", "./...")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestCommittedCodeIsFresh(t *testing.T) {
	files, err := gen.Plan(t.Context(), "internal/...", "internal/stock/stock.go")
	if err != nil || len(files) != 4 || !allFresh(files) {
		t.Fatalf("run go generate ./cmd/virga/internal/gen/...: got %d files, %v", len(files), err)
	}
}

func allFresh(files []gen.File) bool {
	return !slices.ContainsFunc(files, func(f gen.File) bool { return !f.Fresh })
}

func TestAUsersOwnOpenAPIDocumentIsKept(t *testing.T) {
	dir := module(t, map[string]string{"api.go": usersAPI, "java.openapi.json": "{}"})
	if files := generate(t, dir); len(files) != 2 || read(t, filepath.Join(dir, "java.openapi.json")) != "{}" {
		t.Errorf("got %d files", len(files))
	}
	write(t, filepath.Join(dir, "users.openapi.json"), "{}")
	if _, err := gen.Plan(t.Context(), dir); !strings.Contains(fmt.Sprint(err), "users.openapi.json:1: this file was not written by virga gen") {
		t.Errorf("got %v", err)
	}
}

func TestAnEmptyDefaultMakesAParameterOptional(t *testing.T) {
	dir := module(t, map[string]string{"api.go": strings.Replace(usersAPI, "/get/{id}", "/get\n//virga:default id=\"\"", 1)})
	generate(t, dir)
	code, document := read(t, filepath.Join(dir, "virga_gen.go")), read(t, filepath.Join(dir, "users.openapi.json"))
	if !strings.Contains(code, "BindOptional(&args.ID") || strings.Contains(document, `"required": true`) {
		t.Errorf("id is required:\n%s\n%s", code, document)
	}
}

func TestAPointerResultMayBeNull(t *testing.T) {
	for result, want := range map[string]bool{"(User,": false, "(*User,": true} {
		dir := module(t, map[string]string{"api.go": strings.Replace(usersAPI, "(User,", result, 1)})
		generate(t, dir)
		if document := read(t, filepath.Join(dir, "users.openapi.json")); strings.Contains(document, `"type": "null"`) != want {
			t.Errorf("%s ...):\n%s", result, document)
		}
	}
}

const usersAPI = `package api

import "context"

type User struct{ Name string }

//virga:client users
type Users interface {
	//virga:route GET /get/{id}
	Get(ctx context.Context, id string) (User, error)
}

type Holder struct{ users *UsersClient }

var _ = NewUsersClient
`

func TestGeneratedFileHasNoBearingOnItself(t *testing.T) {
	testkit.Slow(t, "runs the go command several times")
	dir := module(t, map[string]string{"api.go": usersAPI})
	path := filepath.Join(dir, gen.FileName)
	generate(t, dir)
	want := read(t, path)
	for name, text := range map[string]string{
		"empty":          "",
		"stale":          strings.ReplaceAll(want, "User,", "Gone,"),
		"cut short":      want[:len(want)/2],
		"merge conflict": "<<<<<<< HEAD\n" + want + "=======\n" + want + ">>>>>>> other\n",
		"old package":    strings.Replace(want, "package api", "package old", 1),
		"lost import":    strings.Replace(want, `"context"`, `"shop/gone"`, 1),
	} {
		write(t, path, text)
		if files := generate(t, dir); allFresh(files) || read(t, path) != want {
			t.Errorf("%s: the file was not restored", name)
		}
	}
	write(t, path, strings.ReplaceAll(want, "\n", "\r\n"))
	write(t, filepath.Join(dir, "api.go"), "\uFEFF"+strings.ReplaceAll(usersAPI, "\n", "\r\n"))
	document := filepath.Join(dir, "users.openapi.json")
	write(t, document, strings.ReplaceAll(read(t, document), "\n", "\r\n"))
	if files := generate(t, dir); !allFresh(files) {
		t.Error("CRLF or a byte order mark made the file stale")
	}

	write(t, filepath.Join(dir, "api.go"), "package api\n")
	generate(t, dir)
	for _, path := range []string{path, document} {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s outlived its interface: %v", path, err)
		}
	}
}

func TestFileOfAnotherBuildIsKept(t *testing.T) {
	dir := module(t, map[string]string{"api.go": "//go:build extra\n\n" + usersAPI, "doc.go": "package api\n"})
	t.Setenv("GOFLAGS", "-tags=extra")
	generate(t, dir)
	t.Setenv("GOFLAGS", "")
	if files, _ := gen.Plan(t.Context(), dir); len(files) > 0 {
		t.Errorf("%s would be removed", files[0].Path)
	}
}

func TestHandWrittenFileIsKept(t *testing.T) {
	for _, mine := range []string{"package api\n\n// Mine.\n", "package api\n\nconst header = `\n// Code generated by virga gen. DO NOT EDIT.\n`\n"} {
		dir := module(t, map[string]string{"api.go": usersAPI, gen.FileName: mine})
		if files, err := gen.Plan(t.Context(), dir); len(files) > 0 || !strings.Contains(fmt.Sprint(err), "virga_gen.go:1: this file was not written by virga gen") {
			t.Errorf("got %d files, %v", len(files), err)
		}
		write(t, filepath.Join(dir, "api.go"), "package api\n")
		if files, err := gen.Plan(t.Context(), dir); len(files) > 0 || !strings.Contains(fmt.Sprint(err), "no interface in") {
			t.Errorf("got %d files, %v", len(files), err)
		}
	}
}

func TestDirectoryThatIsNotAPackage(t *testing.T) {
	bare := t.TempDir()
	write(t, filepath.Join(bare, "api.go"), usersAPI)
	for dir, want := range map[string]string{
		filepath.Join(bare, "nowhere"): "nowhere",
		bare:                           "go.mod",
		module(t, nil):                 "no Go files",
	} {
		if _, err := gen.Plan(t.Context(), dir); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Package api does not compile until its file is generated, and package edge,
// which needs its types, is generated in the same run.
func TestAwkwardPackagesCompile(t *testing.T) {
	testkit.Slow(t, "runs the go command several times")
	dir := module(t, map[string]string{
		"api/api.go":      usersAPI,
		"args/args.go":    "package args\n\ntype Level int\n\nfunc (l *Level) MarshalText() ([]byte, error) { return nil, nil }\nfunc (l *Level) UnmarshalText([]byte) error { return nil }\n",
		"http/v2/http.go": "package http\n\ntype paging struct{ Page int }\n\ntype Query struct {\n\tpaging\n\tOn bool `json:\",omitempty\"`\n}\n",
		"edge/edge.go": `//go:build !plan9

package edge

import (
	stdctx "context"
	. "time"

	"shop/api"
	"shop/args"
	myhttp "shop/http/v2"
)

var client, strconv, httpapi int

type (
	Page[T any] struct{ Items []T }
	Name        = string
	Inner       struct{ Size int ` + "`query:\"inner\"`" + ` }
	Outer       struct {
		Inner
		Size  int
		Level args.Level ` + "`query:\"level,omitempty\"`" + `
	}

	//virga:client https://edge.example/base/
	edge interface {
		api.Users

		//virga:route GET /{c}/{cause} // a remark
		Go(_ stdctx.Context, c, cause, err, ctx, r, typed int, client *Duration, größe Name) (Page[*api.User], error)

		Select(ctx stdctx.Context, q *myhttp.Query, outer Outer, levels []args.Level, at *Time) (struct{}, error) //virga:route GET /

		//virga:route DELETE /many 299
		//virga:body user_ids
		URLs(ctx stdctx.Context, user_ids ...int32) (any, error)
	}
)
`})
	first := generate(t, filepath.Join(dir, "..."))
	compile(t, dir)
	for i, again := range generate(t, filepath.Join(dir, "...")) {
		if !again.Fresh || !bytes.Equal(again.Content, first[i].Content) {
			t.Errorf("%s changed on the second run", again.Path)
		}
	}
	text := read(t, filepath.Join(dir, "edge", gen.FileName))
	for _, want := range []string{"//go:build !plan9", "func newEdgeClient(", `"GET /{$}"`, "args.Outer.Inner.Size", "UserIDs []int32"} {
		if !strings.Contains(text, want) {
			t.Errorf("the output lacks %s", want)
		}
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, methods := range []int{10, 100, 1000} {
		var src strings.Builder
		src.WriteString("package api\nimport \"context\"\n//virga:client big\ntype Big interface {\n")
		for i := range methods {
			fmt.Fprintf(&src, "//virga:route PUT /r%d/{id}\nM%[1]d(ctx context.Context, id int, q string, v []string) (int, error)\n", i)
		}
		dir := module(b, map[string]string{"api.go": src.String() + "}\n"})
		b.Run(fmt.Sprint(methods), func(b *testing.B) {
			for b.Loop() {
				if _, err := gen.Plan(b.Context(), dir); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
