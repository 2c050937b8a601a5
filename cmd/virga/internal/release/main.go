// Command release builds virga's release archives and their checksums. Run it
// in the repository's root:
//
//	go run ./cmd/virga/internal/release [-version vX.Y.Z] [-o DIR] [OS/ARCH...]
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/virga/virga/cmd/virga/internal/version"
)

const (
	modulePath = "github.com/virga/virga"
	command    = "./cmd/virga"
	sumsFile   = "SHA256SUMS"
)

var allTargets = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64"}

func main() {
	tag := flag.String("version", "", "the release's `version` (default: the commit's tag, or else its pseudo-version)")
	out := flag.String("o", "dist", "the `folder` to write to")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run ./cmd/virga/internal/release [flags] [OS/ARCH...]\n\nThe default targets are %s.\n\n", strings.Join(allTargets, ", "))
		flag.PrintDefaults()
	}
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = allTargets
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := release(ctx, *tag, *out, targets)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(ctx context.Context, tag, out string, targets []string) (err error) {
	if _, err := os.Stat(command); err != nil {
		return fmt.Errorf("run this in the repository's root: %w", err)
	}
	if tag == "" {
		if tag, err = describe(ctx, "."); err != nil {
			return fmt.Errorf("no version can be had from git, so give -version: %w", err)
		}
	}
	if module.Check(modulePath, tag) != nil || semver.Canonical(tag)+semver.Build(tag) != tag {
		return fmt.Errorf("%q is not a version of the form v1.2.3, below v2", tag)
	}
	manual, err := readManual()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, target := range targets {
		goos, goarch, _ := strings.Cut(target, "/")
		if goos == "" || goarch == "" {
			return fmt.Errorf("%q is not a target such as linux/amd64", target)
		}
		program, err := build(ctx, tag, goos, goarch)
		if err != nil {
			return fmt.Errorf("building for %s: %w", target, err)
		}
		name, archive, err := pack(fmt.Sprintf("virga_%s_%s_%s", tag, goos, goarch), goos, slices.Concat([]file{program}, manual))
		if err != nil {
			return err
		}
		if err := publish(filepath.Join(out, name), archive); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return publish(filepath.Join(out, sumsFile), sums.Bytes())
}

func publish(path string, content []byte) error {
	if err := maybe.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	fmt.Println(path)
	return nil
}

// build returns a static program that holds nothing of this machine.
func build(ctx context.Context, tag, goos, goarch string) (file, error) {
	dir, err := os.MkdirTemp("", "virga-release-")
	if err != nil {
		return file{}, err
	}
	defer os.RemoveAll(dir)
	name := "virga"
	if goos == "windows" {
		name += ".exe"
	}
	path := filepath.Join(dir, name)
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-race=false",
		"-ldflags=-s -w -X "+version.Symbol+"="+tag, "-o", path, command)
	cmd.Env = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0", "GOWORK=off")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return file{}, err
	}
	content, err := os.ReadFile(path)
	return file{name, 0o755, content}, err
}

// readManual returns the files that go beside the program.
func readManual() ([]file, error) {
	root := os.DirFS(".")
	pages, err := fs.Glob(root, "docs/*.*")
	guides, guidesErr := fs.Glob(root, "docs/guides/*.md")
	err = errors.Join(err, guidesErr)
	var files []file
	for _, name := range slices.Concat([]string{"LICENSE", "README.md"}, pages, guides) {
		content, readErr := fs.ReadFile(root, name)
		files, err = append(files, file{name, 0o644, content}), errors.Join(err, readErr)
	}
	return files, err
}
