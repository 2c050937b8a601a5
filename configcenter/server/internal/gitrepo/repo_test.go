package gitrepo

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type files = gittest.Files

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type follower struct {
	*Repo
	t         *testing.T
	overtaken atomic.Int64
}

func follow(t *testing.T, s Settings) *follower {
	t.Helper()
	s.Timeout = cmp.Or(s.Timeout, testkit.MaxWait)
	if strings.HasPrefix(s.URI, "http") && !strings.Contains(s.URI, "@") {
		s.Username, s.Password = gittest.Username, cmp.Or(s.Password, gittest.Password)
	}
	f := &follower{t: t}
	var err error
	f.Repo, err = Open(s, Hooks{Checked: func(bool, time.Duration, error) {}, Overtaken: func() { f.overtaken.Add(1) }})
	must(t, err)
	t.Cleanup(f.Close)
	return f
}

func (f *follower) wants(label, version string) *Commit {
	f.t.Helper()
	c, err := f.Commit(f.t.Context(), label)
	must(f.t, err)
	if c.Version() != version {
		f.t.Fatalf("%s is %s, want %s", label, c.Version(), version)
	}
	return c
}

func (f *follower) fails(label string, want error) error {
	f.t.Helper()
	_, err := f.Commit(f.t.Context(), label)
	if !errors.Is(err, want) || strings.Contains(err.Error(), gittest.Password) {
		f.t.Fatalf("%s: %v, want %v", label, err, want)
	}
	return err
}

func contains(t *testing.T, c *Commit, name, want string) {
	t.Helper()
	if data, err := c.ReadFile(name, props.MaxFileSize); err != nil || string(data) != want {
		t.Errorf("%s: %q, %v; want %q", name, data, err, want)
	}
}

func TestFollowsARepositoryOverEachTransport(t *testing.T) {
	testkit.Slow(t, "runs git many times")
	t.Parallel()
	for name, reach := range map[string]func(*testing.T, *gittest.Repo) Settings{
		"path": func(_ *testing.T, r *gittest.Repo) Settings { return Settings{URI: r.Dir} },
		"http": func(_ *testing.T, r *gittest.Repo) Settings {
			_, url := r.Serve()
			return Settings{URI: url}
		},
		"ssh": func(t *testing.T, r *gittest.Repo) Settings { return serveSSH(t, r.Dir) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := gittest.New(t, files{"a.yml": "v: 1", "notes.txt": "one"})
			first := repo.Head()
			repo.Git("tag", "--annotate", "--message=Release", "v1")
			repo.Git("branch", "feature/x")
			f := follow(t, reach(t, repo))
			old := f.wants("main", first)

			second := repo.Commit(files{"a.yml": "v: 2", "notes.txt": "two"})
			repo.Git("gc", "--quiet")
			contains(t, f.wants("main", second), "a.yml", "v: 2")
			contains(t, old, "notes.txt", "one")
			f.wants("HEAD", second)
			f.wants("origin/main", second)
			repo.Git("symbolic-ref", "HEAD", "refs/heads/feature/x")
			f.wants("HEAD", first)
			repo.Git("symbolic-ref", "HEAD", "refs/heads/main")
			for _, label := range []string{"v1", "feature/x", "refs/tags/v1", first, first[:7]} {
				f.wants(label, first)
			}
			for _, label := range []string{"nope", "feature", "main/x", "../../HEAD", "abcdef012", repo.Git("rev-parse", "HEAD:a.yml")} {
				_ = f.fails(label, ErrNoLabel)
			}

			repo.Git("reset", "--quiet", "--hard", first)
			rewritten := repo.Commit(files{"a.yml": "v: 3"})
			contains(t, f.wants("main", rewritten), "a.yml", "v: 3")

			repo.Git("branch", "--delete", "feature/x")
			repo.Git("branch", "feature")
			_ = f.fails("feature/x", ErrNoLabel)
			f.wants("feature", rewritten)

			must(t, os.Rename(repo.Dir, repo.Dir+".away"))
			contains(t, f.wants("main", rewritten), "a.yml", "v: 3")
			testkit.Eventually(t, "the failure to show", func() bool { return errors.Is(f.Err(), ErrNoRepository) })
		})
	}
}

func TestLocalRepositoryNeedsNoGitProgram(t *testing.T) {
	repo := gittest.NewAt(t, filepath.Join(t.TempDir(), "my config"), files{"a.yml": "v: 1"})
	head := repo.Head()
	repo.Git("clone", "--quiet", "--bare", ".", "../bare.git")
	repo.Git("worktree", "add", "--quiet", "../tree")
	files{"a.yml": "not committed"}.Write(t, repo.Dir)
	t.Setenv("PATH", "")
	t.Chdir(filepath.Dir(repo.Dir))
	for _, uri := range []string{"file://" + repo.Dir, "file:my%20config/", "./bare.git", "tree"} {
		contains(t, follow(t, Settings{URI: uri}).wants("main", head), "a.yml", "v: 1")
	}
}

func TestLinksSubmodulesAndLargeFiles(t *testing.T) {
	testkit.Slow(t, "runs git many times")
	t.Parallel()
	repo := gittest.New(t, files{"shared/base.yml": "v: 1", "big.yml": strings.Repeat("#", props.MaxFileSize+1)})
	files{"outside.yml": "secret"}.Write(t, filepath.Dir(repo.Dir))
	for name, target := range map[string]string{
		"a.yml": "linked/../shared/base.yml", "linked": "shared", "dangling.yml": "nothing",
		"up.yml": "../outside.yml", "absolute.yml": filepath.Dir(repo.Dir) + "/outside.yml", "loop.yml": "loop.yml",
	} {
		must(t, os.Symlink(target, filepath.Join(repo.Dir, name)))
	}
	gittest.NewAt(t, filepath.Join(repo.Dir, "module"), files{"m.yml": "v: 2"})
	head := repo.Commit(nil)
	c := follow(t, Settings{URI: repo.Dir}).wants("main", head)

	contains(t, c, "a.yml", "v: 1")
	if got := c.Folders(""); !slices.Equal(got, []string{"linked", "shared"}) {
		t.Errorf("folders: %v", got)
	}
	missing := fs.ErrNotExist.Error()
	for name, want := range map[string]string{
		"dangling.yml": missing, "module/m.yml": missing, "module": missing, ".git/config": missing,
		"up.yml": "out of", "absolute.yml": "out of", "loop.yml": "too many", "big.yml": "larger",
	} {
		if _, err := c.ReadFile(name, props.MaxFileSize); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", name, err, want)
		}
	}
}
