package props

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func mustParse(t *testing.T, name, text string) []Document {
	t.Helper()
	docs, err := Parse(name, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return docs
}

// describe gives "key=value@line" for each property, and "|" between documents.
func describe(docs []Document) string {
	var all []string
	for _, doc := range docs {
		var parts []string
		for _, p := range doc.Properties {
			parts = append(parts, fmt.Sprintf("%s=%s@%d", p.Key, p.Value, p.Line))
		}
		all = append(all, strings.Join(parts, " "))
	}
	return strings.Join(all, " | ")
}

func TestParseHoweverTheFileWasSaved(t *testing.T) {
	for _, tt := range []struct{ name, text, want string }{
		{"nested.yml", "z:\n  B: 1\n  a.b: x\nl:\n- 1\n- n: 2\n  m: [3]\n", "z.B=1@2 z.a.b=x@3 l[0]=1@5 l[1].n=2@6 l[1].m[0]=3@7"},
		{"empties.yml", "a:\nb: ~\nc: []\nd: {}\ne: ''", "a=@1 b=@2 c=@3 e=@5"},
		{"keys.YAML", "m:\n  404: a\n  '[x.y/z]': b\n  on: c", "m[404]=a@2 m[x.y/z]=b@3 m.on=c@4"},
		{"twice.yml", "a.b: 1\nc: 2\na:\n  b: 3", "a.b=3@4 c=2@2"},
		{"documents.yml", "---\n# nothing\n---\na: 1\n---\na: 2\n---\n", "a=1@4 | a=2@6"},
		{"block.yml", "a: |\n  x\n  y\nb: 早安\u00a0Zürich", "a=x\ny\n@1 b=早安\u00a0Zürich@4"},
		{"merge.yml", "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  <<: [*a, *b]\n  x: 3", "a.x=1@1 a.y=1@1 b.y=2@2 b.z=2@2 c.y=1@1 c.z=2@2 c.x=3@5"},
		{"empty.yml", "", ""},
		{"forms.properties", "a=1\n b : 2 \nc 3\n! no\n# no \\\nd\ne==:", "a=1@1 b=2 @2 c=3@3 d=@6 e==:@7"},
		{"continued.properties", "a=1,\\\n   #2\nb=c:\\\\\nc=\\", "a=1,#2@1 b=c:\\@3 c=@4"},
		{"escapes.properties", `a\ b\:c=\u65e9安\t\ud83d\ude00\\ud83d ${x}`, "a b:c=早安\t😀\\ud83d ${x}@1"},
		{"list.properties", "l[]=a, b\nx=1\nx=2", "l[0]=a@1 l[1]=b@1 x=2@3"},
		{"documents.properties", "a=1\n#---\na=2\n!---\n# note\na=3\n# title\n#---\nb=4\n #---\nc=5", "a=1@1 | a=2@3 | a=3@6 b=4@9 c=5@11"},
	} {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tt.text)
		for saved, text := range map[string]string{
			"plain": tt.text, "BOM": "\ufeff" + tt.text, "CRLF": strings.ReplaceAll(tt.text, "\n", "\r\n"), "UTF-16": utf16,
		} {
			if got := describe(mustParse(t, tt.name, text)); got != tt.want {
				t.Errorf("%s, %s:\n got %q\nwant %q", tt.name, saved, got, tt.want)
			}
		}
	}
}

func TestCommentInALegacyEncodingIsHarmless(t *testing.T) {
	if got := describe(mustParse(t, "a.properties", "# Z\xfcrich\na=1")); got != "a=1@2" {
		t.Errorf("got %q", got)
	}
}

func TestScalarsKeepTheirDigits(t *testing.T) {
	for _, text := range []string{"00417", "2.10", "9007199254740993", "-1e3", "0x1F", "1_000", ".inf", "True", "NO", "2027-01-02", "12:30"} {
		if p := mustParse(t, "a.yml", "k: "+text)[0].Properties[0]; p.Value != text {
			t.Errorf("%s gave %+v", text, p)
		}
	}
}

