package gitrepo

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func served(t *testing.T, s Settings) (*gittest.Repo, *gittest.Host, *follower) {
	repo := gittest.New(t, files{"a.yml": "v: 1"})
	host, url := repo.Serve()
	s.URI = url
	f := follow(t, s)
	testkit.Eventually(t, "the first fetch", func() bool {
		_, err := f.Commit(t.Context(), "main")
		return err == nil
	})
	return repo, host, f
}

func TestOneFetchServesTheRequestsAfterAPush(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	repo, host, f := served(t, Settings{})
	head := repo.Commit(files{"a.yml": "v: 2"})
	must(t, f.Pushed(t.Context()))
	var wg sync.WaitGroup
	for range 500 {
		wg.Go(func() {
			if c, err := f.Commit(t.Context(), "main"); err != nil || c.Version() != head {
				t.Errorf("got %v, %v", c, err)
			}
		})
	}
	wg.Wait()
	testkit.Eventually(t, "the confirming check", func() bool { return host.Listings.Load() >= 3 })
	f.wants("main", head)
	if host.Fetches.Load() != 2 || f.overtaken.Load() != 0 {
		t.Errorf("%d fetches with the first, and %d false alarms", host.Fetches.Load(), f.overtaken.Load())
	}
}

func TestUnknownLabelsShareChecksAndFetchNothing(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	_, host, f := served(t, Settings{})
	start := time.Now()
	var wg sync.WaitGroup
	for i := range 500 {
		wg.Go(func() {
			if _, err := f.Commit(t.Context(), fmt.Sprintf("%040x", i)); err == nil {
				t.Error("found a made-up commit")
			}
		})
	}
	wg.Wait()
	if most := 2 + int64(time.Since(start)/checkPause); host.Listings.Load() > most || host.Fetches.Load() != 1 {
		t.Errorf("%d listings (at most %d) and %d fetches", host.Listings.Load(), most, host.Fetches.Load())
	}
}

func TestCommitMissedJustAfterAPushIsReported(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	repo, _, f := served(t, Settings{})
	must(t, f.Pushed(t.Context()))
	head := repo.Commit(files{"a.yml": "v: 2"})
	c, err := f.Commit(t.Context(), "main")
	must(t, err)
	if c.Version() != head {
		testkit.Eventually(t, "the report", func() bool { return f.overtaken.Load() == 1 })
	}
	f.wants("main", head)
}

func TestPushDuringAnOutageIsMadeUpFor(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	repo, host, f := served(t, Settings{RefreshRate: -1})
	first, second := repo.Head(), repo.Commit(files{"a.yml": "v: 2"})
	host.Down.Store(true)
	if f.Pushed(t.Context()) == nil {
		t.Fatal("the fetch succeeded")
	}
	f.wants("main", first)
	host.Down.Store(false)
	testkit.Eventually(t, "the report", func() bool { return f.overtaken.Load() == 1 })
	f.wants("main", second)
}

func TestRefreshDuringAnOutageIsMadeUpFor(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	repo, host, f := served(t, Settings{})
	first, second := repo.Head(), repo.Commit(files{"a.yml": "v: 2"})
	host.Down.Store(true)
	f.Expire()
	f.wants("main", first)
	host.Down.Store(false)
	testkit.Eventually(t, "the report", func() bool { return f.overtaken.Load() == 1 })
	f.wants("main", second)
}

func TestRefreshRate(t *testing.T) {
	t.Parallel()
	repo, _, f := served(t, Settings{RefreshRate: time.Hour})
	first, second := repo.Head(), repo.Commit(files{"a.yml": "v: 2"})
	f.wants("main", first)
	f.Expire()
	f.wants("main", second)
}

func TestFrozenRemote(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	repo, host, f := served(t, Settings{Timeout: time.Second})
	first, second := repo.Head(), repo.Commit(files{"a.yml": "v: 2"})
	host.Frozen.Store(true)
	f.wants("main", first)
	if _, timeout := f.mirror.plan(); timeout != shortTimeout {
		t.Errorf("the next request would wait %s", timeout)
	}
	_ = follow(t, Settings{URI: host.URL + "/config", Timeout: 50 * time.Millisecond}).fails("main", ErrUnavailable)

	host.Frozen.Store(false)
	testkit.Eventually(t, "the new commit", func() bool {
		c, err := f.Commit(t.Context(), "main")
		return err == nil && c.Version() == second
	})
}

func TestBaseDirOutlastsARestartAndATemporaryOneIsRemoved(t *testing.T) {
	testkit.Slow(t, "runs git many times")
	t.Parallel()
	s := Settings{BaseDir: t.TempDir()}
	repo, host, f := served(t, s)
	f.Close()
	host.Down.Store(true)
	s.URI = f.Name()
	contains(t, follow(t, s).wants("main", repo.Head()), "a.yml", "v: 1")

	repo, _, f = served(t, Settings{})
	oldest, _ := filepath.Glob(f.mirror.clone.packDir() + "/*.pack")
	f.wants("main", repo.Commit(files{"b.txt": "b"}))
	must(t, os.Remove(oldest[0]))
	contains(t, f.wants("main", repo.Commit(files{"copy.txt": "v: 1"})), "copy.txt", "v: 1")
	must(t, os.RemoveAll(f.mirror.clone.dir))
	contains(t, f.wants("main", repo.Head()), "b.txt", "b")
	f.Close()
	if _, err := os.Stat(f.mirror.clone.dir); err == nil {
		t.Error("the temporary copy is still there")
	}
}

func TestPacksDoNotPileUp(t *testing.T) {
	testkit.Slow(t, "runs git many times")
	t.Parallel()
	repo := gittest.New(t, files{"old.txt": "old"})
	_, url := repo.Serve()
	f := follow(t, Settings{URI: url})
	c := f.mirror.clone
	var refs references
	c.maxPacks = 4
	for i := range c.maxPacks + 2 {
		repo.Git("commit", "--quiet", "--allow-empty", fmt.Sprint("--message=", i))
		var err error
		refs, _, err = c.update(t.Context(), refs)
		must(t, err)
	}
	if packs, _ := filepath.Glob(c.dir + "/objects/pack/*.pack"); len(packs) != 2 {
		t.Errorf("%d packs", len(packs))
	}
	contains(t, f.wants("main", repo.Head()), "old.txt", "old")
}

func TestHTTPCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	host, url := repo.Serve()
	_ = follow(t, Settings{URI: url, Password: gittest.Password + "-typo"}).fails("main", ErrUnavailable)

	inURL := strings.Replace(url, "://", "://"+gittest.Username+":"+gittest.Password+"@", 1)
	f := follow(t, Settings{URI: inURL})
	if f.wants("main", repo.Head()); f.Name() != url {
		t.Errorf("name: %s", f.Name())
	}
	_ = follow(t, Settings{URI: inURL + "-absent"}).fails("main", ErrNoRepository)

	secure := httptest.NewUnstartedServer(host)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	_ = follow(t, Settings{URI: secure.URL + "/config"}).fails("main", ErrUnavailable)
	follow(t, Settings{URI: secure.URL + "/config", CAFile: ca}).wants("main", repo.Head())
}
