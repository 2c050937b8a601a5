package ant

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func compile(t testing.TB, pattern string, sep byte) *Pattern {
	t.Helper()
	p, err := Compile(pattern, sep)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern string
		sep     byte
		yes, no string
	}{
		{"/a/**", '/', "/a /a/ /a/b/c //a//b", "/ab a/b /A /"},
		{"/a/*", '/', "/a/b /a/", "/a /a/b/ /a/b/c"},
		{"/a/b/", '/', "/a/b/", "/a/b"},
		{"/", '/', "/ //", "/a"},
		{"/**", '/', "/ /a/b", "a"},
		{"/**/admin/**", '/', "/admin /o/admin/x /admin/admin", "/administer /o"},
		{"/**/a/b", '/', "/a/a/b /a/b/a/b /a/b/", "/a/b/a /a"},
		{"/t?st", '/', "/test /tést", "/tst /teest"},
		{"/img*/*.png", '/', "/img/.png /imgs/a.png.png", "/im/a.png /img/a.pngx"},
		{"/u/{id}", '/', "/u/7", "/u/ /u/7/8"},
		{`/u/v{id:\d{2}|x}.json`, '/', "/u/v12.json /u/vx.json", "/u/v1.json /u/v12xjson /u/v12"},
		{"shop:**", ':', "shop shop:8080:ab", "shops:1"},
		{"shop-*:80??:**", ':', "shop-a:8080:x", "shop-a:dev:8080:x"},
	} {
		p := compile(t, c.pattern, c.sep)
		for want, list := range map[bool]string{true: c.yes, false: c.no} {
			for s := range strings.FieldsSeq(list) {
				if p.Match(s) != want {
					t.Errorf("%q matches %q: want %v", c.pattern, s, want)
				}
			}
		}
	}
}

func TestMalformedVariables(t *testing.T) {
	for _, pattern := range []string{"/a/{id", "/a/{id:(}", "/{a/b}"} {
		if _, err := Compile(pattern, '/'); err == nil || !strings.Contains(err.Error(), pattern) {
			t.Errorf("Compile(%q): %v, want an error naming the pattern", pattern, err)
		}
	}
}

func TestAgreesWithRegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	join := func(parts ...string) (s string) {
		for range 1 + rng.IntN(5) {
			s += "/" + parts[rng.IntN(len(parts))]
		}
		return s
	}
	toRegexp := strings.NewReplacer("/**", "(/[^/]+)*", "*", "[^/]*", "?", "[^/]")
	for range 1000 {
		pattern := join("a", "b", "**", "**", "*", "a*", "*a*b", "?", "?b*")
		p, re := compile(t, pattern, '/'), regexp.MustCompile("^"+toRegexp.Replace(pattern)+"$")
		for range 20 {
			if s := join("a", "b", "ab", "aab", "é", "ébab"); p.Match(s) != re.MatchString(s) {
				t.Fatalf("%q on %q: got %v", pattern, s, p.Match(s))
			}
		}
	}
}

func TestManyWildcardsFinishWithoutAllocating(t *testing.T) {
	p := compile(t, strings.Repeat("/**/"+strings.Repeat("*a", 20), 20)+"/b", '/')
	s := strings.Repeat("/"+strings.Repeat("a", 40), 100)
	if n := testing.AllocsPerRun(5, func() {
		if p.Match(s) {
			t.Error("matched")
		}
	}); n != 0 {
		t.Errorf("%v allocations a match", n)
	}
}

func FuzzMatch(f *testing.F) {
	f.Add(`/a/**/{b:\d+}/c?*`, "/a/x/1/cd")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		p, err := Compile(pattern, '/')
		if err != nil || !p.Match(s) {
			return
		}
		for _, seg := range p.Segments() {
			if seg.Kind != Literal {
				break
			}
			var text string
			if text, s = Next(s, '/'); text != seg.Text {
				t.Fatalf("a match of %q has %q where %q belongs", pattern, text, seg.Text)
			}
		}
	})
}
