package servers

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/virga/virga/internal/test/gittest"
)

// A generator makes random configuration files.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) digits(alphabet string) string {
	text := make([]byte, 1+g.IntN(4))
	for i := range text {
		text[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(text)
}

// plain returns a text that is a number, boolean, date or null in some version
// of YAML, or nearly so.
func (g generator) plain() string {
	const decimal = "00123456789_"
	sign, whole := g.pick("", "", "", "-", "+"), g.pick("0", "1", "7", "9")+g.digits(decimal)
	switch g.IntN(8) {
	case 0:
		return g.pick("off", "Off", "OFF", "oFF", "on", "ON", "yes", "Yes", "no", "NO", "y", "n", "true", "True", "FALSE", "tRUE")
	case 1:
		return g.pick("~", "null", "Null", "nULL", ".inf", "-.Inf", "+.INF", ".nan", ".NaN", "-.nan", "Infinity", "=", "1.2.3", "10s")
	case 2:
		return g.pick("2001-12-14", "2001-1-2", "2001-12-14T21:59:43.10-05:00", "2001-12-14 21:59:43", "10_000", "010", "1e3", "1.10",
			"2147483648", "9007199254740993", "123456789012345678901234567890", "52:54:00:12:34:56:01")
	case 3:
		return sign + whole
	case 4:
		return sign + g.pick("0x", "0X", "0b", "0o", "0") + g.digits(g.pick("01_", "01234567", "0189aF_"))
	case 5:
		return sign + g.pick(whole, "0", "") + "." + g.pick("0", "5") + g.digits(decimal) + g.pick("", "", "e3", "E+2", "e-7")
	case 6:
		return sign + whole + g.pick(".", "e3", "E-4", "e", ".e2")
	}
	return sign + g.pick(whole, "1", "12") + ":" + g.pick("30", "5", "60", "07:59") + g.pick("", "", ".5", ".")
}

func (g generator) scalar() string {
	return fmt.Sprintf(g.pick("%s", "%s", "%s", "%s", "%s", "'%s'", `"%s"`, "!!str %s"), g.plain())
}

// yamlDocument uses few keys, so that documents override each other.
func (g generator) yamlDocument(typedKeys bool) string {
	var b strings.Builder
	for _, i := range g.Perm(12)[:6] {
		fmt.Fprintf(&b, "k%d: %s\n", i, g.scalar())
	}
	fmt.Fprintf(&b, "nested:\n  %s:\n    v: %s\n", g.pick("a", "b"), g.scalar())
	fmt.Fprintf(&b, "%s:\n", g.pick("list", "other"))
	for range 1 + g.IntN(3) {
		fmt.Fprintf(&b, "  - %s%s\n", g.pick("", "", "name: ", "- "), g.scalar())
	}
	fmt.Fprintf(&b, "base: &base\n  v: %s\ncopy:\n  <<: *base\n  w: %s\n", g.scalar(), g.scalar())
	if typedKeys {
		for i := range 4 {
			fmt.Fprintf(&b, "m%d:\n  %s: v\n", i, g.scalar())
		}
		fmt.Fprintf(&b, "%s: top\nempty: []\nfilled: a${base.v}\n", g.scalar())
	}
	return b.String()
}

func (g generator) file(name string, typedKeys bool) string {
	documents := make([]string, 1+g.IntN(3))
	separator, selector := "---\n", "spring.config.activate.on-profile: '%s'\n"
	for i := range documents {
		documents[i] = g.yamlDocument(typedKeys)
		if strings.HasSuffix(name, ".properties") {
			separator, selector = "#---\n", "spring.config.activate.on-profile=%s\n"
			documents[i] = fmt.Sprintf("k%d=%s\nlist[0]=%s\n", g.IntN(12), g.plain(), g.pick("off", "010"))
		}
		if i > 0 && g.IntN(4) > 0 {
			documents[i] += fmt.Sprintf(selector, g.pick("dev", "db", "default", "!dev", "dev & db", "dev | prod", "prod,db"))
		}
	}
	return strings.Join(documents, separator)
}

// linked adds an application whose files import others and activate profiles.
func (g generator) linked(files gittest.Files, name string) {
	target := func() string {
		return g.pick("", "optional:") + name + g.pick("a.yml", "b.yml", "c.yml", "a-dev.yml", "missing.yml", "dir/", "dir/d.yml")
	}
	for _, stem := range []string{name, name + "a", name + "b", name + "c", name + "dir/application", name + "dir/d"} {
		for _, profile := range []string{"", "-dev", "-db", "-prod", "-extra", "-more"} {
			if stem+profile != name && g.IntN(3) == 0 {
				continue
			}
			var b strings.Builder
			for i := range 1 + g.IntN(2) {
				fmt.Fprintf(&b, "---\nk%d: %s%s#%d\n", g.IntN(4), stem, profile, i)
				if (stem+profile == name || g.IntN(3) == 0) && !strings.Contains(stem, "/") {
					fmt.Fprintf(&b, "spring.config.import: %s\n", g.pick(target(), target()+","+target(), "['"+target()+"', '"+target()+"']"))
				}
				// Spring lets only documents that need no profile activate others.
				if i > 0 && g.IntN(2) == 0 {
					fmt.Fprintf(&b, "spring.config.activate.on-profile: '%s'\n", g.pick("dev", "!db", "extra"))
				} else if stem+profile == name {
					fmt.Fprintf(&b, "spring.profiles.%s: %s\n", g.pick("include", "group.dev", "group.db", "group.extra"), g.pick("extra", "more", "prod,extra", "[more, db]"))
				}
			}
			files[stem+profile+".yml"] = b.String()
		}
	}
}

// application adds some of the files that an application may have.
func (g generator) application(files gittest.Files, name string, typedKeys bool) {
	for _, dir := range []string{"", "sub/"} {
		for _, profile := range []string{"", "-default", "-dev", "-db", "-prod"} {
			for _, ext := range []string{".yml", ".yaml", ".properties"} {
				if file := dir + name + profile + ext; g.IntN(5) == 0 {
					files[file] = g.file(file, typedKeys)
				}
			}
		}
	}
}
