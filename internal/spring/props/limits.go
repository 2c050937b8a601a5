package props

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// MaxFileSize is the size in bytes of the largest file that is read.
	MaxFileSize = 16 << 20
	// MaxDepth is the number of levels that a key may have.
	MaxDepth = 100
	// MaxKeys is the number of keys in a configuration, as a Budget counts them.
	MaxKeys = 500_000
	// MaxText is the size in bytes of a configuration's keys and values, and
	// separately of what its placeholders produce.
	MaxText = 64 << 20
	// maxDocuments is the number of documents that may apply at once.
	maxDocuments = 1000
)

// ErrLimit is wrapped by every error that a larger [Share] might have avoided.
var ErrLimit = errors.New("the limit")

// A Share is a fraction of the limits on size. Its zero value is all of them.
type Share uint8

// A server can work on many Small configurations in the memory of a Whole one.
const (
	Whole Share = 0
	Small Share = 5 // one 32nd
)

// Of returns the share of a limit.
func (s Share) Of(limit int) int { return limit >> s }

// A Budget counts a configuration against the limits while it is read, wherever
// it comes from. Its zero value is ready to use.
type Budget struct {
	Share Share

	keys, text, documents int
	previous              string // the last key
}

// Add counts a property. Readers build a tree of the keys, so each parent of the
// key counts as a key too, unless the previous key had the same parent.
func (b *Budget) Add(key, value string) error {
	if len(key) > MaxDepth && levels(key) > MaxDepth {
		return fmt.Errorf("%.100s...: the key has more than %d levels", key, MaxDepth)
	}
	shared := 0
	for shared < min(len(key), len(b.previous)) && key[shared] == b.previous[shared] {
		shared++
	}
	b.previous = key
	b.keys += 1 + levels(key[shared:])
	b.text += len(key) + len(value)
	if steers(key) {
		b.keys += separators(value)
	}
	return b.check()
}

// AddDocument counts a document that applies, without its properties.
func (b *Budget) AddDocument() error {
	b.documents++
	return b.check()
}

// AddFile counts the properties of a file of the given size, whether or not
// their documents apply. Its error is an [*Error].
func (b *Budget) AddFile(name string, size int, documents []Document) error {
	atLeast := b.text + size // a value may keep the whole file in memory
	for _, d := range documents {
		for _, p := range d.Properties {
			if err := b.Add(p.Key, p.Value); err != nil {
				return &Error{File: name, Line: p.Line, Err: err}
			}
		}
	}
	b.text = max(b.text, atLeast)
	if err := b.check(); err != nil {
		return &Error{File: name, Err: err}
	}
	return nil
}

func (b *Budget) check() error {
	switch {
	case b.keys > b.Share.Of(MaxKeys):
		return fmt.Errorf("the configuration has more than %w of %d keys", ErrLimit, MaxKeys)
	case b.text > b.Share.Of(MaxText):
		return fmt.Errorf("the configuration's keys and values are larger than %w of %d MiB", ErrLimit, MaxText>>20)
	case b.documents > maxDocuments:
		return fmt.Errorf("more than the limit of %d documents apply", maxDocuments)
	}
	return nil
}

// levels returns the number of dots in the canonical form of key.
func levels(key string) (n int) {
	for i := range len(key) {
		if key[i] == '.' || key[i] == '[' && (i == 0 || key[i-1] != '.') {
			n++
		}
	}
	return n
}

// steers reports whether the value of key is a list of profiles or imports,
// which is split as soon as it is read.
func steers(key string) bool {
	if len(key) < len("spring") || !strings.EqualFold(key[:len("spring")], "spring") {
		return false
	}
	key = Canonical(key)
	return strings.HasPrefix(key, "spring.profiles") || strings.HasPrefix(key, "spring.config.")
}

// separators counts what may end an item of a list or of a profile expression.
func separators(value string) (n int) {
	for i := range len(value) {
		if value[i] <= ' ' || strings.IndexByte(",&|!()", value[i]) >= 0 {
			n++
		}
	}
	return n
}
