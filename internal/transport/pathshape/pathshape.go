// Package pathshape names the route of a request for code that has no router to
// ask.
package pathshape

import (
	"hash/maphash"
	"strings"
)

// MaxBytes is the size of buffer to give to [Append].
const MaxBytes = 128

// Append adds the method and the path to buf, as far as its capacity allows, with
// * in place of each identifier: "GET /orders/*/lines".
func Append(buf []byte, method, path string) []byte {
	add := func(s string) { buf = append(buf, s[:min(len(s), cap(buf)-len(buf))]...) }
	add(method)
	add(" ")
	for path != "" && len(buf) < cap(buf) {
		segment, rest, more := strings.Cut(path, "/")
		if isIdentifier(segment) {
			segment = "*"
		}
		add(segment)
		if more {
			add("/")
		}
		path = rest
	}
	return buf
}

// Hash returns the hash of the route's name.
func Hash(seed maphash.Seed, method, path string) uint64 {
	var space [MaxBytes]byte
	return maphash.Bytes(seed, Append(space[:0], method, path))
}

// isIdentifier accepts 7, A-1024 and a UUID, but not v2 or shop-01.
func isIdentifier(segment string) bool {
	digits := 0
	for i := range len(segment) {
		if c := segment[i]; '0' <= c && c <= '9' {
			digits++
			if i == 0 || digits == 3 {
				return true
			}
		}
	}
	return false
}