func aliasBomb(level string) string {
	var text strings.Builder
	text.WriteString("l0: &l0 {a: 1}\n")
	for i := 1; i < 40; i++ {
		fmt.Fprintf(&text, "l%d: &l%[1]d "+level+"\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	return text.String()
}

func TestRefusalsNameTheCauseAndNoValue(t *testing.T) {
	for _, tt := range []struct{ name, text, want string }{
		{"a.yml", "a: 1\nb: 2\na: hunter2", `a.yml:3: duplicate key "a", first given on line 1`},
		{"a.yml", "x: 1\na:\n    b: 1\n    c: 2\n\n  d: 3\ne: 4\n", "a.yml:6: invalid YAML: did not find expected key; check the indentation"},
		{"a.yml", "a:\n\tb: 1", "a.yml:2: invalid YAML: found character"},
		{"a.yml", "v: @version@\nb: 1", "a.yml:1: invalid YAML"},
		{"a.yml", "a: 1\nb: \x01\nc: 1\n", "a.yml:2: invalid YAML: control characters"},
		{"a.yml", "a: 1\npassword: *hunter2\nb: 1\n", "a.yml:2: invalid YAML: an alias names no anchor"},
		{"a.yml", "a: 1\ninclude: *\nb: 1\n", "a.yml:2: invalid YAML: put a value that starts with *"},
		{"a.yml", "password: !hunter2", "a.yml:1: password: put a value that starts with !"},
		{"a.yml", "a: 1\npassword: {cipher}hunter2", "a.yml:2: invalid YAML: put a value that starts with {cipher}"},
		{"a.yml", "password=hunter2", `a.yml:1: expected "key: value"`},
		{"a.yml", "a: {{ name }}", "a.yml:1: a key must be text"},
		{"a.yml", "a: 1\nb: Z\xfcrich", "a.yml:2: the text is not UTF-8"},
		{"a.yml", "a:\n  port:\u00a08080", "a.yml:2: a no-break space"},
		{"a.yml", "a:\n  port:\u00a08080\n  b: 1", "a.yml:2: a no-break space"},
		{"a.yml", "a:\n\u00a0\u00a0port: 8080", "a.yml:2: a no-break space"},
		{"a.yml", "a:\n  <<: 1", "a.yml:2: << takes a mapping"},
		{"a.yml", "a: &a\n  b: *a", "an alias contains itself"},
		{"a.yml", "a: &a\n  <<: *a", "an alias contains itself"},
		{"a.yml", "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested more than 100 levels"},
		{"a.yml", aliasBomb("[%s]"), "more than the limit of 500000 keys"},
		{"a.yml", aliasBomb("{<<: [%s]}"), "aliases expand to more than the limit"},
		{"a.yml", "a: &a " + strings.Repeat("x", 1<<17) + "\nb: [" + strings.Repeat("*a,", 600) + "]", "limit of 64 MiB"},
		{"a.yml", strings.Repeat("#", MaxFileSize+1), "a.yml: the file is larger than the limit of 16 MiB"},
		{"a.yml", "spring.profiles: a & b | c", "a.yml:1: spring.profiles: malformed profile expression"},
		{"a.properties", "a=1\ndir=C:\\users\\hunter2", `a.properties:2: \u must be followed`},
		{"a.properties", "=hunter2", "a.properties:1: a value has no key"},
		{"a.properties", "a=Z\xfcrich", "a.properties:1: the text is not UTF-8"},
		{"a.properties", "a\x00=\x001\x00", "a.properties:1: the text is not UTF-8"},
		{"a.properties", "a\u00a0= 1", "a.properties:1: a no-break space"},
		{"a.toml", "", "a.toml: the name must end in"},
	} {
		_, err := Parse(tt.name, []byte(tt.text))
		if err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.50q:\n got %v\nwant %s", tt.text, err, tt.want)
		}
	}
}

func TestSelectors(t *testing.T) {
	for _, tt := range []struct {
		selector, profiles string
		want               bool
	}{
		{"dev", "dev", true}, {"dev", "", false}, {"default", "", true}, {"default", "dev", false},
		{"a, b", "b", true}, {"[a, b]", "b", true}, {"'!prod'", "dev", true}, {"'!prod'", "dev,prod", false},
		{"a & b", "a", false}, {"a&b", "b,a", true}, {"a & (b | !c)", "a", true}, {"a & (b | !c)", "a,c", false},
		{"'!(a | b)'", "c", true}, {"", "x", true},
	} {
		for _, key := range []string{"spring.profiles", "spring.config.activate.on-profile", "spring.config.activate.onProfile"} {
			if got := mustParse(t, "a.yml", key+": "+tt.selector)[0].Active(SplitList(tt.profiles)); got != tt.want {
				t.Errorf("%s: %s under %q = %v", key, tt.selector, tt.profiles, got)
			}
		}
	}
	if mustParse(t, "a.yml", "spring.profiles.active: dev")[0].Conditional() {
		t.Error("spring.profiles.active was taken for a selector")
	}
}

func TestNames(t *testing.T) {
	for _, key := range []string{"my.first-name[0]", "my.firstName.0", "MY.FIRST_NAME.[0]", "[my].firstname[0]"} {
		if got := Canonical(key); got != "my.firstname.0" {
			t.Errorf("Canonical(%q) = %q", key, got)
		}
	}
	if got, want := Split("a[b.c][0].D-e.[x[1]]"), []string{"a", "b.c", "0", "D-e", "x[1]"}; !slices.Equal(got, want) {
		t.Errorf("Split = %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x {b: [1, 2.10]}\nc: {<<: *x}\n---\nspring.profiles: '!a & (b|c)'\n")
	f.Add("off: [0x_1F, -0_7, 1_0.e+3, -.inf, 1:30.5, 190:20:30, !!float 1]\n")
	f.Add("a\\ b=\\u00e9\\\n  c\n#---\nl[]=1,2\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"a.yml", "a.properties"} {
			docs, err := Parse(name, []byte(text))
			typed, typedErr := Whole.ParseTyped(name, []byte(text))
			for _, err := range []error{err, typedErr} {
				if _, ok := errors.AsType[*Error](err); err != nil && !ok {
					t.Fatalf("error of type %T", err)
				}
			}
			for i, doc := range append(docs, typed...) {
				doc.Active([]string{"a"})
				for _, p := range doc.Properties {
					if p.Line < 1 || i >= len(docs) && (p.Kind == Number || p.Kind == Bool) && !json.Valid([]byte(p.Value)) {
						t.Fatalf("bad property %+v", p)
					}
				}
			}
		}
	})
}

