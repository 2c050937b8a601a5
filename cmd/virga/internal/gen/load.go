package gen

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A source is a package as it is without its generated file. It need not
// compile: code that uses the generated names, for one, will not.
type source struct {
	dir    string
	path   string
	files  []*ast.File // none if the package has no directives
	types  *types.Package
	errors []types.Error

	// otherBuild means that build constraints exclude the generated file, and so may
	// also exclude the interfaces that it came from.
	otherBuild bool
}

// load reads the packages that pattern names.
func (g *generator) load(pattern string) ([]*source, error) {
	dir, query := pattern, "."
	if filepath.Base(pattern) == "..." {
		dir, query = filepath.Dir(pattern), "./..."
	}
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	listed, err := g.list(dir, packages.NeedFiles, query)
	if err != nil {
		return nil, err
	}

	var sources []*source
	imports := map[string]bool{}
	for _, pkg := range listed {
		if len(pkg.GoFiles) == 0 {
			if len(pkg.Errors) > 0 && query == "." {
				return nil, errors.New(pkg.Errors[0].Msg)
			}
			continue
		}
		src := &source{dir: filepath.Dir(pkg.GoFiles[0]), path: pkg.PkgPath}
		src.otherBuild = slices.Contains(pkg.IgnoredFiles, filepath.Join(src.dir, FileName))
		if src.files, err = g.parse(pkg.GoFiles, true); err != nil {
			return nil, err
		}
		for _, file := range src.files {
			for _, spec := range file.Imports {
				path, _ := strconv.Unquote(spec.Path.Value)
				imports[path] = true
			}
		}
		sources = append(sources, src)
	}
	delete(imports, "C")

	imported := importer{}
	if len(imports) > 0 {
		if listed, err = g.list(dir, packages.NeedImports|packages.NeedTypes, slices.Sorted(maps.Keys(imports))...); err != nil {
			return nil, err
		}
		for _, pkg := range listed {
			imported[pkg.PkgPath] = pkg
		}
	}
	for _, src := range sources {
		src.check(g.fset, imported)
	}
	return sources, nil
}

func (g *generator) list(dir string, mode packages.LoadMode, patterns ...string) ([]*packages.Package, error) {
	listed, err := packages.Load(&packages.Config{Context: g.ctx, Env: g.env, Dir: dir, Fset: g.fset, Mode: packages.NeedName | mode}, patterns...)
	if g.ctx.Err() != nil {
		return nil, g.ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("listing the packages in %s: %s", dir, strings.TrimSpace(err.Error()))
	}
	return listed, nil
}

// parse returns the hand-written files among paths. With onlyAnnotated, it returns none
// if not one of them holds a directive.
func (g *generator) parse(paths []string, onlyAnnotated bool) ([]*ast.File, error) {
	texts := map[string][]byte{}
	annotated := false
	for _, path := range paths {
		if filepath.Base(path) == FileName {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		texts[path] = text
		annotated = annotated || bytes.Contains(text, []byte("//virga:")) || bytes.Contains(text, []byte("// virga:"))
	}
	if onlyAnnotated && !annotated {
		return nil, nil
	}
	var files []*ast.File
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		file, err := parser.ParseFile(g.fset, path, texts[path], parser.ParseComments|parser.SkipObjectResolution)
		if list, ok := errors.AsType[scanner.ErrorList](err); ok {
			g.mistakeAt(list[0].Pos, list[0].Msg)
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (src *source) check(fset *token.FileSet, imported importer) {
	config := types.Config{
		Importer:         imported,
		IgnoreFuncBodies: true,
		FakeImportC:      true,
		Error: func(err error) {
			if e, ok := errors.AsType[types.Error](err); ok {
				src.errors = append(src.errors, e)
			}
		},
	}
	// The errors matter only if they reach a signature, which is seen later.
	src.types, _ = config.Check(src.path, fset, src.files, nil)
}

// whyInvalid explains an invalid type in node: by an error there, or else by a
// failed import, or else by whatever went wrong first.
func (src *source) whyInvalid(node ast.Node) string {
	for _, relevant := range []func(types.Error) bool{
		func(e types.Error) bool { return node.Pos() <= e.Pos && e.Pos < node.End() },
		func(e types.Error) bool { return strings.HasPrefix(e.Msg, "could not import") },
		func(types.Error) bool { return true },
	} {
		if i := slices.IndexFunc(src.errors, relevant); i >= 0 {
			return src.errors[i].Msg
		}
	}
	return "a package that it comes from does not compile"
}

type importer map[string]*packages.Package

func (m importer) Import(path string) (*types.Package, error) {
	pkg := m[path]
	switch {
	case pkg != nil && pkg.Types != nil && pkg.Name != "":
		return pkg.Types, nil
	case pkg != nil && len(pkg.Errors) > 0:
		return nil, errors.New(strings.Join(strings.Fields(pkg.Errors[0].Msg), " "))
	}
	return nil, errors.New("no such package")
}
