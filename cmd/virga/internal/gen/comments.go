package gen

import (
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/packages"
)

// declarations finds the comments of a package's types, fields and interface methods.
// Compiled packages keep the file and line of each, but no comments.
type declarations map[declarationKey]*ast.Field

type declarationKey struct {
	file, name string
	line       int
}

func (g *generator) key(name string, pos token.Pos) declarationKey {
	at := g.fset.Position(pos)
	return declarationKey{filepath.Base(at.Filename), name, at.Line}
}

func (g *generator) index(files []*ast.File) declarations {
	found := declarations{}
	add := func(field *ast.Field) {
		for _, name := range field.Names {
			found[g.key(name.Name, name.Pos())] = field
		}
	}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.InterfaceType:
				addAll(node.Methods, add)
			case *ast.StructType:
				addAll(node.Fields, add)
			case *ast.GenDecl:
				for _, spec := range node.Specs {
					if spec, ok := spec.(*ast.TypeSpec); ok {
						add(&ast.Field{Doc: typeDoc(node, spec), Names: []*ast.Ident{spec.Name}, Type: spec.Type})
					}
				}
			}
		}
	}
	return found
}

func addAll(fields *ast.FieldList, add func(*ast.Field)) {
	for _, field := range fields.List {
		add(field)
	}
}

// declaration returns the syntax of obj, which is empty if it has none.
func (g *generator) declaration(src *source, obj types.Object) *ast.Field {
	if obj.Pkg() == nil { // the built-in type error, or its method
		return new(ast.Field)
	}
	path := obj.Pkg().Path()
	if _, ok := g.declared[path]; !ok {
		var files []*ast.File
		listed, err := g.list(src.dir, packages.NeedFiles, path)
		if err == nil && len(listed) > 0 {
			files, err = g.parse(listed[0].GoFiles, false)
		}
		if err != nil {
			g.mistake(src.files[0].Package, "reading the comments of %s: %v", path, err)
		}
		g.declared[path] = g.index(files)
	}
	if field := g.declared[path][g.key(obj.Name(), obj.Pos())]; field != nil {
		return field
	}
	return new(ast.Field)
}

// docOf returns the comment above obj, or else the one after it, without directives.
func (g *generator) docOf(src *source, obj types.Object) string {
	field := g.declaration(src, obj)
	if field.Doc == nil {
		return strings.TrimSpace(field.Comment.Text())
	}
	return strings.TrimSpace(field.Doc.Text())
}
