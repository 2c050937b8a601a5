package check

import (
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/hbollon/go-edlib"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
)

// A key is cut into its levels, less the indexes at its end.
type key struct{ written, levels []string }

func parseKey(text string) key {
	k := key{written: props.Split(text)}
	for len(k.written) > 1 && props.IsIndex(k.written[len(k.written)-1]) {
		k.written = k.written[:len(k.written)-1]
	}
	for _, level := range k.written {
		k.levels = append(k.levels, props.Canonical(level))
	}
	return k
}

// matches reports whether k is an instance of pattern.
func (k key) matches(pattern []string) bool {
	for i, want := range pattern {
		switch {
		case i == len(k.levels):
			return false
		case want == "**":
			return true
		case want != k.levels[i] && (want != "*" || i == 0 && slices.Contains(roots, k.levels[0])):
			return false
		}
	}
	return len(pattern) == len(k.levels)
}

type knownKey struct {
	springkeys.KnownKey
	key
}

// A catalog indexes the keys that virga reads. It never changes.
type catalog struct {
	byLast   map[string][]knownKey
	sections map[string][][]string // the paths to each level that has levels below it
	lasts    []word
	roots    []word
}

var loadCatalog = sync.OnceValue(func() *catalog {
	c := &catalog{byLast: map[string][]knownKey{}, sections: map[string][][]string{}}
	for _, known := range springkeys.Known() {
		k := parseKey(known.Key)
		last := k.levels[len(k.levels)-1]
		if c.byLast[last] == nil && !isWild(last) {
			c.lasts = append(c.lasts, newWord(last))
		}
		c.byLast[last] = append(c.byLast[last], knownKey{known, k})
		for i, level := range k.levels[:len(k.levels)-1] {
			c.sections[level] = append(c.sections[level], k.levels[:i+1])
		}
	}
	for _, root := range roots {
		c.roots = append(c.roots, newWord(root))
	}
	return c
})

func isWild(level string) bool { return level == "*" || level == "**" }

// A word has a summary of its letters, by which most comparisons end at once.
type word struct {
	text    string
	letters uint64
}

func newWord(text string) word {
	w := word{text: text}
	for i := range len(text) {
		w.letters |= 1 << (text[i] % 64)
	}
	return w
}

// near reports whether w could be right, mistyped: by one slip, or by more in
// a long word.
func (w word) near(right word) bool {
	slips := min(1+len(right.text)/9, 2)
	if len(right.text) >= distinctive {
		slips = 3
	}
	return min(len(w.text), len(right.text)) >= 3 &&
		max(len(w.text)-len(right.text), len(right.text)-len(w.text)) <= slips &&
		bits.OnesCount64(w.letters^right.letters) <= 2*slips &&
		edlib.OSADamerauLevenshteinDistance(w.text, right.text) <= slips
}

// A guesser finds the key that was meant. It serves one goroutine.
type guesser struct {
	*catalog
	candidates map[string][]knownKey // by a last level as typed
}

func newGuesser() *guesser { return &guesser{loadCatalog(), map[string][]knownKey{}} }

func (g *guesser) find(k key) (springkeys.KnownKey, bool) {
	for _, last := range []string{k.levels[len(k.levels)-1], "*", "**"} {
		for _, known := range g.byLast[last] {
			if k.matches(known.levels) {
				return known.KnownKey, true
			}
		}
	}
	return springkeys.KnownKey{}, false
}

func (g *guesser) isSection(k key) bool {
	last := k.levels[len(k.levels)-1]
	return slices.ContainsFunc(g.sections[last], k.matches) || last == "default"
}

// unknownFamily returns the shortest section of k that holds no key that virga
// reads, or "" if k is directly in a section that holds some.
func (g *guesser) unknownFamily(k key) string {
	for n := 1; n < len(k.levels); n++ {
		if !g.isSection(key{levels: k.levels[:n]}) && !slices.ContainsFunc(g.sections["*"], key{levels: k.levels[:n]}.matches) {
			return strings.Join(k.written[:n], ".")
		}
	}
	return ""
}

// resemblesOurs tells the few of a program's own keys that are worth a look.
func (g *guesser) resemblesOurs(k key) bool {
	if len(k.levels) < 2 || k.matches([]string{"logging", "level", "**"}) {
		return false
	}
	return g.sections[k.levels[0]] != nil || slices.ContainsFunc(g.roots, newWord(k.levels[0]).near) ||
		newWord(k.levels[1]).near(newWord("ribbon"))
}

// A guess is the nearest right key, or two that are equally near.
type guess struct {
	keys  []string
	moved bool
}

// The costs of the ways in which a key differs from the one that was meant.
const (
	costSlip     = 2 // a mistyped level, or a dot too many or too few
	costLevel    = 3 // a level too many or too few
	costLastSlip = 4 // a last level that is right as typed says the most
	maxCost      = 3*costLevel + 1
	maxLevels    = 14
	mostGuesses  = 2
)

func (g *guesser) guess(k key, addressed bool) (best guess, ok bool) {
	if len(k.levels) > maxLevels {
		return guess{}, false
	}
	least := maxCost
	forGRPC := len(k.levels) > 1 && (k.levels[1] == "grpc" || newWord(k.levels[1]).near(newWord("grpc")))
	for _, known := range g.endingLike(k) {
		if !forGRPC && strings.HasPrefix(known.Key, "spring.grpc.") {
			continue // they end like those of server, and of other gRPC libraries
		}
		a := aligner{catalog: g.catalog, typed: k, right: known.key, addressed: addressed, limit: least}
		a.ours = springkeys.Addressed(known.Key)
		a.align(len(k.levels), len(known.levels), alignment{})
		switch text := strings.Join(a.best.levels, "."); {
		case a.best.levels == nil:
		case a.best.cost < least || best.keys == nil:
			least, best = a.best.cost, guess{[]string{text}, a.best.extra+a.best.missing > 0}
		case !slices.Contains(best.keys, text):
			best.keys = append(best.keys, text)
		}
	}
	return best, best.keys != nil && len(best.keys) <= mostGuesses
}

// endingLike returns the keys whose end could be that of k.
func (g *guesser) endingLike(k key) []knownKey {
	n := len(k.levels)
	last := k.levels[n-1]
	found, ok := g.candidates[last]
	if !ok {
		typed := newWord(last)
		for _, right := range g.lasts {
			if right.text == last || typed.near(right) || len(right.text) > 5 && strings.HasSuffix(last, right.text) || unitLeftOut(last, right.text) {
				found = append(found, g.byLast[right.text]...)
			}
		}
		g.candidates[last] = found
	}
	if n > 1 {
		return slices.Concat(found, g.byLast[k.levels[n-2]+last], g.byLast["**"], g.byLast["*"])
	}
	return found
}

// unitLeftOut reports whether typed is right without its unit, or with another.
func unitLeftOut(typed, right string) bool {
	bare := func(s string) string {
		for _, unit := range []string{"milliseconds", "millis", "seconds", "ms"} {
			if rest, ok := strings.CutSuffix(s, unit); ok {
				return strings.TrimSuffix(rest, "in")
			}
		}
		return s
	}
	return len(typed) > 6 && bare(typed) == bare(right)
}
