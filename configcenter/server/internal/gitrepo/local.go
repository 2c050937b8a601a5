package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/timing"
)

// local reads a repository on this machine in place, and never writes to it.
// It opens it again each time for objects, since git may have repacked it.
type local struct {
	path    string
	hooks   Hooks
	failure atomic.Pointer[error]
	// refs is shared, since reading a reference changes nothing in it.
	refs atomic.Pointer[filesystem.Storage]

	life    context.Context
	end     context.CancelFunc
	waiting sync.Mutex // held while a push waits for the repository
}

func newLocal(path string, hooks Hooks) *local {
	l := &local{path: path, hooks: hooks}
	l.life, l.end = context.WithCancel(context.Background())
	return l
}

// pushed fails if the repository cannot be read, and then reports when it can.
func (l *local) pushed(ctx context.Context) error {
	_, err := l.references(ctx)
	if err != nil && l.waiting.TryLock() {
		go func() {
			defer l.waiting.Unlock()
			for timing.Sleep(l.life, time.Second) {
				if _, err := l.references(l.life); err == nil {
					l.hooks.Overtaken()
					return
				}
			}
		}()
	}
	return err
}

// close waits for the goroutine of pushed, and keeps another from starting.
func (l *local) close() {
	if l.life.Err() == nil {
		l.end()
		l.waiting.Lock()
	}
}

func (l *local) open() (*filesystem.Storage, error) {
	repo, err := git.PlainOpenWithOptions(l.path, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err == nil {
		if l.failure.Swap(nil) != nil {
			l.hooks.Checked(false, 0, nil)
		}
		return repo.Storer.(*filesystem.Storage), nil
	}
	if errors.Is(err, git.ErrRepositoryNotExists) {
		err = ErrNoRepository
	} else {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if l.failure.Swap(&err) == nil {
		l.hooks.Checked(false, 0, err)
	}
	return nil, err
}

func (l *local) references(context.Context) (func(plumbing.ReferenceName) (plumbing.Hash, error), error) {
	s := l.refs.Load()
	if s == nil || l.err() != nil || !present(s) {
		var err error
		if s, err = l.open(); err != nil {
			return nil, err
		}
		l.refs.Store(s)
	}
	return func(name plumbing.ReferenceName) (plumbing.Hash, error) {
		ref, err := storer.ResolveReference(s, name)
		switch {
		case errors.Is(err, plumbing.ErrReferenceNotFound):
			return plumbing.ZeroHash, nil
		case err != nil:
			return plumbing.ZeroHash, err
		}
		return ref.Hash(), nil
	}, nil
}

func present(s *filesystem.Storage) bool {
	_, err := s.Filesystem().Stat("HEAD")
	return err == nil
}

// read tries again if an object vanishes, as it does when git moves it to
// another pack.
func (l *local) read(use func(*filesystem.Storage) error) (err error) {
	for range 3 {
		var s *filesystem.Storage
		if s, err = l.open(); err != nil {
			break
		}
		err = use(s)
		s.Close()
		if err == nil || errors.Is(err, props.ErrLimit) || errors.Is(err, ErrNoLabel) {
			break
		}
	}
	return err
}

func (l *local) err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}
