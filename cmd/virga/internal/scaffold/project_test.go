package scaffold

import (
	"go/token"
	"strings"
	"testing"

	"golang.org/x/mod/module"
)

func TestNamesThatWouldNotWorkAreRefused(t *testing.T) {
	for name, want := range map[string]string{
		"":                      "starting with a letter",
		".":                     "starting with a letter",
		"../up":                 "starting with a letter",
		"a/b":                   "starting with a letter",
		"9lives":                "starting with a letter",
		"naïve":                 "lower-case letters",
		"orders\n":              "lower-case letters",
		"OrderHistory":          "such as order-history",
		"order_history":         "such as order-history",
		"order history":         "such as order-history",
		"orders-":               "such as orders",
		"a--b":                  "such as a-b",
		"v2":                    "module's version",
		"con":                   "Windows",
		"vendor":                "try vendor-service",
		"gateway":               "virga's gateway",
		"application":           "every service",
		strings.Repeat("a", 64): "longer than 63",
	} {
		if _, err := NewProject(name, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("NewProject(%q): %v, want an error with %q", name, err, want)
		}
	}
}

func TestModulePathsThatWouldNotWorkAreRefused(t *testing.T) {
	for _, path := range []string{"has space", "https://example.com/a", "/abs", "a/../b", `a"b`, "example.com/a/v1", "example.com/vendor/a", kitModule} {
		if _, err := NewProject("orders", path); err == nil || !strings.HasPrefix(err.Error(), "--module: ") {
			t.Errorf("module %q: %v", path, err)
		}
	}
}

func TestGoNames(t *testing.T) {
	p, err := NewProject("user-api-2", "example.com/shop/users/v3")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := strings.Join([]string{p.Package, p.API, p.Program(), p.Version()}, " "), "userapi2api UserAPI2 users v3.0.0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzAcceptedNamesMakeGoNames(f *testing.F) {
	for _, name := range []string{"orders", "func", "a-1", "http", "V_2", "ids"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		p, err := NewProject(name, "")
		if err != nil {
			return
		}
		if !token.IsIdentifier(p.Package) || !token.IsIdentifier(p.API) || !token.IsExported(p.API) || module.Check(p.Module, p.Version()) != nil {
			t.Errorf("%q gives %+v", name, p)
		}
	})
}
