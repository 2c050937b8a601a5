package scaffold

import (
	"context"
	"errors"
	"fmt"
	"go/version"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"

	"github.com/virga/virga"
)

// depend makes mod require the copy of the kit and all that the kit requires,
// and writes it and go.sum to dir. That is enough to build, though not tidy.
func depend(dir string, mod *modfile.File) error {
	text, err := fs.ReadFile(virga.Source(), "go.mod")
	if err != nil {
		return err
	}
	kit, err := modfile.Parse("virga's go.mod", text, nil)
	if err != nil {
		return err
	}
	if mod.Go == nil || version.Compare("go"+mod.Go.Version, "go"+kit.Go.Version) < 0 {
		if err := mod.AddGoStmt(kit.Go.Version); err != nil {
			return err
		}
	}
	if err := errors.Join(mod.AddRequire(kitModule, KitVersion()), mod.AddReplace(kitModule, "", "./"+KitDir, "")); err != nil {
		return err
	}
	required := slices.Clone(mod.Require)
	for _, need := range kit.Require {
		i := slices.IndexFunc(required, func(r *modfile.Require) bool { return r.Mod.Path == need.Mod.Path })
		switch {
		case i < 0:
			required = append(required, &modfile.Require{Mod: need.Mod, Indirect: true})
		case semver.Compare(required[i].Mod.Version, need.Mod.Version) < 0:
			required[i] = &modfile.Require{Mod: need.Mod, Indirect: required[i].Indirect}
		}
	}
	mod.SetRequireSeparateIndirect(required)
	mod.Cleanup()

	// More sums harm nothing, so they go first.
	if err := addSums(filepath.Join(dir, "go.sum")); err != nil {
		return err
	}
	return maybe.WriteFile(filepath.Join(dir, "go.mod"), modfile.Format(mod.Syntax), 0o644)
}

func addSums(path string) error {
	kit, err := fs.ReadFile(virga.Source(), "go.sum")
	if err != nil {
		return err
	}
	own, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines := strings.FieldsFunc(string(kit)+"\n"+string(own), func(r rune) bool { return r == '\r' || r == '\n' })
	slices.Sort(lines)
	return maybe.WriteFile(path, []byte(strings.Join(slices.Compact(lines), "\n")+"\n"), 0o644)
}

// tidy drops what the module does not need. That takes the network or a full
// module cache, and building does not depend on it, so only the end of ctx is
// an error.
func tidy(ctx context.Context, dir string, log io.Writer) error {
	cmd := exec.CommandContext(ctx, "go", "mod", "tidy")
	cmd.Dir, cmd.Env, cmd.Stderr = dir, moduleEnv(), log
	if err := cmd.Run(); err != nil && ctx.Err() == nil {
		fmt.Fprintln(log, `go.mod has all that virga needs, but could not be tidied; run "go mod tidy" later.`)
	}
	return ctx.Err()
}

// joinWorkspace adds the module in dir to the go.work above it, if there is
// one, since the go command would otherwise refuse to build it.
func joinWorkspace(ctx context.Context, dir string, log io.Writer) error {
	path, err := goOutput(ctx, dir, nil, "env", "GOWORK")
	if err != nil || path == "" || path == "off" {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	work, err := modfile.ParseWork(path, text, nil)
	if err != nil {
		return err
	}
	// A workspace has one virga, and refuses modules that disagree on where.
	if !hasKit(filepath.Dir(path), work) {
		abs, err := filepath.Abs(filepath.Join(dir, KitDir))
		if err != nil {
			return err
		}
		rel, err := filepath.Rel(filepath.Dir(path), abs)
		if err != nil {
			return err
		}
		if _, err := goOutput(ctx, dir, nil, "work", "edit", "-replace="+kitModule+"=./"+filepath.ToSlash(rel)); err != nil {
			return err
		}
	}
	if _, err := goOutput(ctx, dir, nil, "work", "use", "."); err != nil {
		return errors.Join(err, maybe.WriteFile(path, text, 0o644))
	}
	fmt.Fprintf(log, "Added %s to %s.\n", dir, path)
	return nil
}

// hasKit reports whether the workspace in root replaces the kit or holds it.
func hasKit(root string, work *modfile.WorkFile) bool {
	return slices.ContainsFunc(work.Replace, func(r *modfile.Replace) bool { return r.Old.Path == kitModule }) ||
		slices.ContainsFunc(work.Use, func(u *modfile.Use) bool {
			dir := u.Path
			if !filepath.IsAbs(dir) {
				dir = filepath.Join(root, dir)
			}
			text, _ := os.ReadFile(filepath.Join(dir, "go.mod")) // "go work use" reports a broken module
			return modfile.ModulePath(text) == kitModule
		})
}

// moduleEnv is the environment in which the go command sees one module alone.
func moduleEnv() []string { return append(os.Environ(), "GOWORK=off") }

func goOutput(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("go %s: %s", strings.Join(args, " "), strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}
