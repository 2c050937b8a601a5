package gateway

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/ant"
)

// An index finds the first of many patterns that matches a path, without trying
// those whose segments before any ** already rule them out.
type index struct {
	patterns []*ant.Pattern
	root     node
}

type node struct {
	literal  map[string]*node
	wildcard *node
	// here holds, in order, the patterns that end at this node or go on with **.
	here []int
}

const noMatch = math.MaxInt

// compilePattern compiles a pattern, and fails if no request could match it.
func compilePattern(pattern string) (*ant.Pattern, error) {
	if pattern == "" {
		return nil, errors.New("the pattern is empty")
	}
	if !strings.HasPrefix(pattern, "/") {
		pattern = "/" + pattern
	}
	p, err := ant.Compile(ant.ExpandRest(pattern), '/')
	if err != nil {
		return nil, err
	}
	for _, s := range p.Segments() {
		if s.Text == "." || s.Text == ".." {
			return nil, fmt.Errorf("%q has a dot segment, which no request may have", pattern)
		}
		if s.Kind == ant.Literal && unescape(s.Text) != s.Text && !strings.Contains(s.Text, "%2F") {
			return nil, fmt.Errorf("%q is percent-encoded; write it decoded", pattern)
		}
	}
	return p, nil
}

func newIndex(patterns []string) (*index, error) {
	x := new(index)
	for _, pattern := range patterns {
		p, err := compilePattern(pattern)
		if err != nil {
			return nil, err
		}
		x.add(p)
	}
	return x, nil
}

func (x *index) add(p *ant.Pattern) {
	n := &x.root
	for _, s := range p.Segments() {
		if s.Kind == ant.Many {
			break
		}
		n = n.child(s)
	}
	n.here = append(n.here, len(x.patterns))
	x.patterns = append(x.patterns, p)
}

func (n *node) child(s ant.Segment) *node {
	if s.Kind != ant.Literal {
		if n.wildcard == nil {
			n.wildcard = new(node)
		}
		return n.wildcard
	}
	if n.literal == nil {
		n.literal = map[string]*node{}
	}
	if n.literal[s.Text] == nil {
		n.literal[s.Text] = new(node)
	}
	return n.literal[s.Text]
}

// first returns the position of the first pattern, at or after from, that
// matches path, or noMatch.
func (x *index) first(path string, from int) int {
	return x.search(&x.root, path, path, from, noMatch)
}

func (x *index) search(n *node, path, rest string, from, best int) int {
	if segment, rest := ant.Next(rest, '/'); n.literal != nil || n.wildcard != nil {
		if next := n.literal[segment]; next != nil {
			best = x.search(next, path, rest, from, best)
		}
		// Even with no segment left, since /a/* matches /a/.
		if n.wildcard != nil {
			best = x.search(n.wildcard, path, rest, from, best)
		}
	}
	here := n.here
	if from > 0 {
		start, _ := slices.BinarySearch(here, from)
		here = here[start:]
	}
	for _, i := range here {
		if i >= best {
			break
		}
		if x.patterns[i].Match(path) {
			return i
		}
	}
	return best
}

// firstIgnoringSlash is like first, but also tries the path without its final slash. It is
// for access rules, since many servers treat /admin/ as /admin.
func (x *index) firstIgnoringSlash(path string, from int) int {
	i := x.first(path, from)
	if trimmed, ok := strings.CutSuffix(path, "/"); ok && trimmed != "" {
		i = min(i, x.first(trimmed, from))
	}
	return i
}

func (x *index) matchesAny(readings []string) bool {
	return len(x.patterns) > 0 && slices.ContainsFunc(readings, func(path string) bool { return x.firstIgnoringSlash(path, 0) != noMatch })
}

func (x *index) matchesAll(readings []string) bool {
	return !slices.ContainsFunc(readings, func(path string) bool { return x.firstIgnoringSlash(path, 0) == noMatch })
}
