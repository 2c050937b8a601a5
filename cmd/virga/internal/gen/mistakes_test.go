package gen_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

// Each case becomes a package. The line that starts with > is where the mistake
// must be reported. A case that starts with a tab is the inside of an interface.
var mistakes = []struct{ source, want string }{
	{"\t\n>Get(ctx Ctx) error", "Get has no //virga:route directive"},
	{"\t\n>//virga:route GET /get/{id}\nGet(ctx Ctx, ID int) error", "the path variable {id} is not a parameter of Get"},
	{"\t//virga:route POST /\n>Add(ctx Ctx, a User, b []int) error", "Add has two bodies, a and b"},
	{"\t//virga:route POST /\n>Add(ctx Ctx, a User, f httpapi.File) error", "both a body, a, and a form, for f; add //virga:form a"},
	{"\t//virga:route GET /\n>//virga:body u\nGet(ctx Ctx, u User) error", "a GET has no body to carry u"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, f httpapi.File) error", "a GET has no body to carry f"},
	{"//virga:role ADMIN\ntype B[T any] interface {\n//virga:route GET /\n>Get(ctx Ctx) (T, error)\n}\n//virga:client users\ntype API B[int]", "Get comes through API"},
	{"type B interface {\n//virga:route GET /\n>Get(ctx Ctx) error\n}\n//virga:role ADMIN\ntype W interface{ B }\n//virga:public\ntype R interface{ B }\n" +
		"//virga:client users\ntype API interface{ W; R }", "has Get twice, once with //virga:role ADMIN"},
	{"//virga:scope write\ntype B interface {\n//virga:route GET /\nGet(ctx Ctx) error\n}\n" +
		"//virga:client users\ntype API interface {\nB\n//virga:route GET /\n>Get(ctx Ctx) error\n}", "once with //virga:scope write"},
	{"\t\n>//virga:route get /\nGet(ctx Ctx) error", `unknown HTTP method "get"`},
	{"\t\n>//virga:route /get\nGet(ctx Ctx) error", "want //virga:route METHOD /PATH"},
	{"\t\n>//virga:route GET get\nGet(ctx Ctx) error", "must start with a slash"},
	{"\t\n>//virga:route GET /get?id={id}\nGet(ctx Ctx, id int) error", "a path has no query"},
	{"\t\n>//virga:route GET /{id}.json\nGet(ctx Ctx, id int) error", "fills a whole segment"},
	{"\t\n>//virga:route GET /{id}/{id}\nGet(ctx Ctx, id int) error", "has {id} twice"},
	{"\t\n>//virga:route GET /{id...}/x\nGet(ctx Ctx, id string) error", "must end the path"},
	{"\t\n>//virga:route GET /a//b\nGet(ctx Ctx) error", "empty or dot segment"},
	{"\t\n>//virga:route GET /a/**\nGet(ctx Ctx) error", "* is not a wildcard"},
	{"\t\n>//virga:route GET /a/:id\nGet(ctx Ctx, id string) error", "write {id}"},
	{"\t\n>//virga:route GET /100%\nGet(ctx Ctx) error", "invalid URL escape"},
	{"\t\n>//virga:route GET / 404\nGet(ctx Ctx) error", "errors go in //virga:errors"},
	{"\t\n>//virga:route PUT / 204\nPut(ctx Ctx) (int, error)", "Put can return only an error"},
	{"\t//virga:route GET /a\n>//virga:route GET /b\nGet(ctx Ctx) error", "second //virga:route"},
	{"\t//virga:route GET /{a}/x\nA(ctx Ctx, a int) error\n>//virga:route GET /y/{b}\nB(ctx Ctx, b int) error", "GET /y/{b} conflicts with GET /{a}/x of A"},
	{"\t//virga:route GET /\n>Get(id int) error", "must take a context.Context first"},
	{"\t//virga:route GET /\n>Get(ctx Ctx) int", "must return an error"},
	{"\t//virga:route GET /\n>get(ctx Ctx) error", "must be exported"},
	{"\t//virga:route GET /\n>Get(Ctx, int) error", "needs names for its parameters"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, id, ID int) error", "too alike"},
	{"\t//virga:route GET /\n>Get(ctx Ctx) (Usr, error)", "undefined: Usr"},
	{"\t//virga:route GET /\n>Get(ctx Ctx) (io.Reader, error)", "for a download, return io.ReadCloser"},
	{"\t//virga:route GET /\n>Get(ctx Ctx) (struct{ name string }, error)", "has no exported fields"},
	{"\t//virga:route PUT /\n>Put(ctx Ctx, v []struct{ F func() }) error", "because of the type func()"},
	{"\t//virga:route GET /{u}\n>Get(ctx Ctx, u User) error", "is a path variable, so it must be a string"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, m map[string]string) error", "or url.Values"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, q struct{ Owner User }) error", "its field Owner is User"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, q struct{ *User }) error", "embeds User by pointer"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, name string, u User) error", `name and u.Name are both "name" in the query`},
	{"\t//virga:route POST /\n>\t//virga:form u\nPost(ctx Ctx, name string, u User) error", `name and u.Name are both "name" in the query or form`},
	{"\t//virga:route GET /\n>Get(ctx Ctx, a, b url.Values) error", "two url.Values"},
	{"\t//virga:route PUT /\n>Put(ctx Ctx, h http.Header) error", "is an http.Header"},
	{"\t//virga:route GET /\n>//virga:header X-Id=id\nGet(ctx Ctx, id int) error", "X-Id is not a parameter of Get; want //virga:header PARAMETER[=NAME]"},
	{"\t//virga:route GET /\n>//virga:header host\nGet(ctx Ctx, host string) error", `cannot be sent as the header "Host"`},
	{"\t//virga:route GET /{id}\n>//virga:query id\nGet(ctx Ctx, id int) error", "id is already in the path"},
	{"\t//virga:route GET /\n>//virga:query u=user\nGet(ctx Ctx, u User) error", "no name of its own"},
	{"\t//virga:route PUT /\n>//virga:file u\nPut(ctx Ctx, u User) error", "httpapi.File"},
	{"\t//virga:route GET /\n>//virga:qeury id\nGet(ctx Ctx, id int) error", "unknown directive //virga:qeury"},
	{"\t//virga:route GET /\n>Get(ctx Ctx error", "missing ','"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `validate:\"requierd\"`\n}) error", "field F cannot be validated: the rule \"requierd\" is not known"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `validate:\"required, min=1\"`\n}) error", "the rule \" min=1\" is not known"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `validate:\"min=one\"`\n}) error", "\"min=one\" is malformed"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F int `validate:\"min=1.5\"`\n}) error", "\"min=1.5\" is malformed"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F bool `validate:\"max=1\"`\n}) error", "does not apply to this type"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F int `validate:\"email\"`\n}) error", "is only for strings"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F []string `validate:\"email\"`\n}) error", "put dive before it"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F []string `validate:\"dive,email|nope\"`\n}) error", "\"nope\" is not known"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `validate:\"dive,email\"`\n}) error", "dive is only for a slice"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F []int `validate:\"dive,keys,min=1,endkeys\"`\n}) error", "keys is only for a map"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F map[string]int `validate:\"dive,keys,min=1\"`\n}) error", "keys has no endkeys"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F int `validate:\"gtfield=a\"`\n}) error", "names a, which is not the Go name of a field"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F int `validate:\"required_if=A\"`\n}) error", "is malformed"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F []User `validate:\"unique=Missing\"`\n}) error", "is malformed"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F User `validate:\"min=1\"`\n}) error", "does not apply to this type"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F httpapi.LocalDate `validate:\"min=2020-01-01\"`\n}) error", "takes no parameter for a time"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `validate:\"file\"`\n}) error", "the server's own files"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `pattern:\"(?=a)\"`\n}) error", "pattern: error parsing regexp"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F int `pattern:\"1+\"`\n}) error", "only for strings"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `pattern:\"\\d{4}\"`\n}) error", "the tag is malformed"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `json:\"f\",validate:\"required\"`\n}) error", "the tag is malformed"},
	{"\t//virga:route PUT /\nPut(ctx Ctx, v struct{\nA, B int\n>F string `validate: \"required\"`\n}) error", "the tag is malformed"},
	{"\t//virga:route GET /\n>//virga:validate id emial\nGet(ctx Ctx, id string) error", "parameter id cannot be validated"},
	{"\t//virga:route GET /\n>//virga:validate di min=1\nGet(ctx Ctx, id int) error", "di is not a parameter"},
	{"\t//virga:route GET /\n>//virga:default n=300\nGet(ctx Ctx, n int8) error", "n has the default \"300\""},
	{"\t//virga:route GET /\n>//virga:default q=a b\nGet(ctx Ctx, q string) error", "in double quotes"},
	{"\t//virga:route GET /{id}\n>//virga:default id=1\nGet(ctx Ctx, id int) error", "is not a scalar in the query"},
	{"\t//virga:route GET /\n>Get(ctx Ctx, q struct{ N int `default:\"x\"` }) error", "has the field N, which has the default \"x\""},
	{"\t//virga:route GET /\n>//virga:sort name\nGet(ctx Ctx) error", "has no httpapi.Pageable"},
	{"\t//virga:route GET /\n//virga:sort name\n//virga:default sort=city,desc\n>Get(ctx Ctx, p httpapi.Pageable) error", "the default sort has \"city\""},
	{"\t//virga:route GET /\n>Get(ctx Ctx, size int, p httpapi.Pageable) error", "size and p are both \"size\""},
	{"\t\n>//virga:route GET / 302\nGet(ctx Ctx) error", "must return an httpapi.Response"},
	{"\t//virga:route GET /\n>Get(ctx Ctx) (*httpapi.Response[int], error)", "in the wrong place"},
	{"\t//virga:route GET /\n>//virga:produces text/csv\nGet(ctx Ctx) ([]User, error)", "for text/csv, return a string"},
	{"\t//virga:route GET /\n>//virga:errors 200\nGet(ctx Ctx) error", "from 400 to 599"},
	{"\t//virga:route GET /\n>//virga:role A,B\nGet(ctx Ctx) error", "separate them with spaces"},
	{"\t//virga:route GET /\n//virga:public\n>//virga:role A\nGet(ctx Ctx) error", "cannot be public and also"},
	{"type Other interface {\n>//virga:role A\nBase\n}", "directly above a method"},
	{">// virga:client users\ntype API interface{}", "no space after the slashes"},
	{">//virga:client users\n\ntype API interface{}", "directly above a top-level interface"},
	{">//virga:route GET /\nfunc f() {}", "directly above a method"},
	{">//virga:client users\ntype API struct{}", "API is not one"},
	{">//virga:client\ntype API interface{ Base }", "want //virga:client SERVICE"},
	{">//virga:client ${users.url}\ntype API interface{ Base }", "client.WithURL"},
	{">//virga:client localhost:8080\ntype API interface{ Base }", "neither a service's name nor"},
	{">//virga:client http://me:secret@host\ntype API interface{ Base }", "only a scheme, a host and a path"},
	{">//virga:client users api\ntype API interface{ Base }", "must start with a slash"},
	{"//virga:client users\n>type API interface{}", "API has no methods"},
	{"//virga:client users\n>type API[T any] interface{ Base }", "has type parameters"},
	{"//virga:client users\n>type API interface{ io.Closer }", "embeds the method Close, which has no //virga:route"},
	{"//virga:client users\n>type API interface{ Base; Bsae }", "undefined: Bsae"},
	{"//virga:client users\ntype API interface{ Base }\n>type APIClient int", "APIClient is also generated"},
	{"import \"shop/gone\"\n//virga:client users\ntype API interface{\n//virga:route GET /\n>Get(ctx Ctx) (gone.User, error)\n}", "could not import shop/gone"},
}

