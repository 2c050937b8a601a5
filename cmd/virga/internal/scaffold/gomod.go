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
	"time"

	"github.com/google/renameio/v2/maybe"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"

	"github.com/virga/virga"
)

// addTo makes mod require the kit and all that the kit requires, and writes it
// and go.sum to dir. That is enough to build, though not tidy.
func (k kit) addTo(dir string, mod *modfile.File) error {
	kitMod, err := modfile.Parse("virga's go.mod", []byte(k.files["go.mod"]), nil)
	if err != nil {
		return err
	}
	if mod.Go == nil || version.Compare("go"+mod.Go.Version, "go"+kitMod.Go.Version) < 0 {
		if err := mod.AddGoStmt(kitMod.Go.Version); err != nil {
			return err
		}
	}
	if k.needsCopy() {
		err = mod.AddReplace(kitModule, "", "./"+KitDir, "")
	} else {
		err = mod.DropReplace(kitModule, "")
	}
	if err := errors.Join(err, mod.AddRequire(kitModule, k.version)); err != nil {
		return err
	}
	required := slices.Clone(mod.Require)
	for _, need := range kitMod.Require {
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

	// go.sum is written first, since extra lines there are harmless if go.mod then
	// fails.
	if err := k.addSums(filepath.Join(dir, "go.sum")); err != nil {
		return err
	}
	return maybe.WriteFile(filepath.Join(dir, "go.mod"), modfile.Format(mod.Syntax), 0o644)
}

func (k kit) addSums(path string) error {
	libraries, err := fs.ReadFile(virga.Source(), "go.sum")
	if err != nil {
		return err
	}
	own, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines := strings.FieldsFunc(k.sums+string(libraries)+"\n"+string(own), func(r rune) bool { return r == '\r' || r == '\n' })
	slices.Sort(lines)
	return maybe.WriteFile(path, []byte(strings.Join(slices.Compact(lines), "\n")+"\n"), 0o644)
}

// tidy runs "go mod tidy", which needs the network or a full module cache. The
// module builds without it, so tidy returns an error only if ctx ends.
func tidy(ctx context.Context, dir string, log io.Writer) error {
	cmd := exec.CommandContext(ctx, "go", "mod", "tidy")
	cmd.Dir, cmd.Env, cmd.Stderr = dir, moduleEnv(), log
	if err := cmd.Run(); err != nil && ctx.Err() == nil {
		fmt.Fprintln(log, `go.mod has all that virga needs, but could not be tidied; run "go mod tidy" later.`)
	}
	return ctx.Err()
}

// readWorkspace returns the go.work file that applies in dir, or nil if there
// is none.
func readWorkspace(ctx context.Context, dir string) (*modfile.WorkFile, error) {
	path, err := goOutput(ctx, dir, nil, "env", "GOWORK")
	if err != nil || path == "" || path == "off" {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return modfile.ParseWork(path, text, nil)
}

// joinWorkspace adds the module in dir to the go.work above it, if there is
// one, since the go command would otherwise refuse to build it.
func (k kit) joinWorkspace(ctx context.Context, dir string, log io.Writer) error {
	work, err := readWorkspace(ctx, dir)
	if work == nil {
		return err
	}
	path := work.Syntax.Name
	// A workspace builds with one virga, and refuses modules that replace it differently.
	if k.needsCopy() && !hasKit(work) {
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
		return errors.Join(err, maybe.WriteFile(path, modfile.Format(work.Syntax), 0o644))
	}
	fmt.Fprintf(log, "Added %s to %s.\n", dir, path)
	return nil
}

// hasKit reports whether the workspace replaces the kit or contains it.
func hasKit(work *modfile.WorkFile) bool {
	return slices.ContainsFunc(work.Replace, func(r *modfile.Replace) bool { return r.Old.Path == kitModule }) ||
		slices.ContainsFunc(work.Use, func(u *modfile.Use) bool {
			text, _ := os.ReadFile(filepath.Join(resolve(work, u.Path), "go.mod")) // "go work use" reports a broken module
			return modfile.ModulePath(text) == kitModule
		})
}

// workspaceUsesCopy reports whether a go.work file points to the copy of the
// kit in the module in dir.
func workspaceUsesCopy(ctx context.Context, dir string) bool {
	work, _ := readWorkspace(ctx, dir) // the next build reports a broken workspace
	own, err := os.Stat(filepath.Join(dir, KitDir))
	return work != nil && err == nil && slices.ContainsFunc(work.Replace, func(r *modfile.Replace) bool {
		target, err := os.Stat(resolve(work, r.New.Path))
		return err == nil && os.SameFile(own, target)
	})
}

// resolve returns the folder that a path in a go.work file refers to.
func resolve(work *modfile.WorkFile, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(work.Syntax.Name), path)
}

// moduleEnv is the environment in which the go command sees one module alone.
func moduleEnv() []string { return append(os.Environ(), "GOWORK=off") }

func goOutput(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, env
	cmd.WaitDelay = time.Second // a git process may outlive a canceled go command
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("go %s: %s", strings.Join(args, " "), strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}
