package server

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/spring/props"
)

func FuzzRequestStaysInside(f *testing.F) {
	for _, seed := range []string{"/a/dev/main/x.conf", "/l(_)1/a-dev.yml", "/a,b/x/y?useDefaultLabel", "/a/b/%2e%2e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		req, q, err := parseRequest(&http.Request{URL: u})
		if err != nil {
			return
		}
		for _, name := range slices.Concat(q.apps, q.profiles, q.labels, []string{req.file}) {
			if name != "" && !fs.ValidPath(name) {
				t.Errorf("%q admits %q", target, name)
			}
		}
	})
}

func FuzzHook(f *testing.F) {
	f.Add("push", `{"commits":[{"added":["a-b.yml"]}]}`)
	f.Add("", "path=a&path=*")
	f.Fuzz(func(t *testing.T, event, body string) {
		p, _ := parseHook(http.Header{"X-Github-Event": {event}}, url.Values{}, []byte(body))
		if p == nil {
			return
		}
		for _, name := range affected(p.paths) {
			if name != everybody && strings.ContainsAny(name, "*?{:") {
				t.Errorf("%q would be read as a pattern", name)
			}
		}
	})
}

func TestViewsReadBackAsWhatWasServed(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	for range 2000 {
		var src source
		want := map[string]string{}
		for range 1 + rng.IntN(8) {
			key, value := pick("a", "b", "on"), ""
			for range rng.IntN(3) {
				key += pick(".a", ".b", "[0]", "[1]", "[x.y]", ".k e=y", ".- k", ".404", "."+strings.Repeat("long", 40))
			}
			for range rng.IntN(4) {
				value += pick(" ", "\n", `\`, "#", ": ", "é", "🙂", "007", "null", "'", `"`, "---", "\t",
					"-", "?", ":", ",", "[", "{", "*", "&", "!", "|", ">", "%", "@", "`", "...", "~", "1e3", "x", "\x01", "\u00a0", "\u2028", "\ufeff")
			}
			if _, ok := want[key]; !ok {
				want[key] = value
				src.properties = append(src.properties, props.Property{Key: key, Value: value})
			}
		}
		merged := merge([]source{src})
		asYAML, asJSON, asProperties := &output{limit: maxAnswer}, &output{limit: maxAnswer}, &output{limit: maxAnswer}
		asYAML.yaml(nest(merged))
		asJSON.json(nest(merged))
		asProperties.properties(merged)
		if !json.Valid(asJSON.Bytes()) {
			t.Fatalf("%q: %s", want, asJSON)
		}
		for name, out := range map[string]*output{"a.yml": asYAML, "json.yml": asJSON, "a.properties": asProperties} {
			text := out.Bytes()
			documents, err := props.Parse(name, text)
			if err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			if got := listing(documents[0].Properties); got != listing(src.properties) {
				t.Fatalf("%s reads back as\n%s\nnot\n%s\n%s", name, got, listing(src.properties), text)
			}
		}
	}
}

func listing(properties []props.Property) string {
	var lines []string
	for _, p := range properties {
		lines = append(lines, fmt.Sprintf("%q=%q", props.Split(p.Key), p.Value))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
