package configcenter

import (
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

const mask = "******"

// hasSecretDefault reports whether text holds something like ${DB_PASSWORD:abc},
// whose default is a secret that no key reveals.
func hasSecretDefault(text string) bool {
	for {
		_, rest, found := strings.Cut(text, "${")
		end := strings.IndexAny(rest, ":{}$")
		if !found || end < 0 {
			return false
		}
		if rest[end] == ':' && props.IsSecret(props.Canonical(rest[:end])) {
			return true
		}
		text = rest[end:]
	}
}

// Each pattern's first and second groups are the text around a secret.
// A match has one of the clues, in upper or lower case, so most values need no search.
var embeddedSecrets = []struct {
	clues   []string
	pattern *regexp.Regexp
}{
	// scheme://user:password@host, where the password may hold a bare @ or /.
	{[]string{"@"}, regexp.MustCompile(`(://[^\s:/@]*:)(?:[^\s,]*|[^\s/@]*)(@)`)},
	// scheme://token@host
	{[]string{"@"}, regexp.MustCompile(`((?:https?|nats|tls|wss?)://)[^\s:/@]+(@)`)},
	// user:password@host in a list, user:password@tcp(host)/db and jdbc:oracle:thin:user/password@host
	{[]string{"@"}, regexp.MustCompile(`((?:^|,\s*)[\w.-]+:)[^\s,/:][^\s,:]*(@[\w\[])`)},
	{[]string{"@"}, regexp.MustCompile(`(^[\w.-]+:)\S+(@(?:tcp|unix)\()`)},
	{[]string{"@"}, regexp.MustCompile(`(:(?:thin|oci):\w+/)[^\s@]+(@)`)},
	// password=... in a query, a connection string or JSON
	{[]string{"=", `"`}, regexp.MustCompile(`(?i)((?:password|passwd|pwd|secret|token|key|signature|\bsig)(?:\s*=|"\s*:)\s*)(?:"[^"]*"|'[^']*'|[^\s&;]+)()`)},
	{[]string{"bearer ", "authorization"}, regexp.MustCompile(`(?i)(\bbearer |authorization[:=,] *basic )[\w.~+/=-]{8,}()`)},
	// a gateway's filter or predicate, such as SetRequestHeader=X-Api-Key, value
	{[]string{"header", "parameter", "query=", "cookie="},
		regexp.MustCompile(`(?i)((?:header|parameter|^query|^cookie)\w*=.*?(?:auth|cookie|credential|key|passw|pwd|secret|session|\bsig|token)[\w-]*\s*[,:]\s*).+()`)},
	{[]string{"private key"}, regexp.MustCompile(`(?s)(PRIVATE KEY-----).+()`)},
}

// filterValue matches the key of the value that a gateway's filter or predicate has for
// a header or a parameter. Only another key could tell whether that is a credential.
var filterValue = regexp.MustCompile(`(?i)(filters\W\d+\W+args\W(values?|key-?values|replacement|_genkey_1)|predicates\W\d+\W+args\W(regexp|_genkey_1))\b`)

// Masked returns the value as it may be shown: stars for a secret, and
// otherwise with stars for any password inside a URL or connection string.
func (p Property) Masked() string {
	if (p.Secret || filterValue.MatchString(p.Key)) && p.Value != "" {
		return mask
	}
	return maskEmbedded(p.Value)
}

func maskEmbedded(text string) string {
	if !strings.ContainsAny(text, "@=\" ") {
		return text
	}
	lower := strings.ToLower(text)
	for _, secret := range embeddedSecrets {
		if slices.ContainsFunc(secret.clues, func(clue string) bool { return strings.Contains(lower, clue) }) {
			text = secret.pattern.ReplaceAllString(text, "${1}"+mask+"${2}")
		}
	}
	return text
}

// A redactedError is an error whose text had a secret in it.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }

// redact hides the snapshot's secrets in an error written by someone else's
// code, which may quote any value.
func (s *Snapshot) redact(err error) error {
	text := err.Error()
	for _, p := range s.everything {
		// Masking a short or obvious word would garble the message, and
		// the gaps would show what the word is.
		if len(p.Value) >= 5 && p.Err == nil && strings.Contains(text, p.Value) && !strings.Contains(p.Key, p.Value) {
			text = strings.ReplaceAll(text, p.Value, p.Masked())
		}
	}
	if text == err.Error() {
		return err
	}
	return &redactedError{text, err}
}
