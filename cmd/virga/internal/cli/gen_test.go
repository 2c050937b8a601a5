package cli

import (
	"os"
	"strings"
	"testing"
)

func TestGenChecksWritesAndReportsMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	save := func(name, text string) {
		t.Helper()
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(wantCode int, want string, args ...string) {
		t.Helper()
		var out strings.Builder
		if code := Run(t.Context(), args, &out, &out); code != wantCode || out.String() != want {
			t.Fatalf("virga %v: exit %d, %q; want exit %d, %q", args, code, out.String(), wantCode, want)
		}
	}
	const api = `package shop

import "context"

//virga:client users
type Users interface {
	//virga:route GET /get/{id}
	Get(ctx context.Context, id string) (string, error)
}
`
	save("go.mod", "module shop\n\ngo 1.26\n")
	save("api.go", api)
	expect(1, "users.openapi.json is out of date; run virga gen\nvirga_gen.go is out of date; run virga gen\n", "gen", "--check")
	expect(0, "wrote users.openapi.json\nwrote virga_gen.go\n", "gen")
	expect(0, "", "gen", "./...")

	save("api.go", strings.Replace(api, "{id}", "{key}", 1))
	expect(1, "api.go:7: the path variable {key} is not a parameter of Get\n", "gen")
	save("api.go", api)
	expect(0, "", "gen", "--check", "./...")

	save("api.go", "package shop\n")
	expect(1, "users.openapi.json is out of date; run virga gen\nvirga_gen.go is out of date; run virga gen\n", "gen", "--check")
	expect(0, "removed users.openapi.json\nremoved virga_gen.go\n", "gen")
	expect(1, "virga gen: no interface in . has a //virga:client directive\n", "gen")
}
