package props

import "strings"

// IsSecret reports whether a key, in canonical form, looks like a secret's.
// It would rather hide too much than too little.
func IsSecret(key string) bool {
	for key != "" && (key[len(key)-1] == '.' || IsIndex(key[len(key)-1:])) {
		key = key[:len(key)-1]
	}
	if strings.Contains(key, "otlp") && strings.Contains(key, "headers") { // each vendor has its own name for an API key
		return true
	}
	dot := strings.LastIndexByte(key, '.')
	parent, last := key[:dot+1], key[dot+1:]
	for _, word := range [...]string{"password", "passwd", "passphrase", "secret", "credential"} {
		if len(last) >= len(word) && strings.Contains(last, word) {
			return true
		}
	}
	if endsIn(last, "key", "keys", "token", "tokens", "pwd", "pass", "authorization", "cookie", "salt", "seed") {
		return !endsIn(last, "bypass", "monkey")
	}
	for i := range len(parent) {
		if parent[i] == '.' && endsIn(parent[:i], "secret", "secrets", "password", "passwords", "credentials", "tokens", "keys") {
			return true
		}
	}
	return false
}

func endsIn(text string, words ...string) bool {
	for _, word := range words {
		// Every key comes here, and one byte turns most of them away.
		if start := len(text) - len(word); start >= 0 && text[start] == word[0] && text[start:] == word {
			return true
		}
	}
	return false
}
