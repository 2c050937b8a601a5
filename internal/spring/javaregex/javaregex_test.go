package javaregex_test

import (
	"testing"

	"github.com/virga/virga/internal/spring/javaregex"
)

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		expr, text string
		want       bool
	}{
		{"a|b", "ab", false},
		{"a.", "a\r", false},
		{"(?s)a.", "a\r", true},
		{"(?s:.).", "\n\n", false},
		{"((?s).).", "\n\n", false},
		{"[.]", "a", false},
		{"[].]+", "].", true},
		{`\s[\s]\S`, "\v\va", true},
		{`\p{Alpha}[\P{Digit}]\p{L}`, "abé", true},
		{`\u00e9`, "é", true},
		{`\Q[a.\E.`, "[a.b", true},
		{"(?iu)A", "a", true},
	} {
		re, err := javaregex.Compile(c.expr)
		if err != nil || re.MatchString(c.text) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestRefuses(t *testing.T) {
	for _, expr := range []string{"(?=a)", "(?<!a)b", `(a)\1`, `\12`, "a++", "(?>a)", "[a[b]]", "[[:alpha:]]", "[a&&b]", "(?U)a", "(?x)a", `\v`, `\h`, `a\Z`, "a)|(b"} {
		if _, err := javaregex.Compile(expr); err == nil {
			t.Errorf("%s is accepted", expr)
		}
	}
}

func TestReplace(t *testing.T) {
	for _, c := range []struct{ expr, replacement, text, want string }{
		{"(a)", "$1x$10", "bab", "baxa0b"},
		{"(?<n>a)|b", `${n}\$`, "ab", "a$$"},
		{"a*", "-", "baac", "-b--c-"},
		{"(.*)", "<$1>", "é", "<é><>"},
		{"^a*", "-", "aab", "-b"},
	} {
		r, err := javaregex.NewReplacer(c.expr, c.replacement)
		if err != nil {
			t.Fatal(err)
		}
		if got := r.Replace(c.text); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	for _, replacement := range []string{"$", "$2", "${other}", "$x", `\`} {
		if _, err := javaregex.NewReplacer("(a)", replacement); err == nil {
			t.Errorf("%s is accepted", replacement)
		}
	}
}

func FuzzReplace(f *testing.F) {
	f.Add(`(?s)(?<a>[^]\s]*)\Q.`, "${a}$1", "a b.")
	f.Fuzz(func(t *testing.T, expr, replacement, text string) {
		if r, err := javaregex.NewReplacer(expr, replacement); err == nil {
			r.Replace(text)
		}
		if same, err := javaregex.NewReplacer(expr, "$0"); err == nil && same.Replace(text) != text {
			t.Errorf("replacing each match with itself gives %q", same.Replace(text))
		}
	})
}
