package gen

import (
	"net/http"
	"testing"

	"github.com/virga/virga/internal/transport/rules"
)

func FuzzAcceptedRoutesMount(f *testing.F) {
	for _, path := range []string{"/", "/a/{id}/", "/{rest...}", "/größe/50%25", "/{$}", "/a/%2e", "/{a}{b}"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		r, err := parseRoute("", []string{"GET", path})
		if err != nil {
			return
		}
		if !mount(http.NewServeMux(), &method{route: r}) {
			t.Fatalf("ServeMux refuses %q", r.Pattern())
		}
	})
}

func TestNames(t *testing.T) {
	for name, want := range map[string]string{"id": "ID", "ids": "IDs", "userId": "UserID", "page_size": "PageSize", "rawURL": "RawURL", "https": "HTTPS", "état": "État"} {
		if got := Exported(name); got != want {
			t.Errorf("Exported(%s) = %s, want %s", name, got, want)
		}
	}
	for name, want := range map[string]string{"ID": "id", "IDs": "ids", "URLPath": "urlPath", "MaxPrice": "maxPrice", "UserID": "userID", "X": "x"} {
		if got := rules.LowerCamel(name); got != want {
			t.Errorf("LowerCamel(%s) = %s, want %s", name, got, want)
		}
	}
}
