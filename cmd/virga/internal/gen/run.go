package gen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// CheckUsage describes the --check flag of the commands that call [Run].
const CheckUsage = "write nothing, and exit 1 if a generated file is out of date"

// Run updates the generated files in dirs, or in the current directory if dirs
// is empty, and lists the changes on stdout. With check set, it writes no files
// and fails if one is out of date.
//
// If ok is false and err is nil, Run has printed the reasons to stderr.
func Run(ctx context.Context, dirs []string, check bool, stdout, stderr io.Writer) (ok bool, err error) {
	if len(dirs) == 0 {
		dirs = []string{"."}
	}
	files, err := Plan(ctx, dirs...)
	if mistakes, found := errors.AsType[Mistakes](err); found {
		for i := range mistakes {
			mistakes[i].File = shortPath(mistakes[i].File)
		}
		fmt.Fprintln(stderr, mistakes)
		return false, nil
	}
	if err != nil {
		return false, err
	}
	ok = true
	for _, file := range files {
		if file.Fresh {
			continue
		}
		if check {
			fmt.Fprintf(stderr, "%s is out of date; run virga gen\n", shortPath(file.Path))
			ok = false
			continue
		}
		if err := file.Write(); err != nil {
			return false, err
		}
		verb := "wrote"
		if file.Content == nil {
			verb = "removed"
		}
		fmt.Fprintln(stdout, verb, shortPath(file.Path))
	}
	return ok, nil
}

// shortPath makes path relative if it is below the working directory, as the go
// command does.
func shortPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
			return rel
		}
	}
	return path
}
