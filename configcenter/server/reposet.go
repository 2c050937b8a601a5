package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/virga/virga/configcenter/server/internal/gitrepo"
	"github.com/virga/virga/internal/spring/props"
)

// With placeholders in a URI, callers choose which repositories are cloned.
const (
	maxRepositories = 1000
	idleRepository  = 15 * time.Minute // after which one may make room for another
	maxCloning      = 8
	cloneRate       = 10 // attempts a second
	cloneBurst      = 100
	maxCloneWait    = 2 * time.Second // the longest wait for the rate limiter
	failureMemory   = 5 * time.Second
)

var errTooManyClones = errors.New("too many new repositories are being asked for; try again")

// A repoSet holds the repositories that one URI stands for.
type repoSet struct {
	Repo
	hooks func(name string) gitrepo.Hooks
	only  *gitrepo.Repo // if the URI has no placeholder

	attempts *rate.Limiter
	cloning  chan struct{}
	ctx      context.Context // ends at close
	cancel   context.CancelFunc
	work     sync.WaitGroup

	mu       sync.Mutex
	members  *simplelru.LRU[string, *member]
	starting map[string]*member
	failed   *simplelru.LRU[string, *member]
}

type member struct {
	ready chan struct{} // closed once repo or err is set
	repo  *gitrepo.Repo
	err   error
	used  time.Time
}

func newRepoSet(r Repo, hooks func(string) gitrepo.Hooks) (*repoSet, error) {
	s := &repoSet{
		Repo: r, hooks: hooks, starting: map[string]*member{},
		attempts: rate.NewLimiter(cloneRate, cloneBurst), cloning: make(chan struct{}, maxCloning),
	}
	// NewLRU fails only for a size below one.
	s.members, _ = simplelru.NewLRU[string, *member](maxRepositories, nil)
	s.failed, _ = simplelru.NewLRU[string, *member](maxRepositories, nil)

	// Opening contacts nobody, and finds faults in keys and certificates now.
	uri := expand(r.URI, "x", "x", "x")
	repo, err := s.open(uri)
	if err != nil {
		return nil, err
	}
	if uri == r.URI {
		s.only = repo
	} else {
		repo.Close()
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// start reads the repositories that must be readable at startup. Any other remote
// is read in the background, so that a failure reaches the hooks at once.
func (s *repoSet) start(ctx context.Context) error {
	if s.only == nil {
		return nil
	}
	if !s.CloneOnStart && !s.only.Local() {
		s.work.Go(func() { _, _ = s.only.Commit(s.ctx, s.labels("")...) })
		return nil
	}
	_, err := s.only.Commit(ctx, s.labels("")...)
	if !s.CloneOnStart && (errors.Is(err, gitrepo.ErrNoLabel) || errors.Is(err, props.ErrLimit)) {
		return nil // the path is right, and the next commit can be served
	}
	return err
}

func (s *repoSet) open(uri string) (*gitrepo.Repo, error) {
	return gitrepo.Open(s.repoSettings(uri), s.hooks(gitrepo.Redact(uri)))
}

func (s *repoSet) commit(ctx context.Context, uri string, labels []string) (*gitrepo.Repo, *gitrepo.Commit, error) {
	repo := s.only
	if repo == nil {
		m, err := s.member(uri)
		if err != nil {
			return nil, nil, err
		}
		select {
		case <-m.ready:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
		repo = m.repo
		if m.err != nil {
			return nil, nil, m.err
		}
	}
	commit, err := repo.Commit(ctx, labels...)
	return repo, commit, err
}

func (s *repoSet) member(uri string) (*member, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m, ok := s.members.Get(uri); ok {
		m.used = time.Now()
		return m, nil
	}
	if m, ok := s.failed.Peek(uri); ok && time.Since(m.used) < failureMemory {
		return m, nil
	}
	if m, ok := s.starting[uri]; ok {
		return m, nil
	}
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	if s.members.Len()+len(s.starting) >= maxRepositories {
		_, oldest, ok := s.members.GetOldest()
		if !ok || time.Since(oldest.used) < idleRepository {
			return nil, fmt.Errorf("%d repositories are in use, which is the limit", maxRepositories)
		}
		s.members.RemoveOldest()
		s.work.Go(oldest.repo.Close)
	}
	turn := s.attempts.Reserve()
	if turn.Delay() > maxCloneWait || len(s.starting) >= 2*cloneBurst {
		turn.Cancel()
		return nil, errTooManyClones
	}
	m := &member{ready: make(chan struct{})}
	s.starting[uri] = m
	s.work.Go(func() {
		m.repo, m.err = s.clone(uri, turn.Delay())
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.starting, uri)
		m.used = time.Now()
		if m.err == nil {
			s.members.Add(uri, m)
		} else {
			s.failed.Add(uri, m)
		}
		close(m.ready)
	})
	return m, nil
}

// clone returns the repository if it exists.
func (s *repoSet) clone(uri string, delay time.Duration) (*gitrepo.Repo, error) {
	select {
	case <-time.After(delay):
	case <-s.ctx.Done():
	}
	select {
	case s.cloning <- struct{}{}:
		defer func() { <-s.cloning }()
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
	repo, err := s.open(uri)
	if err != nil {
		return nil, err
	}
	if _, err := repo.Commit(s.ctx); !errors.Is(err, gitrepo.ErrNoLabel) {
		repo.Close()
		return nil, err
	}
	return repo, nil
}

func (s *repoSet) held() (repos []*gitrepo.Repo) {
	if s.only != nil {
		return []*gitrepo.Repo{s.only}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members.Values() {
		repos = append(repos, m.repo)
	}
	return repos
}

func (s *repoSet) forgetFailures() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed.Purge()
}

func (s *repoSet) close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.work.Wait()
	for _, repo := range s.held() {
		repo.Close()
	}
}
