package consul

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzMetadataKey(f *testing.F) {
	for _, key := range []string{"", "zone", "a_b", "management.port", "consul-x", "x--a_2Eb", "x--_", "größe", "%", "\xff"} {
		f.Add(key)
	}
	accepted := regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	f.Fuzz(func(t *testing.T, key string) {
		written := escapeKey(key)
		if !accepted.MatchString(written) || strings.HasPrefix(written, "consul-") || unescapeKey(written) != key {
			t.Errorf("%q is written as %q and read as %q", key, written, unescapeKey(written))
		}
		if read := unescapeKey(key); read != key && escapeKey(read) != key {
			t.Errorf("another writer's %q is misread as %q", key, read)
		}
	})
}
