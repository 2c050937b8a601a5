package server_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestLabels(t *testing.T) {
	t.Parallel()
	s, repo := fromGit(t, server.Settings{}, files{"a.yml": "v: 1\nold: true"})
	first := repo.Head()
	repo.Git("branch", "release/1")
	repo.Git("branch", "--move", "master")
	repo.Commit(files{"a.yml": "v: 2"})
	for label, want := range map[string]string{
		"": "v: 2", "/main": "v: 2", "/release(_)1": "v: 1\nold: true", "/release%2F1": "v: 1\nold: true",
		"/" + first: "v: 1\nold: true", "/release(_)1,master": "v: 2\nold: true",
	} {
		same(t, label, s.get(label+"/a-x.properties"), want)
	}
	s.refuses("/a/x/nope", 404, "nope")
}

func TestEveryAnswerComesFromOneCommit(t *testing.T) {
	t.Parallel()
	version := func(i int) files {
		return files{"application.yml": fmt.Sprint("x: ", i), "a.yml": fmt.Sprint("y: ", i)}
	}
	s, repo := fromGit(t, server.Settings{}, version(0))
	const last = 15
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for x, deadline := 0, time.Now().Add(testkit.MaxWait); x != last; time.Sleep(time.Millisecond) {
			var y int
			_, body := s.serve(request("GET", "/a-x.properties", ""))
			if _, err := fmt.Sscanf(body, "x: %d\ny: %d", &x, &y); err != nil || x != y || time.Now().After(deadline) {
				t.Errorf("answer: %s", body)
				return
			}
		}
	})
	for i := range last {
		if repo.Commit(version(i + 1)); i%5 == 0 {
			repo.Git("gc", "--quiet")
		}
	}
}

func TestOutage(t *testing.T) {
	t.Parallel()
	host, url := gittest.New(t, files{"a.yml": "v: 1", "b.yml": "v: 2"}).Serve()
	settings := server.Settings{Git: remote(url)}
	settings.Git.CloneOnStart = true
	s := start(t, settings)
	host.Down.Store(true)
	same(t, "last good", s.get("/b-x.properties"), "v: 2")
	if s.Err() == nil {
		t.Error("the outage does not show")
	}
	if _, err := server.New(t.Context(), settings, server.Options{}); err == nil {
		t.Error("started without the repository")
	}
	// Another repository's values must not stand in.
	start(t, server.Settings{
		Repos: []server.Repo{{Patterns: []string{"a"}, Git: remote(url)}},
		Git:   server.Git{URI: gittest.New(t, nil).Dir},
	}).refuses("/a/x", 503, "502")
}

func TestUnreachableRemoteIsLoggedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	host, url := gittest.New(t, files{"a.yml": "v: 1"}).Serve()
	host.Down.Store(true)
	var log strings.Builder
	checked := make(chan struct{}, 1)
	srv, err := server.New(t.Context(), server.Settings{Git: remote(url)}, server.Options{
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
		Hooks:  server.Hooks{Checked: func(string, bool, time.Duration, error) { checked <- struct{}{} }},
	})
	must(t, err)
	defer srv.Close()
	testkit.Eventually(t, "the first check", func() bool { return len(checked) > 0 })
	<-checked
	if got := log.String(); !strings.Contains(got, "cannot read the repository") || !strings.Contains(got, url) || srv.Err() == nil {
		t.Errorf("Err = %v, and it logged %q", srv.Err(), got)
	}
}

func TestRepositoryPerApplication(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, name := range []string{"shop", "org/stock", "prod", "fallback"} {
		gittest.NewAt(t, filepath.Join(root, name), files{"application.yml": "from: " + name})
	}
	host := gittest.Serve(t, root)
	s := start(t, server.Settings{
		Repos: []server.Repo{
			{Patterns: []string{"*/prod*"}, Git: remote(host.URL + "/prod")},
			{Patterns: []string{"s*", "org/*"}, Git: remote(host.URL + "/{application}")},
		},
		Git: server.Git{URI: root + "/fallback"},
	})
	for target, want := range map[string]string{
		"shop-dev": "shop", "org(_)stock-dev": "org/stock", "shop-dev,production": "prod", "sale-dev": "fallback", "cart-dev": "fallback",
	} {
		same(t, target, s.get("/"+target+".properties"), "from: "+want)
	}
}

