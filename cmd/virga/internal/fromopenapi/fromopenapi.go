// Package fromopenapi turns an OpenAPI document into annotated Go interfaces and
// their types, from which package gen writes clients and handlers.
//
// It reads a document as springdoc means it. What Go or the directives cannot
// express becomes a note in a comment, and the rest still compiles.
package fromopenapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

// FileName is the file that is written, unless the caller names another.
const FileName = "api.go"

// A File is the Go source that was written for a document.
type File struct {
	Path  string
	Notes []Note
}

// A Note says what the source does not express. It is also a comment there.
type Note struct {
	Line int
	Text string
}

// Write translates the document at source, which is a file or an HTTP URL. The
// target is a folder or a Go file. The interfaces call service, which is the
// folder's name if it is empty.
//
// Write never replaces a file that has other content.
func Write(ctx context.Context, source, target, service string) (File, error) {
	path := target
	if filepath.Ext(target) != ".go" {
		path = filepath.Join(target, FileName)
	}
	if name := filepath.Base(path); name == gen.FileName || strings.HasSuffix(name, "_test.go") {
		return File{}, fmt.Errorf("virga gen does not read interfaces from %s; name another file", name)
	}
	pkg, err := readPackage(path, service)
	if err != nil {
		return File{}, err
	}
	doc, err := load(ctx, source)
	if err != nil {
		return File{}, err
	}
	text, err := translate(doc, pkg)
	if err != nil {
		return File{}, err
	}
	return File{Path: path, Notes: notesIn(text)}, create(path, text)
}

// A goPackage is the package that a document is translated for.
type goPackage struct {
	name     string
	service  string
	declared []string // the names in its other files
}

var (
	serviceName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	notPackageName = regexp.MustCompile(`[^a-z0-9]+`)
)

// readPackage describes the package of the file at path, which need not exist.
func readPackage(path, service string) (goPackage, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return goPackage{}, err
	}
	pkg := goPackage{service: cmp.Or(service, filepath.Base(dir))}
	if !serviceName.MatchString(pkg.service) {
		return pkg, fmt.Errorf("%q cannot be a service's name; pass --service with letters, digits, dots and dashes", pkg.service)
	}
	pkg.name = notPackageName.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "")
	if !token.IsIdentifier(pkg.name) {
		pkg.name = "api"
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return pkg, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if name == filepath.Base(path) || name == gen.FileName || strings.HasSuffix(name, "_test.go") {
			continue
		}
		if built, _ := build.Default.MatchFile(dir, name); !built || filepath.Ext(name) != ".go" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return pkg, err
		}
		pkg.name = file.Name.Name
		pkg.declared = append(pkg.declared, declaredIn(file)...)
	}
	return pkg, nil
}

func declaredIn(file *ast.File) (names []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.File, *ast.GenDecl:
			return true
		case *ast.FuncDecl:
			if node.Recv == nil {
				names = append(names, node.Name.Name)
			}
		case *ast.TypeSpec:
			names = append(names, node.Name.Name)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names = append(names, name.Name)
			}
		}
		return false
	})
	return names
}

func create(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		// Git may have checked the file out with CRLF.
		if current, _ := os.ReadFile(path); bytes.Equal(bytes.ReplaceAll(current, []byte("\r\n"), []byte("\n")), text) {
			return nil
		}
		return fmt.Errorf("%s exists and will not be overwritten; remove it, or name another folder or Go file", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
