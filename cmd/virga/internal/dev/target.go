package dev

import (
	"errors"
	"fmt"
	"go/build"
	"path/filepath"
	"strings"
)

// A target is a service to build and run.
type target struct {
	label string
	dir   string // absolute; its working directory
	main  string // the main package, relative to dir
}

func findTargets(dirs []string) ([]target, error) {
	if len(dirs) == 0 {
		if t, err := findTarget("."); err == nil {
			return []target{t}, nil
		}
	}
	targets := make([]target, len(dirs))
	for i, dir := range dirs {
		var err error
		if targets[i], err = findTarget(dir); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// findTarget looks for a program in dir, and then for just one under dir/cmd.
func findTarget(dir string) (target, error) {
	if err := checkFolder(dir); err != nil {
		return target{}, err
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return target{}, err
	}
	t := target{label: filepath.Base(abs), dir: abs, main: "."}
	if mayBeProgram(abs) {
		return t, nil
	}
	var programs []string
	folder(filepath.Join(abs, "cmd"), func(string) bool { return true })(func(path string) {
		if checkFolder(path) == nil && mayBeProgram(path) {
			programs = append(programs, filepath.Base(path))
		}
	})
	switch len(programs) {
	case 0:
		return t, fmt.Errorf("%s holds no Go program: there is no package main in it, or in a folder of its cmd", dir)
	case 1:
		t.main = "./cmd/" + programs[0]
		return t, nil
	}
	return t, fmt.Errorf("%s holds several programs (%s); name one, as in %s",
		dir, strings.Join(programs, ", "), filepath.Join(dir, "cmd", programs[0]))
}

// mayBeProgram reports whether dir holds a main package, or source that does not
// parse. The build reports the errors in such source.
func mayBeProgram(dir string) bool {
	p, err := build.ImportDir(dir, 0)
	return p.IsCommand() || err != nil && !errors.As(err, new(*build.NoGoError))
}
