// Package gitrepo reads whole commits from a local or remote git repository,
// with no working tree and no git program.
package gitrepo

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/virga/virga/internal/spring/props"
)

// Errors to branch on.
var (
	ErrNoLabel      = errors.New("no such branch, tag or commit")
	ErrNoRepository = errors.New("repository not found")
	ErrUnavailable  = errors.New("repository unavailable")
)

const (
	keptCommits = 16
	keptLabels  = 256
)

// Settings say where a repository is and how to follow it.
type Settings struct {
	URI                string
	Username, Password string

	CAFile        string
	SkipTLSVerify bool

	PrivateKey, Passphrase string
	HostKey                string // as in known_hosts, without the host
	KnownHostsFile         string
	SkipHostKeyCheck       bool

	Timeout     time.Duration // must be positive
	RefreshRate time.Duration // zero asks for each request, negative only after a push
	BaseDir     string        // empty is a temporary folder
}

// Hooks observe a repository. All must be set.
type Hooks struct {
	// Checked is called after each contact with a remote, and for a local
	// repository when it stops or starts being readable.
	Checked func(fetched bool, took time.Duration, err error)
	// Overtaken is called when answers given after a push turn out to have
	// been older than the remote.
	Overtaken func()
}

// A store is a repository's references and objects.
type store interface {
	// references returns a look-up that is as current as the settings demand.
	references(ctx context.Context) (func(plumbing.ReferenceName) (plumbing.Hash, error), error)
	// read calls a function with access to the objects.
	read(func(*filesystem.Storage) error) error
	err() error
	pushed(ctx context.Context) error
	close()
}

// A Repo is safe for concurrent use.
type Repo struct {
	name   string
	store  store
	mirror *mirror // the store, unless the repository is local

	commits *lru.Cache[plumbing.Hash, *Commit]
	refused *lru.Cache[plumbing.Hash, error]  // commits that are over a limit
	labels  *lru.Cache[string, plumbing.Hash] // what each last stood for

	// Separate, so that a flood of made-up hashes cannot delay a new commit.
	searching, loading sync.Mutex
	latest             *Commit // guarded by loading
}

// Open prepares a repository without contacting it.
func Open(s Settings, hooks Hooks) (*Repo, error) {
	ep, err := ParseURI(s.URI)
	if err != nil {
		return nil, err
	}
	r := &Repo{name: Redact(s.URI)}
	// New fails only for a size below one.
	r.commits, _ = lru.New[plumbing.Hash, *Commit](keptCommits)
	r.refused, _ = lru.New[plumbing.Hash, error](keptLabels)
	r.labels, _ = lru.New[string, plumbing.Hash](keptLabels)
	if ep.Protocol == "file" {
		r.store = newLocal(ep.Path, hooks)
		return r, nil
	}
	remote, err := newRemote(ep, s)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	r.mirror = newMirror(remote, s, hooks)
	r.store = r.mirror
	return r, nil
}

// Name returns the URI without credentials.
func (r *Repo) Name() string { return r.name }

// Local reports whether the repository is on this machine.
func (r *Repo) Local() bool { return r.mirror == nil }

// Err returns why the repository could not be read at the latest attempt.
func (r *Repo) Err() error { return r.store.err() }

// Pushed fetches now, and for a moment lets the requests that a push causes
// rely on that. If the fetch fails it is repeated until it succeeds.
func (r *Repo) Pushed(ctx context.Context) error { return r.store.pushed(ctx) }

// Expire makes the next request ask the remote.
func (r *Repo) Expire() {
	if !r.Local() {
		r.mirror.expire()
	}
}

// Close stops fetching and removes a temporary copy.
func (r *Repo) Close() { r.store.close() }

// Commit returns what the first existing label stands for. While the
// repository cannot be reached, that is what it last stood for.
func (r *Repo) Commit(ctx context.Context, labels ...string) (*Commit, error) {
	c, err := r.commit(ctx, labels)
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, ErrNoLabel):
		return nil, fmt.Errorf("%s: %w: %s", r.name, err, strings.Join(labels, " or "))
	}
	for _, label := range labels {
		if hash, ok := r.labels.Get(label); ok && r.Err() != nil {
			if c, ok := r.commits.Get(hash); ok {
				return c, nil
			}
		}
	}
	return nil, fmt.Errorf("%s: %w", r.name, err)
}

func (r *Repo) commit(ctx context.Context, labels []string) (*Commit, error) {
	lookup, err := r.store.references(ctx)
	if err != nil {
		return nil, err
	}
	for _, label := range labels {
		hash, err := r.resolve(lookup, label)
		if err != nil {
			return nil, err
		}
		if hash.IsZero() {
			r.labels.Remove(label)
			continue
		}
		c, err := r.load(hash)
		if err == nil {
			r.labels.Add(label, hash)
		}
		return c, err
	}
	return nil, ErrNoLabel
}

var abbreviation = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

// resolve returns the zero hash for an unknown label.
func (r *Repo) resolve(lookup func(plumbing.ReferenceName) (plumbing.Hash, error), label string) (plumbing.Hash, error) {
	names := []string{"refs/heads/" + label, "refs/tags/" + label, "refs/remotes/origin/" + label}
	if label == "HEAD" || strings.HasPrefix(label, "refs/") {
		names = []string{label}
	} else if branch, ok := strings.CutPrefix(label, "origin/"); ok {
		names = append(names, "refs/remotes/"+label, "refs/heads/"+branch) // as in a clone
	}
	for _, name := range names {
		if name := plumbing.ReferenceName(name); name.Validate() == nil {
			if hash, err := lookup(name); err != nil || !hash.IsZero() {
				return hash, err
			}
		}
	}
	if !abbreviation.MatchString(label) {
		return plumbing.ZeroHash, nil
	}
	if hash, ok := r.labels.Get(label); ok && strings.HasPrefix(hash.String(), label) {
		return hash, nil
	}
	return r.search(label)
}

// search finds the one commit whose hash begins with start.
func (r *Repo) search(start string) (hash plumbing.Hash, err error) {
	r.searching.Lock()
	defer r.searching.Unlock()
	prefix, _ := hex.DecodeString(start[:len(start)&^1]) // the caller has checked the digits
	err = r.store.read(func(s *filesystem.Storage) error {
		hashes, err := s.HashesWithPrefix(prefix)
		hashes = slices.DeleteFunc(hashes, func(h plumbing.Hash) bool {
			o, _ := readObject(s, h) // nil if it cannot be read
			_, isCommit := o.(*object.Commit)
			return !isCommit || !strings.HasPrefix(h.String(), start)
		})
		if len(hashes) == 1 {
			hash = hashes[0]
		}
		return err
	})
	return hash, err
}

func (r *Repo) load(hash plumbing.Hash) (*Commit, error) {
	if c, ok := r.commits.Get(hash); ok {
		return c, nil
	}
	r.loading.Lock()
	defer r.loading.Unlock()
	if c, ok := r.commits.Get(hash); ok {
		return c, nil
	}
	if err, ok := r.refused.Get(hash); ok {
		return nil, err
	}
	c, err := loadCommit(r.store, hash, cmp.Or(r.latest, &Commit{}))
	if errors.Is(err, props.ErrLimit) {
		r.refused.Add(hash, err)
	}
	if err != nil {
		return nil, err
	}
	r.latest = c
	r.commits.Add(hash, c)
	return c, nil
}
