package consul

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/virga/virga/registry"
)

// Consul's limits. It refuses a whole registration that passes one.
const (
	maxMetadata = 64
	maxKey      = 128
	maxValue    = 512
	maxWeight   = 65535
)

// escaped starts a key that Consul would have refused as it was.
const escaped = "x--"

// writeMetadata returns the instance's metadata, with the fields that Spring
// carries there.
func writeMetadata(inst registry.Instance, zoneKey string) (map[string]string, error) {
	meta := make(map[string]string, len(inst.Metadata)+3)
	for k, v := range inst.Metadata {
		key := escapeKey(k)
		if len(key) > maxKey {
			return nil, fmt.Errorf("metadata key %q takes %d bytes, and Consul allows %d", k, len(key), maxKey)
		}
		if len(v) > maxValue {
			return nil, fmt.Errorf("metadata %q has %d bytes, and Consul allows %d", k, len(v), maxValue)
		}
		meta[key] = v
	}
	meta["secure"] = strconv.FormatBool(inst.Secure)
	if inst.Zone != "" {
		meta[escapeKey(zoneKey)] = inst.Zone
	}
	if inst.Weight > 1 {
		meta["weight"] = strconv.Itoa(inst.Weight)
	}
	if len(meta) > maxMetadata {
		return nil, fmt.Errorf("there are %d metadata entries, and Consul allows %d", len(meta), maxMetadata)
	}
	return meta, nil
}

// readMetadata also takes tags of the form key=value, which is how older
// releases of spring-cloud-consul wrote metadata.
func readMetadata(meta map[string]string, tags []string) map[string]string {
	metadata := make(map[string]string, len(meta))
	for _, tag := range tags {
		if k, v, ok := strings.Cut(tag, "="); ok {
			metadata[k] = v
		}
	}
	for k, v := range meta {
		metadata[unescapeKey(k)] = v
	}
	return metadata
}

// escapeKey leaves alone a key that Consul accepts. Any other, such as
// management.port, becomes x--management_2Eport.
func escapeKey(key string) string {
	plain := func(r rune) bool {
		return r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	}
	refused := key == "" || strings.HasPrefix(key, "consul-") ||
		strings.ContainsFunc(key, func(r rune) bool { return r != '_' && !plain(r) })
	if !refused && !strings.HasPrefix(key, escaped) {
		return key
	}
	out := []byte(escaped)
	for _, b := range []byte(key) {
		if plain(rune(b)) {
			out = append(out, b)
		} else {
			out = fmt.Appendf(out, "_%02X", b)
		}
	}
	return string(out)
}

func unescapeKey(key string) string {
	if rest, ok := strings.CutPrefix(key, escaped); ok {
		if original, err := url.PathUnescape(strings.ReplaceAll(rest, "_", "%")); err == nil && escapeKey(original) == key {
			return original
		}
	}
	return key
}
