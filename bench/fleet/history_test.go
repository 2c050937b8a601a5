package fleet

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"

	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/gittest"
)

// BenchmarkHistory times the start of a config server, which clones over HTTP,
// against the number of commits in the repository.
func BenchmarkHistory(b *testing.B) {
	for _, commits := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint("commits=", commits), func(b *testing.B) {
			repo := gittest.New(b, shop(100, 0))
			var script bytes.Buffer
			for i := range commits {
				fmt.Fprint(&script, "commit refs/heads/main\ncommitter bench <bench@example.com> 0 +0000\ndata 0\n")
				if i == 0 {
					fmt.Fprint(&script, "from refs/heads/main^0\n")
				}
				text := shop(100, i)["shop.yml"]
				fmt.Fprintf(&script, "M 644 inline shop.yml\ndata %d\n%s\n", len(text), text)
			}
			load := exec.Command("git", "-C", repo.Dir, "fast-import", "--quiet")
			load.Stdin = &script
			must(b, load.Run())

			git := server.Git{Username: gittest.Username, Password: gittest.Password, CloneOnStart: true}
			_, git.URI = repo.Serve()
			for b.Loop() {
				srv, err := server.New(b.Context(), server.Settings{Git: git}, server.Options{})
				must(b, err)
				srv.Close()
			}
		})
	}
}
