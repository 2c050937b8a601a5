package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter/server"
)

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

// BenchmarkAnswer times answers that are rendered (from a folder) and
// remembered (from git).
func BenchmarkAnswer(b *testing.B) {
	for _, keys := range []int{100, 10_000} {
		var text strings.Builder
		for i := range keys {
			fmt.Fprintf(&text, "group%d.key%d: value ${group0.first}\n", i/10, i)
		}
		f := files{"application.yml": "group0.first: 1", "a.yml": text.String()}
		folder := fromFolder(b, server.Settings{}, f)
		git, _ := fromGit(b, server.Settings{}, f)
		for _, c := range []struct {
			name, target string
			site         *site
		}{
			{"git", "/a/dev", git}, {"environment", "/a/dev", folder},
			{"yaml", "/a-dev.yml", folder}, {"properties", "/a-dev.properties", folder},
		} {
			b.Run(fmt.Sprintf("%s/keys=%d", c.name, keys), func(b *testing.B) {
				c.site.get(c.target)
				r, w := request("GET", c.target, ""), discard{http.Header{}}
				for b.Loop() {
					c.site.ServeHTTP(w, r)
				}
			})
		}
	}
}
