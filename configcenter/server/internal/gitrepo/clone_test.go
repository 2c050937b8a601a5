package gitrepo

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestAHostThatInsistsOnMultiAck(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, files{"a.yml": "v: 1"})
	host, url := repo.Serve()
	strict := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && (!bytes.Contains(body, []byte("multi_ack")) || bytes.Contains(body, []byte("have "))) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		host.ServeHTTP(w, r)
	}))
	defer strict.Close()
	ep, err := ParseURI(strings.Replace(url, host.URL, strict.URL, 1))
	must(t, err)

	ep.User, ep.Password = gittest.Username, gittest.Password

	// The URI only names the kind of host. The remote is the one above.
	for _, uri := range []string{
		"https://org@dev.azure.com/org/p/_git/r", "git@ssh.dev.azure.com:v3/org/p/r",
		"https://tfs.example/tfs/Default%20Collection/p/_git/r", "ssh://tfs.example:22/c/_git/r",
	} {
		s := Settings{URI: uri, Timeout: testkit.MaxWait}
		remote, err := newHTTPRemote(ep, s)
		must(t, err)
		c := newClone(remote, s)
		defer c.close()
		var refs references
		for _, text := range []string{"v: 2", "v: 3"} {
			head := repo.Commit(files{"a.yml": text})
			refs, _, err = c.update(t.Context(), refs)
			must(t, err)
			commit, err := loadCommit(&mirror{clone: c}, plumbing.NewHash(head), &Commit{})
			must(t, err)
			if got, _ := commit.ReadFile("a.yml", 1<<20); string(got) != text || c.countFiles() > 3 {
				t.Errorf("got %q in %d files, want %q in one pack", got, c.countFiles(), text)
			}
		}
	}
}
