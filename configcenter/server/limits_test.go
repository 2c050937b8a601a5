package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestFilesOverALimitCostOnlyTheirOwnApplications(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	half := "a[]=" + strings.Repeat(",", 300_000)
	s, _ := fromGit(t, server.Settings{}, files{
		"shop.yml": "a: 1", "large.yml": "a: " + strings.Repeat("x", 3<<20),
		"sum.yml": "spring.config.import: a.properties, b.properties", "a.properties": half, "b.properties": half,
		"deep.properties": strings.Repeat("a.", 1<<20) + "a=1",
		"documents.yml":   strings.Repeat("a: 1\n---\n", 1001),
		"escapes.yml":     "a: &a " + strings.Repeat("<", 1<<20) + "\nb: [" + strings.Repeat("*a,", 11) + "]",
	})
	var requests sync.WaitGroup
	for target, want := range map[string]string{
		"/sum/default":       "a.properties:1: the configuration has more than the limit of 500000 keys",
		"/deep-default.json": "the key has more than 100 levels",
		"/documents/default": "documents.yml: more than the limit of 1000 documents",
		"/escapes/default":   "escapes.yml: the answer is larger than the limit of 64 MiB",
	} {
		requests.Go(func() { s.refuses(target, http.StatusInternalServerError, want) })
	}
	same(t, "a small application", s.get("/shop-default.yml"), "a: 1\n")
	if got := len(s.get("/large-default.properties")); got != len("a: ")+3<<20 {
		t.Errorf("a large application got %d bytes", got)
	}
	requests.Wait()
}

func TestSearchPathsThroughLinksThatLoopAreLimited(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	repo := gittest.New(t, files{"shop.yml": "a: 1"})
	for i := range 20 {
		must(t, os.Symlink(".", filepath.Join(repo.Dir, fmt.Sprint("link", i))))
	}
	repo.Commit(files{"shop.yml": "a: 2"})
	s := start(t, server.Settings{Git: server.Git{URI: repo.Dir, SearchPaths: []string{"*/*/*/*/*/*/*"}}})
	s.refuses("/shop/default", http.StatusInternalServerError, "than the limit of")
}

func TestAServerStartsOnACommitOverALimit(t *testing.T) {
	repo := gittest.New(t, files{"shop.yml": "a: 1"})
	good := repo.Head()
	repo.Commit(files{strings.Repeat("d/", 101) + "a.yml": "a: 1"})
	s := start(t, server.Settings{Git: server.Git{URI: repo.Dir}})
	s.refuses("/shop/default", http.StatusServiceUnavailable, "deeper than the limit of 100")
	same(t, "an earlier commit", s.get("/"+good+"/shop-default.yml"), "a: 1\n")
}

func TestAHookWithTooManyValuesRefreshesEverybody(t *testing.T) {
	s, _ := fromGit(t, server.Settings{}, files{"shop.yml": "a: 1"})
	s.ok(http.MethodPost, "/monitor", `{"commits":[`+strings.Repeat("{},", 200_000)+`{"added":["shop.yml"]}]}`, "X-Github-Event: push")
	same(t, "refreshed", s.announced(), "*")
}
