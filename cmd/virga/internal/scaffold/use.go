package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"
)

// Use makes the module in dir depend on this program's kit, and returns the
// module's path. It replaces the module's copy of the kit, or removes it if Go
// can fetch the kit. Unless force is set, it fails with [ErrEdited] if the copy
// has been edited. programVersion and log are as for [Project.Create].
func Use(ctx context.Context, dir, programVersion string, force bool, log io.Writer) (string, error) {
	mod, err := readModule(dir)
	if err != nil {
		return "", err
	}
	if !force {
		if err := checkUnedited(filepath.Join(dir, KitDir)); err != nil {
			return "", err
		}
	}
	k, err := findKit(ctx, programVersion, mod)
	if err != nil {
		return "", err
	}
	if workspaceUsesCopy(ctx, dir) {
		k.sums = "" // without the copy, no module of the workspace would build
	}
	if err := k.install(dir, mod); err != nil {
		return "", err
	}
	if err := tidy(ctx, dir, log); err != nil {
		return "", err
	}
	// Tidying drops the kit if nothing imports it yet, but the user is about to
	// import it.
	if mod, err = readModule(dir); err != nil {
		return "", err
	}
	if !slices.ContainsFunc(mod.Require, func(r *modfile.Require) bool { return r.Mod.Path == kitModule }) {
		if err := k.addTo(dir, mod); err != nil {
			return "", err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "vendor", "modules.txt")); err == nil {
		fmt.Fprintln(log, `The module is vendored; run "go mod vendor" before you build it.`)
	}
	return mod.Module.Mod.Path, nil
}

func readModule(dir string) (*modfile.File, error) {
	path := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`%s does not exist: name a module's root folder, or run "go mod init" first`, path)
	} else if err != nil {
		return nil, err
	}
	mod, err := modfile.Parse(path, text, nil)
	switch {
	case err != nil:
		return nil, err
	case mod.Module == nil:
		return nil, fmt.Errorf("%s names no module", path)
	case mod.Module.Mod.Path == kitModule:
		return nil, fmt.Errorf("%s is virga's own; name a module of yours", path)
	}
	return mod, nil
}

// install updates the module's copy of the kit and its go.mod together, or
// leaves both unchanged.
func (k kit) install(dir string, mod *modfile.File) (err error) {
	scratch, err := os.MkdirTemp(dir, scratchPattern)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	current, next, old := filepath.Join(dir, KitDir), filepath.Join(scratch, "next"), filepath.Join(scratch, "old")
	if k.needsCopy() {
		if err := errors.Join(k.copyTo(next), os.MkdirAll(filepath.Dir(current), 0o777)); err != nil {
			return err
		}
	}
	err = os.Rename(current, old)
	hadCopy := err == nil
	if !hadCopy && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(current))
			if hadCopy {
				err = errors.Join(err, os.Rename(old, current))
			}
		} else if hadCopy {
			_ = os.Remove(filepath.Dir(current)) // succeeds only if the folder is now empty
		}
	}()
	if k.needsCopy() {
		if err := os.Rename(next, current); err != nil {
			return err
		}
	}
	return k.addTo(dir, mod)
}