const preamble = `package api

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/virga/virga/httpapi"
)
`

const common = `package api

import "context"

type Ctx = context.Context

type User struct{ Name string }

type Base interface {
	//virga:route GET /ping
	Ping(ctx Ctx) error
}
`

func TestMistakesAreReportedWithFileAndLine(t *testing.T) {
	files := map[string]string{}
	lines := make([]int, len(mistakes))
	for i, c := range mistakes {
		source := c.source
		if strings.HasPrefix(source, "\t") {
			source = "//virga:client users\ntype API interface {\n" + source + "\n}"
		}
		before, after, _ := strings.Cut(preamble+source, "\n>")
		lines[i] = strings.Count(before, "\n") + 2
		files[fmt.Sprintf("p%d/api.go", i)] = before + "\n" + after + "\n"
		files[fmt.Sprintf("p%d/common.go", i)] = common
	}
	dir := module(t, files)

	planned, err := gen.Plan(t.Context(), filepath.Join(dir, "..."))
	found, ok := errors.AsType[gen.Mistakes](err)
	if !ok || len(planned) > 0 {
		t.Fatalf("got %d files, %v", len(planned), err)
	}
	byPackage := map[string]gen.Mistakes{}
	for _, m := range found {
		pkg := filepath.Base(filepath.Dir(m.File))
		byPackage[pkg] = append(byPackage[pkg], m)
	}
	for i, c := range mistakes {
		got := byPackage[fmt.Sprint("p", i)]
		if len(got) != 1 || filepath.Base(got[0].File) != "api.go" || got[0].Line != lines[i] || !strings.Contains(got[0].Message, c.want) {
			t.Errorf("%s\nwant line %d: %s\ngot %v", c.source, lines[i], c.want, got)
		}
	}
}