func TestFloodOfUnknownApplicationsIsBounded(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	t.Parallel()
	repo := gittest.New(t, files{"application.yml": "v: 1"})
	host, _ := repo.Serve()
	s := start(t, server.Settings{Git: remote(host.URL + "/{application}")})
	s.get("/config/x")

	begin := time.Now()
	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			if status, body := s.serve(request("GET", fmt.Sprintf("/unknown%d/x", i), "")); status != 404 && status != 503 {
				t.Errorf("%d %s", status, body)
			}
		})
	}
	same(t, "during the flood", s.get("/config-x.properties"), "v: 1")
	wg.Wait()
	if most := 105 + int64(10*time.Since(begin).Seconds()); host.Listings.Load() > most || host.Fetches.Load() != 1 {
		t.Errorf("%d listings (at most %d) and %d fetches", host.Listings.Load(), most, host.Fetches.Load())
	}
}

func TestFolders(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	files{
		"secret.yml": "v: secret", "one/a.yml": "v: one", "one/blue/a.yml": "v: blue", "one/.git/config": "secret",
		"one/..2031/mounted.yml": "v: mounted", "two/b/application.yml": "v: two",
	}.Write(t, root)
	must(t, os.Symlink("..2031/mounted.yml", root+"/one/mounted.yml"))
	must(t, os.Symlink("../secret.yml", root+"/one/link.yml"))
	s := start(t, server.Settings{Folders: []string{root + "/one", root + "/two/{application}"}})
	for target, want := range map[string]string{"/a": "one", "/blue/a": "blue", "/red/a": "one", "/a.yml/a": "one", "/b": "two", "/mounted": "mounted"} {
		same(t, target, s.get(target+"-x.properties"), "v: "+want)
	}
	s.refuses("/link/x", 500, "escapes")
	s.refuses("/a/x/main/link.yml", 500, "escapes")
	s.refuses("/a/x/main/.git/config", 404, "no file")
	s.refuses("/a/x/.git/config", 404, "no file")

	files{"one/a.yml": "v: edited"}.Write(t, root)
	same(t, "after an edit", s.get("/a-x.properties"), "v: edited")
	must(t, os.RemoveAll(root+"/one"))
	s.refuses("/a/x", 503, "one")
}

func TestInvalidSettings(t *testing.T) {
	t.Parallel()
	for want, s := range map[string]server.Settings{
		"neither":          {},
		"both":             {Folders: []string{"."}, Git: server.Git{URI: "."}},
		"no such file":     {Folders: []string{filepath.Join(t.TempDir(), "absent")}},
		"only in the path": {Git: server.Git{URI: "https://{application}.example/config"}},
		"not at its start": {Git: server.Git{URI: "{application}"}},
		"scheme is ftp":    {Git: server.Git{URI: "ftp://user:s3cret@127.0.0.1/config"}},
		"malformed":        {Git: server.Git{URI: "http://user:s3cret%@127.0.0.1/config"}},
		"leads out":        {Git: server.Git{URI: ".", SearchPaths: []string{"a/../.."}}},
		"no pattern":       {Repos: []server.Repo{{Git: server.Git{URI: "."}}}},
		"private key":      {Git: server.Git{URI: "git@127.0.0.1:config", PrivateKey: "s3cret"}},
		"salt":             {Folders: []string{"."}, EncryptKey: "s3cret", EncryptSalt: "xyz"},
	} {
		_, err := server.New(t.Context(), s, server.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
