package gen

import (
	"go/ast"
	"slices"
	"strings"
)

// levelsOf returns the directives of a method, and then those of each interface around it.
func (g *generator) levelsOf(src *source, fn member) [][]directive {
	field := g.declaration(src, fn)
	levels := [][]directive{directivesIn(field.Doc, field.Comment)}
	for _, holder := range fn.holders {
		levels = append(levels, directivesIn(g.declaration(src, holder).Doc))
	}
	return levels
}

// accessOf returns the public, scope and role directives of the first level that has any.
func accessOf(levels ...[]directive) (access []string) {
	for _, directives := range levels {
		for _, d := range directives {
			if d.name == "public" || d.name == "scope" || d.name == "role" {
				access = append(access, strings.Join(append([]string{d.name}, d.args...), " "))
			}
		}
		if access != nil {
			break
		}
	}
	return access
}

func restricts(access []string) bool { return access != nil && access[0] != "public" }

// checkAccessIsKept reports a method that could lose a scope or a role on its way into
// the interface. One with directives of its own has been decided on.
func (g *generator) checkAccessIsKept(src *source, m *method, fn member, levels [][]directive) {
	if accessOf(levels[0]) != nil {
		return
	}
	for _, other := range fn.repeats {
		if access := accessOf(g.levelsOf(src, other)...); restricts(access) && !slices.Equal(access, accessOf(levels...)) {
			g.mistake(m.pos, "the interface has %s twice, once with //virga:%s; give it a public, scope or role directive of its own", m.Name, access[0])
			return
		}
	}
	// After "type A B", go/types does not say that A came from B.
	for _, holder := range fn.holders {
		if _, isLiteral := g.declaration(src, holder).Type.(*ast.InterfaceType); !isLiteral && g.restrictsAnInterface() {
			g.mistake(m.pos, "%s comes through %s, which is defined by another interface and so loses its scopes and roles; embed that one", m.Name, holder.Name())
			return
		}
	}
}

// restrictsAnInterface reports whether a type that has been read has a scope or a role.
func (g *generator) restrictsAnInterface() bool {
	for _, declared := range g.declared {
		for _, field := range declared {
			if _, isType := field.Type.(*ast.InterfaceType); isType && restricts(accessOf(directivesIn(field.Doc))) {
				return true
			}
		}
	}
	return false
}
