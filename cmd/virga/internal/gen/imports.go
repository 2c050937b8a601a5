package gen

import (
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// locals are the variables of generated code, which would hide an import.
var locals = []string{"args", "c", "cause", "ctx", "err", "fallback", "impl", "mux", "opts", "p", "r", "target", "typed", "v"}

// imports assigns a name to each package that a generated file uses, on first
// use.
type imports struct {
	local *types.Package
	names map[string]string // by path
	specs map[string]string // by path
}

// use returns the name by which the file knows a package.
func (im *imports) use(importPath, name string) string {
	if known, ok := im.names[importPath]; ok {
		return known
	}
	alias := name
	if !im.free(alias) {
		alias = path.Base(path.Dir(importPath)) + name
	}
	for n := 2; !im.free(alias); n++ {
		alias = name + strconv.Itoa(n)
	}
	im.names[importPath], im.specs[importPath] = alias, strconv.Quote(importPath)
	if alias != name || name != path.Base(importPath) {
		im.specs[importPath] = alias + " " + im.specs[importPath]
	}
	return alias
}

func (im *imports) free(name string) bool {
	return token.IsIdentifier(name) && im.local.Scope().Lookup(name) == nil &&
		!slices.Contains(locals, name) && !slices.Contains(slices.Collect(maps.Values(im.names)), name)
}

// pkg is like use, for a package that is named after its path.
func (im *imports) pkg(importPath string) string { return im.use(importPath, path.Base(importPath)) }

func (im *imports) typ(t types.Type) string {
	if t == nil {
		return "struct{}"
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p.Path() == im.local.Path() {
			return ""
		}
		return im.use(p.Path(), p.Name())
	})
}

// block returns the import declaration, with the standard library first.
func (im *imports) block() string {
	var std, other strings.Builder
	for _, importPath := range slices.Sorted(maps.Keys(im.specs)) {
		group := &std
		root, _, _ := strings.Cut(importPath, "/")
		if localRoot, _, _ := strings.Cut(im.local.Path(), "/"); strings.Contains(root, ".") || root == localRoot {
			group = &other
		}
		fmt.Fprintln(group, im.specs[importPath])
	}
	return "import (\n" + std.String() + "\n" + other.String() + ")\n"
}
