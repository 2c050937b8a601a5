package props

import "strings"

// IsSecret reports whether a key, in canonical form, looks like a secret's.
// It would rather hide too much than too little.
func IsSecret(key string) bool {
	key = strings.TrimRight(key, ".0123456789")
	dot := strings.LastIndexByte(key, '.')
	parent, last := key[:dot+1], key[dot+1:]
	for _, word := range [...]string{"password", "passwd", "passphrase", "secret", "credential"} {
		if strings.Contains(last, word) {
			return true
		}
	}
	for _, word := range [...]string{"key", "keys", "token", "tokens", "pwd", "pass", "authorization", "cookie", "salt", "seed"} {
		if strings.HasSuffix(last, word) {
			return !strings.HasSuffix(last, "bypass") && !strings.HasSuffix(last, "monkey")
		}
	}
	for _, word := range [...]string{"secret.", "secrets.", "password.", "passwords.", "credentials.", "tokens.", "keys."} {
		if strings.Contains(parent, word) {
			return true
		}
	}
	return false
}
