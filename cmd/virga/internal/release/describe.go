package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// describe returns the version that "go install" would give the commit checked
// out in dir, with +dirty if there are changes on top of it.
func describe(ctx context.Context, dir string) (string, error) {
	var err error
	git := func(args ...string) []string {
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir = dir
		out, gitErr := cmd.Output()
		if gitErr != nil && err == nil {
			err = fmt.Errorf("git %s: %w", args[0], gitErr)
		}
		return strings.Fields(string(out))
	}
	commit := git("log", "-1", "--no-show-signature", "--format=%H %ct")
	here, earlier := git("tag", "--points-at", "HEAD"), git("tag", "--merged", "HEAD")
	changes := git("status", "--porcelain")
	if err != nil {
		return "", err
	}

	version := highest(here)
	if version == "" {
		seconds, err := strconv.ParseInt(commit[1], 10, 64)
		if err != nil {
			return "", err
		}
		version = module.PseudoVersion("", highest(earlier), time.Unix(seconds, 0), commit[0][:12])
	}
	if len(changes) > 0 {
		version += "+dirty"
	}
	return version, nil
}

// highest returns the latest of the tags that are versions, if any is.
func highest(tags []string) string {
	tags = slices.DeleteFunc(tags, func(tag string) bool { return semver.Canonical(tag) != tag })
	return slices.MaxFunc(append(tags, ""), semver.Compare)
}