func TestParseUnbuiltMarksUnquotedTokensAndChangesNoText(t *testing.T) {
	docs, err := ParseUnbuilt("a.yml", []byte("a: '@x@'\nb: [@y@]\n---\nc: @x@-@y@ # @z@\nd: |\n  e: @x@\nf: v@x@\n"))
	if err != nil {
		t.Fatal(err)
	}
	want := []Property{{"a", "@x@", 1, String}, {"b[0]", "@y@", 2, Unfilled}, {"c", "@x@-@y@", 4, Unfilled}, {"d", "e: @x@\n", 5, String}, {"f", "v@x@", 7, String}}
	if got := slices.Concat(docs[0].Properties, docs[1].Properties); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if _, err := ParseUnbuilt("a.yml", []byte("a: @x@\nb: @ada\n")); err == nil || !strings.Contains(err.Error(), "a.yml:2") {
		t.Errorf("got %v, want the other fault", err)
	}
}

func TestAMavenTokenIsNotToBeQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\r\nversion: @project.version@\r\n": "a.yml:2: invalid YAML: nothing here fills in @...@, as Maven does",
		"a: 1\rversion: @project.version@\r":     "a.yml:2: invalid YAML: nothing here fills in",
		"version: @project.version@":             "invalid YAML: nothing here fills in",
		"a: 1\nhandle: @ada\n":                   "quote a value",
	} {
		if _, err := Parse("a.yml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
