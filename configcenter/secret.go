package configcenter

import (
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/props"
)

const mask = "******"

var placeholderName = regexp.MustCompile(`\$\{([^:{}$]+):`)

// hasSecretDefault reports whether text holds the like of ${DB_PASSWORD:abc},
// whose default is a secret that no key gives away.
func hasSecretDefault(text string) bool {
	return strings.Contains(text, "${") && slices.ContainsFunc(placeholderName.FindAllStringSubmatch(text, -1),
		func(m []string) bool { return props.IsSecret(props.Canonical(m[1])) })
}

// Each pattern's first and second groups are the text around a secret.
var embeddedSecrets = []*regexp.Regexp{
	// scheme://user:password@host, where the password may hold a bare @ or /.
	regexp.MustCompile(`(://[^\s:/@]*:)(?:[^\s,]*|[^\s/@]*)(@)`),
	// scheme://token@host
	regexp.MustCompile(`((?:https?|nats|tls|wss?)://)[^\s:/@]+(@)`),
	// user:password@tcp(host)/db and jdbc:oracle:thin:user/password@host
	regexp.MustCompile(`(^[\w.-]+:)\S+(@(?:tcp|unix)\()`),
	regexp.MustCompile(`(:(?:thin|oci):\w+/)[^\s@]+(@)`),
	// password=... in a query, a connection string or JSON
	regexp.MustCompile(`(?i)((?:password|passwd|pwd|secret|token|key|signature|\bsig)(?:\s*=|"\s*:)\s*)(?:"[^"]*"|'[^']*'|[^\s&;]+)()`),
	regexp.MustCompile(`(?i)(\bbearer |authorization[:=,] *basic )[\w.~+/=-]{8,}()`),
	regexp.MustCompile(`(?s)(PRIVATE KEY-----).+()`),
}

// Masked returns the value as it may be shown: stars for a secret, and
// otherwise with stars for any password inside a URL or connection string.
func (p Property) Masked() string {
	if p.Secret && p.Value != "" {
		return mask
	}
	return maskEmbedded(p.Value)
}

func maskEmbedded(text string) string {
	if !strings.ContainsAny(text, "@=\" ") {
		return text
	}
	for _, pattern := range embeddedSecrets {
		text = pattern.ReplaceAllString(text, "${1}"+mask+"${2}")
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
	hide := func(p *Property) {
		// Starring out a short or obvious word would garble the message, and
		// the gaps would show what the word is.
		if len(p.Value) >= 5 && p.Err == nil && strings.Contains(text, p.Value) && !strings.Contains(p.Key, p.Value) {
			text = strings.ReplaceAll(text, p.Value, p.Masked())
		}
	}
	for _, e := range s.entries {
		hide(&e.Property)
	}
	for _, v := range s.env.all {
		hide(&v.Property)
	}
	if text == err.Error() {
		return err
	}
	return &redactedError{text, err}
}
