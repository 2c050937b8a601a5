package ant_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/virga/virga/internal/spring/ant"
)

func TestTemplateCaptures(t *testing.T) {
	for _, c := range []struct{ pattern, path, want string }{
		{"/a/{x}", "/a/b%20c;v=1", "[{x b c }] true"},
		{"/a/{x}", "/a/", "[] false"},
		{`/{x:(\d)+}-{y}.json`, "/12-b.json", "[{x 12 } {y b }] true"},
		{`/{x:[^/]{2}}`, "/ab", "[{x ab }] true"},
		{"/a/{*x}", "/a/b%20c/d", "[{x /b c/d /b%20c/d}] true"},
		{"/a/{*x}", "/a", "[{x  }] true"},
		{"/**/{x}/z", "/a/b/c/z", "[{x c }] true"},
		{"/a/", "/a", "[] false"},
	} {
		template, err := ant.CompilePath(c.pattern, true)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(template.Match(c.path, nil)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// A gateway finds routes by their outlines, so it would miss a path that an outline left out.
func TestAnOutlineMatchesAllThatItsTemplateDoes(t *testing.T) {
	random, matched := rand.New(rand.NewPCG(1, 2)), 0
	build := func(parts ...string) (s string) {
		for range 1 + random.IntN(3) {
			s += "/" + parts[random.IntN(len(parts))]
		}
		return s
	}
	for range 5000 {
		pattern, path := build("a", "b", "*", "**", "{x}", "{*x}", "a*", "{x:b?}", ""), build("a", "b", "ab", "")
		template, err := ant.CompilePath(pattern, random.IntN(2) == 0)
		if err != nil {
			continue
		}
		if _, ok := template.Match(path, nil); ok {
			if matched++; !template.Outline().Match(path) {
				t.Fatalf("%s matches %s, but %s does not", pattern, path, template.Outline())
			}
		}
	}
	if matched < 500 {
		t.Errorf("only %d paths matched", matched)
	}
}
