package ant

import (
	"math/rand/v2"
	"testing"
)

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		p, q string
		want bool
	}{
		{"/a/**", "/a/b/**", true}, {"/a/**", "/a", true}, {"/a/**", "/a/*", true}, {"/*/b/**", "/a/b/c", true},
		{"/a/*", "/a/{id}", true}, {"/a*/**", "/ab*/c", true}, {"/**/admin/**", "/a/admin/**", true},
		{"/a/b/**", "/a/**", false}, {"/a/*", "/a/**", false}, {"/a/**", "/ab/**", false},
		{"/a/{id:[0-9]+}", "/a/{id}", false}, {"/a/{id}", "/a/*", false}, {"/a/b", "/a/b/", false},
	} {
		p, _ := Compile(c.p, '/')
		q, _ := Compile(c.q, '/')
		if got := p.Covers(q); got != c.want {
			t.Errorf("%s covers %s: got %v", c.p, c.q, got)
		}
	}
}

func TestWhatIsCoveredIsMatched(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(segments ...string) (s string) {
		for range 1 + random.IntN(3) {
			s += "/" + segments[random.IntN(len(segments))]
		}
		return s + []string{"", "", "", "/"}[random.IntN(4)]
	}
	pattern := func() *Pattern {
		p, _ := Compile(draw("a", "b", "*", "**", "a*", "?", "{x}", "{x:b+}"), '/')
		return p
	}
	covered := 0
	for range 5000 {
		p, q := pattern(), pattern()
		if !p.Covers(q) {
			continue
		}
		covered++
		for range 100 {
			if s := draw("a", "b", "ab", "bb"); q.Match(s) && !p.Match(s) {
				t.Fatalf("%s is said to cover %s, but misses %s", p, q, s)
			}
		}
	}
	if covered < 100 {
		t.Errorf("only %d pairs were tried", covered)
	}
}
