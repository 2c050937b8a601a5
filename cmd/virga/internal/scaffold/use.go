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

// Use gives the module in dir a copy of this kit, in place of any that it has,
// and returns the module's path. Unless force is set, a copy that has been
// edited is [ErrEdited]. log is as for [Project.Create].
func Use(ctx context.Context, dir string, force bool, log io.Writer) (string, error) {
	mod, err := readModule(dir)
	if err != nil {
		return "", err
	}
	if !force {
		if err := checkSeal(filepath.Join(dir, KitDir)); err != nil {
			return "", err
		}
	}
	if err := swapKit(dir, mod); err != nil {
		return "", err
	}
	if err := tidy(ctx, dir, log); err != nil {
		return "", err
	}
	// Tidying drops the kit if nothing imports it yet, but something is about to.
	if mod, err = readModule(dir); err != nil {
		return "", err
	}
	if !slices.ContainsFunc(mod.Require, func(r *modfile.Require) bool { return r.Mod.Path == kitModule }) {
		if err := depend(dir, mod); err != nil {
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

// swapKit replaces the copy and go.mod together, or neither.
func swapKit(dir string, mod *modfile.File) error {
	scratch, err := os.MkdirTemp(dir, scratchPattern)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	current, next, old := filepath.Join(dir, KitDir), filepath.Join(scratch, "next"), filepath.Join(scratch, "old")
	if err := copyKit(next); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(current), 0o777); err != nil {
		return err
	}
	err = os.Rename(current, old)
	replacing := err == nil
	if !replacing && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err = os.Rename(next, current); err == nil {
		if err = depend(dir, mod); err == nil {
			return nil
		}
		err = errors.Join(err, os.RemoveAll(current))
	}
	if replacing {
		err = errors.Join(err, os.Rename(old, current))
	}
	return err
}
