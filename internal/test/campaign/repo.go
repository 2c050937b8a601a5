//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	configFile = "application.yml"
	// hookTimeout is GitHub's, which does not deliver a hook again.
	hookTimeout = 10 * time.Second
)

// A repo is the git repository that the config server serves.
type repo struct {
	dir      string
	tree     *git.Worktree
	revision int
	// good is the newest commit that instances should take.
	good string
	// bad reports that a commit which they should refuse has followed it.
	bad bool
}

func newRepo(parent string) (*repo, error) {
	r := &repo{dir: filepath.Join(parent, "repository")}
	created, err := git.PlainInitWithOptions(r.dir, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}})
	if err != nil {
		return nil, err
	}
	if r.tree, err = created.Worktree(); err != nil {
		return nil, err
	}
	return r, r.commit("")
}

// commit changes the shop's keys, and adds the mistake if there is one.
func (r *repo) commit(mistake string) error {
	r.revision++
	text := fmt.Sprintf("info.revision: %d\nshop.coupons.new-recommender: %t\n%s", r.revision, r.revision%2 == 0, mistake)
	if err := os.WriteFile(filepath.Join(r.dir, configFile), []byte(text), 0o600); err != nil {
		return err
	}
	if _, err := r.tree.Add(configFile); err != nil {
		return err
	}
	hash, err := r.tree.Commit("Change the configuration", &git.CommitOptions{Author: &object.Signature{Name: "campaign", When: time.Now()}})
	r.bad = mistake != ""
	if !r.bad {
		r.good = hash.String()
	}
	return err
}

// push commits, and delivers the hook once, whatever becomes of it.
func (f *fleet) push(ctx context.Context, mistake string) error {
	if err := f.repo.commit(mistake); err != nil {
		return err
	}
	url := f.members[config][0].url() + "/monitor?path=" + configFile
	f.watching.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, hookTimeout)
		defer cancel()
		status, body, err := f.request(ctx, http.MethodPost, url, nil)
		f.log.Printf("the hook got %d %q, error %v", status, body, err)
	})
	return nil
}
