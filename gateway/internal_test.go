package gateway

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/spring/ant"
)

func TestIndexAgreesWithTryingEachPattern(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	build := func(parts ...string) string {
		var b strings.Builder
		for range random.IntN(4) {
			b.WriteString("/" + parts[random.IntN(len(parts))])
		}
		if b.Len() == 0 || random.IntN(5) == 0 {
			b.WriteString("/")
		}
		return b.String()
	}
	for range 500 {
		patterns := make([]string, 1+random.IntN(12))
		for i := range patterns {
			patterns[i] = build("a", "b", "ab", "*", "**", "a*", "?", "{x}")
		}
		x, err := newIndex(patterns)
		if err != nil {
			t.Fatal(err)
		}
		for range 30 {
			p, from := build("a", "b", "ab", "c"), random.IntN(len(patterns))
			want := noMatch
			if i := slices.IndexFunc(x.patterns[from:], func(pattern *ant.Pattern) bool { return pattern.Match(p) }); i >= 0 {
				want = from + i
			}
			if got := x.first(p, from); got != want {
				t.Fatalf("%s among %q from %d: got %d, want %d", p, patterns, from, got, want)
			}
		}
	}
}

func FuzzReadPath(f *testing.F) {
	for _, seed := range []string{"/", "/a/b/", "//a;x/%2Fb", "/a/%2e%2e/b", `/a\b%25%32%46`, "/;/%20a/|", "/.a/%3B"} {
		f.Add(seed, 1)
	}
	f.Fuzz(func(t *testing.T, raw string, n int) {
		readings, ok := readPath(nil, raw)
		parsed, err := url.ParseRequestURI(raw)
		if !ok || err != nil {
			return
		}
		if got := rawPath(parsed); got != raw {
			t.Fatalf("raw path %q came back as %q", raw, got)
		}
		var out url.URL
		if setRawPath(&out, raw); out.RequestURI() != raw && (!strings.HasPrefix(raw, "//") || unescape(out.RequestURI()) != parsed.Path) {
			t.Fatalf("%q would be sent as %q", raw, out.RequestURI())
		}
		// Go's own servers are one of the dialects.
		if clean := path.Clean(parsed.Path); !slices.Contains(readings, clean) && !slices.Contains(readings, clean+"/") {
			t.Fatalf("%q: %q is not among %q", raw, clean, readings)
		}
		// Stripping takes off exactly the segments that were matched.
		head, rest := cutSegments(raw, n&3)
		_, want := cutSegments(strings.ReplaceAll(readings[0], ";", ","), n&3)
		if got, _ := read(rest+"/", cutRawParams); head+rest != raw ||
			strings.TrimSuffix(strings.ReplaceAll(got, ";", ","), "/") != strings.TrimSuffix(want, "/") {
			t.Fatalf("%q less %d segments is %q, want %q", raw, n&3, got, want)
		}
	})
}

func TestAllowanceComesBackEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(), bucket{amount: 3, period: time.Minute}
		for _, step := range []struct{ sleep, wait time.Duration }{
			{0, 0}, {0, 0}, {0, 0}, {0, 20 * time.Second}, {19 * time.Second, time.Second}, {time.Second, 0}, {0, 20 * time.Second},
			{time.Hour, 0}, {0, 0}, {0, 0}, {0, 20 * time.Second},
		} {
			time.Sleep(step.sleep)
			if peeked, got := l.peek(b), l.take(b); got != step.wait || peeked != got {
				t.Fatalf("at %v: peek gave %v and take %v, want %v", time.Since(l.start), peeked, got, step.wait)
			}
		}
	})
}

func TestLimiterIsBoundedAndRemembersBusyClients(t *testing.T) {
	l, busy := newLimiter(), bucket{amount: 1, period: time.Hour}
	l.take(busy)
	for i := range maxBuckets + 5000 {
		l.take(bucket{amount: 1, period: time.Hour, subject: fmt.Sprint(i)})
		if i%1000 == 0 && l.take(busy) == 0 {
			t.Fatalf("the busy client was forgotten after %d others", i)
		}
	}
	if n := l.buckets.Len(); n != maxBuckets {
		t.Errorf("%d buckets, want %d", n, maxBuckets)
	}
}
