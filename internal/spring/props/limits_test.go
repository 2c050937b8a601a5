package props

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// The small share runs the same code as the whole, in a 32nd of the time.
func TestLimitsHoldBeforeMemoryIsSpent(t *testing.T) {
	fill := func(piece string) string { return strings.Repeat(piece, (Small.Of(MaxFileSize)-100)/len(piece)) }
	const tokens, keys = "limit of 1000000 YAML tokens", "limit of 500000 keys"
	for _, tt := range []struct{ name, text, want string }{
		{"list.yml", "a: [" + fill("1,") + "]", tokens},
		{"unclosed.yml", "a: [" + fill("1,"), tokens},
		{"empty-keys.yml", fill("?\n"), tokens},
		{"documents.yml", fill("---\n"), tokens},
		{"comments.yml", "a:\n    b: 1\n" + fill(" #\n#\n"), tokens},
		{"tag.yml", "%TAG ! " + strings.Repeat("x", 1<<18) + "\n---\na: [" + strings.Repeat("!a 1,", 1000) + "]", "%TAG directive"},
		{"merged-key.yml", "a: &a\n  ? " + strings.Repeat("x", 1<<18) + "\n  : 1\nb: {<<: [" + strings.Repeat("*a,", 1000) + "]}", "limit of 64 MiB"},
		{"commas.properties", "a[]=" + fill(","), keys},
		{"repeats.properties", fill("a\n"), keys},
		{"parents.properties", numbered(2000, "k%d"+strings.Repeat(".a", 99)+"\n"), keys},
		{"selector.properties", "spring.profiles=" + fill("a|") + "a", keys},
		{"imports.properties", "spring.config.import=" + fill("a,"), keys},
		{"long-list.properties", strings.Repeat("a", 1<<18) + "[]=" + strings.Repeat(",", 1000), "limit of 64 MiB"},
		{"dots.properties", fill("a."), "more than 100 levels"},
	} {
		var err error
		spent := allocated(func() { _, err = Small.Parse(tt.name, []byte(tt.text)) })
		if err == nil || !strings.HasPrefix(err.Error(), tt.name+":") || !strings.Contains(err.Error(), tt.want) || len(err.Error()) > 300 {
			t.Errorf("%s: got %.400v, want %q", tt.name, err, tt.want)
		}
		if spent > Small.Of(1<<30) {
			t.Errorf("%s: allocated %d MiB", tt.name, spent>>20)
		}
	}
}

func TestLargeFilesLoad(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	// This text has more commas, colons and brackets than a file may have tokens.
	text := strings.Repeat(`{"a": [1,2,3], "b": {}}, `, 15<<20/25) + "x"
	for _, tt := range []struct {
		name, text string
		keys       int
	}{
		{"keys.yml", numbered(50_000, "service%d:\n  ribbon:\n    a: 1 # note\n    b: 2\n"), 100_000},
		{"keys.properties", numbered(100_000, "shop.services.s%d.ribbon.timeout=1\n"), 100_000},
		{"block.yml", "a: |\n  " + text, 1},
		{"text.properties", "a=" + text, 1},
	} {
		if got := len(mustParse(t, tt.name, tt.text)[0].Properties); got != tt.keys {
			t.Errorf("%s has %d keys, want %d", tt.name, got, tt.keys)
		}
	}
}

func TestPlaceholdersThatProduceNothingStillCount(t *testing.T) {
	long := strings.Repeat("-", 1<<18)
	for name, v := range map[string]Value{
		"nesting":     {Text: strings.Repeat("${", 1<<18) + strings.Repeat("}", 1<<18)},
		"a long name": {Text: strings.Repeat("${a}", 1000)},
		"a long key":  {Key: long, Text: strings.Repeat("${random}", 1000)},
	} {
		r := resolverOf(map[string]string{"a" + long: ""})
		r.Share, r.Generate = Small, func(_, _ string) (string, bool) { return "", true }
		if _, err := r.Resolve(v); !errors.Is(err, ErrLimit) || !errors.Is(err, ErrRunaway) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
