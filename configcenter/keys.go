package configcenter

import (
	"cmp"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// ActsOn reports whether key is one of those under spring.cloud.config. or
// virga.config. that this package reads, for tools that report unused keys.
func ActsOn(key string) bool {
	key = names.Fold(strings.TrimRight(props.Canonical(key), ".0123456789"))
	if rest, ok := strings.CutPrefix(key, "virgaconfig"); ok {
		return rest == "watch" || rest == "pollinterval" || rest == "lastgoodfile"
	}
	rest, ok := strings.CutPrefix(key, "springcloudconfig")
	switch rest {
	case "enabled", "uri", "name", "profile", "label", "username", "password", "token", "failfast",
		"retrymaxattempts", "retryinitialinterval", "retrymultiplier", "retrymaxinterval",
		"requestconnecttimeout", "requestreadtimeout", "discoveryenabled", "discoveryserviceid",
		"overridenone", "allowoverride":
		return ok
	}
	return ok && strings.HasPrefix(rest, "headers")
}

// A keyReader reads this package's own keys and keeps the first error. A key
// that is absent or blank gives the fallback.
type keyReader struct {
	s   *Snapshot
	err error
}

func (k *keyReader) fail(err error) { k.err = cmp.Or(k.err, err) }

func readKey[T any](k *keyReader, key string, fallback T, parse func(Property) (T, error)) T {
	p, ok := k.s.Lookup(key)
	if !ok || p.blank() {
		return fallback
	}
	v, err := parse(p)
	k.fail(err)
	return v
}

func (k *keyReader) text(key, fallback string) string {
	return readKey(k, key, fallback, Property.Text)
}

func (k *keyReader) flag(key string, fallback bool) bool {
	return readKey(k, key, fallback, Property.Bool)
}

func (k *keyReader) duration(key string, fallback time.Duration) time.Duration {
	return readKey(k, key, fallback, func(p Property) (time.Duration, error) {
		d, err := p.Duration(time.Millisecond)
		if d < 0 {
			return 0, p.Errorf("must not be negative")
		}
		return d, err
	})
}

func (k *keyReader) list(key string) []Property {
	items, _ := k.s.List(key)
	for _, p := range items {
		if _, err := p.Text(); err != nil {
			k.fail(err)
			return nil
		}
	}
	return items
}

func (k *keyReader) strings(key string, fallback ...string) []string {
	var values []string
	for _, p := range k.list(key) {
		values = append(values, props.SplitList(p.Value)...)
	}
	if len(values) == 0 {
		return fallback
	}
	return values
}
