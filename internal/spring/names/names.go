// Package names compares the names of services and commands.
package names

import (
	"strings"
	"unicode"
)

// Fold returns the form in which names are compared: lower case, without
// dashes, underscores or dots. An environment variable can spell none of
// these differences, so SHOP_USER_CENTER has to mean shop-user-center.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '.' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
