package gen

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

// A directive is a comment such as "//virga:route GET /get/{id}".
type directive struct {
	pos  token.Pos
	name string
	text string // all after the name
	args []string
}

var (
	placeDirectives = []string{"query", "header", "form", "file", "body"}
	// sharedDirectives may also stand above an interface, for all its methods.
	sharedDirectives = []string{"errors", "public", "scope", "role"}
	directiveNames   = slices.Concat([]string{"client", "route"}, placeDirectives,
		[]string{"default", "validate", "pattern", "sort", "produces"}, sharedDirectives)
)

func parseDirective(c *ast.Comment) (directive, bool) {
	text, ok := strings.CutPrefix(c.Text, "//virga:")
	if !ok {
		return directive{}, false
	}
	text, _, _ = strings.Cut(text, " // ") // drop a trailing comment
	d := directive{pos: c.Pos()}
	if words := strings.Fields(text); len(words) > 0 {
		d.name, d.args = words[0], words[1:]
		d.text = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(text), d.name))
	}
	return d, true
}

func directivesIn(groups ...*ast.CommentGroup) []directive {
	var found []directive
	for _, group := range groups {
		if group == nil {
			continue
		}
		for _, c := range group.List {
			if d, ok := parseDirective(c); ok {
				found = append(found, d)
			}
		}
	}
	return found
}

// An annotated is a type declaration with a //virga:client directive.
type annotated struct {
	file   *ast.File
	spec   *ast.TypeSpec
	client directive
}

// findAnnotated returns the annotated types in file, and reports the directives
// that would have no effect.
func (g *generator) findAnnotated(file *ast.File) []annotated {
	var found []annotated
	placed := map[token.Pos]bool{}
	for _, decl := range file.Decls {
		decl, ok := decl.(*ast.GenDecl)
		if !ok || decl.Tok != token.TYPE {
			continue
		}
		for _, spec := range decl.Specs {
			spec := spec.(*ast.TypeSpec)
			doc := typeDoc(decl, spec)
			for _, d := range directivesIn(doc) {
				_, isInterface := spec.Type.(*ast.InterfaceType)
				placed[d.pos] = isInterface && slices.Contains(sharedDirectives, d.name)
			}
			clients := slices.DeleteFunc(directivesIn(doc), func(d directive) bool { return d.name != "client" })
			for i, d := range clients {
				placed[d.pos] = true
				if i == 0 {
					found = append(found, annotated{file, spec, d})
				} else {
					g.mistake(d.pos, "%s has a second //virga:client directive", spec.Name)
				}
			}
		}
	}
	for node := range ast.Preorder(file) {
		if iface, ok := node.(*ast.InterfaceType); ok {
			for _, field := range iface.Methods.List {
				for _, d := range directivesIn(field.Doc, field.Comment) {
					placed[d.pos] = d.name != "client" && field.Names != nil
				}
			}
		}
	}
	for _, group := range file.Comments {
		for _, c := range group.List {
			g.checkComment(c, placed[c.Pos()])
		}
	}
	return found
}

func typeDoc(decl *ast.GenDecl, spec *ast.TypeSpec) *ast.CommentGroup {
	if spec.Doc == nil && len(decl.Specs) == 1 {
		return decl.Doc
	}
	return spec.Doc
}

func (g *generator) checkComment(c *ast.Comment, placed bool) {
	d, ok := parseDirective(c)
	switch {
	case !ok:
		text, spaced := strings.CutPrefix(c.Text, "// virga:")
		if name, _, _ := strings.Cut(text, " "); spaced && slices.Contains(directiveNames, name) {
			g.mistake(c.Pos(), "a directive has no space after the slashes: write //virga:%s", name)
		}
	case !slices.Contains(directiveNames, d.name):
		g.mistake(d.pos, "unknown directive //virga:%s; the directives are %s", d.name, strings.Join(directiveNames, ", "))
	case placed:
	case d.name == "client":
		g.mistake(d.pos, "//virga:client must be directly above a top-level interface type")
	default:
		g.mistake(d.pos, "//virga:%s must be directly above a method of an interface", d.name)
	}
}
