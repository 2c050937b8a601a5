package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter/server/internal/gitrepo"
	"github.com/virga/virga/internal/spring/ant"
)

// repositories is the git backend: the first entry that matches a query
// answers it.
type repositories []*repoSet

func newRepositories(ctx context.Context, s Settings, hooks func(name string) gitrepo.Hooks) (repositories, error) {
	entries := slices.Clone(s.Repos)
	if s.Git.URI != "" {
		entries = append(entries, Repo{Patterns: []string{"*"}, Git: s.Git})
	}
	var all repositories
	for _, entry := range entries {
		set, err := newRepoSet(entry, hooks)
		if err == nil {
			all = append(all, set)
			err = set.start(ctx)
		}
		if err != nil {
			all.close()
			return nil, err
		}
	}
	return all, nil
}

func (r Repo) matches(q query) bool {
	return slices.ContainsFunc(r.Patterns, func(pattern string) bool {
		if !strings.Contains(pattern, "/") {
			pattern += "/*"
		}
		return slices.ContainsFunc(q.expandAll("{application}/{profile}", ""), func(s string) bool { return ant.Glob(pattern, s) })
	})
}

func (all repositories) locate(ctx context.Context, q query, label string) (*layout, error) {
	missing := fmt.Errorf("no repository is set for %s", strings.Join(q.apps, ","))
	for _, set := range all {
		if !set.matches(q) {
			continue
		}
		labels := set.labels(label)
		for _, uri := range slices.Backward(q.expandAll(set.URI, labels[0])) {
			repo, commit, err := set.commit(ctx, uri, labels)
			switch {
			case err == nil:
				patterns := []string{""}
				for _, template := range set.SearchPaths {
					patterns = append(patterns, q.expandAll(template, labels[0])...)
				}
				l := newLayout(commit.Version())
				return l, l.add(commit, repo.Name(), patterns...)
			case errors.Is(err, gitrepo.ErrNoLabel):
				return nil, statusError{http.StatusNotFound, err}
			case errors.Is(err, gitrepo.ErrNoRepository) && set.only == nil:
				// Only a guessed repository may be skipped. Skipping one that is down would serve
				// another's values.
				missing = err
			default:
				return nil, unavailable(err)
			}
		}
	}
	return nil, statusError{http.StatusNotFound, missing}
}

func unavailable(err error) error { return statusError{http.StatusServiceUnavailable, err} }

func (all repositories) pushed(ctx context.Context, p *push) (err error) {
	for _, set := range all {
		set.forgetFailures()
		for _, repo := range set.held() {
			sole := len(all) == 1 && set.only != nil
			if !sole && !strings.EqualFold(repositoryName(repo.Name()), p.repository) {
				repo.Expire()
			} else if pushErr := repo.Pushed(ctx); pushErr != nil {
				err = cmp.Or(err, fmt.Errorf("%s: %w", repo.Name(), pushErr))
			} else {
				p.compare(ctx, repo, set.labels(""))
			}
		}
	}
	return err
}

// compare completes p from the repository. A webhook lists only the files of the
// commits that were added, not those of the commits that a force-push dropped.
func (p *push) compare(ctx context.Context, repo *gitrepo.Repo, defaults []string) {
	after, err := repo.Commit(ctx, append([]string{p.after}, defaults...)...)
	if err != nil {
		return
	}
	if before, err := repo.Commit(ctx, p.before); err == nil {
		p.paths = append(p.paths, after.Diff(before, maxPushedFiles+1)...)
	}
	slices.Sort(p.paths)
	p.paths = slices.Compact(p.paths)
	p.incomplete = p.incomplete || len(p.paths) > maxPushedFiles ||
		slices.ContainsFunc(p.paths, func(file string) bool { return mayBeImported(after, path.Base(file)) })
}

// mayBeImported also allows for a profile's variant: an import of db.yml reads db-dev.yml.
func mayBeImported(c *gitrepo.Commit, name string) bool {
	for !c.Mentions(name) {
		dash := strings.LastIndexByte(name, '-')
		if dash <= 0 || dash > len(name)-len(path.Ext(name)) {
			return false
		}
		name = name[:dash] + path.Ext(name)
	}
	return true
}

func repositoryName(uri string) string {
	return strings.TrimSuffix(path.Base(strings.ReplaceAll(uri, ":", "/")), ".git")
}

func (all repositories) expire() {
	for _, set := range all {
		for _, repo := range set.held() {
			repo.Expire()
		}
	}
}

func (all repositories) err() error {
	for _, set := range all {
		for _, repo := range set.held() {
			if err := repo.Err(); err != nil {
				return fmt.Errorf("%s: %w", repo.Name(), err)
			}
		}
	}
	return nil
}

func (all repositories) close() {
	for _, set := range all {
		set.close()
	}
}
