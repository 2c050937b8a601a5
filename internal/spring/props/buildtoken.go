package props

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
)

// ErrBuildToken is why a value such as @project.version@ cannot be used. Quotes
// would only turn it into a wrong value.
var ErrBuildToken = errors.New("nothing here fills in @...@, as Maven does when it builds; write the value, or a placeholder such as ${NAME:default}")

var buildToken = regexp.MustCompile(`@([\w.-]+@)`)

// IsBuildToken reports whether a value starts with the like of @project.version@.
func IsBuildToken(value string) bool {
	if !strings.HasPrefix(value, "@") {
		return false
	}
	at := buildToken.FindStringIndex(value)
	return at != nil && at[0] == 0
}

// standIn, a character for private use, may start an unquoted value, as @ may not.
const standIn = "\uf8f0"

// ParseUnbuilt is Parse for a service's own file, which in a Java project Maven
// may have filtered before Spring read it. An unquoted YAML value that starts
// with a build token is no error, and has the kind Unfilled.
func ParseUnbuilt(name string, data []byte) ([]Document, error) {
	docs, err := Parse(name, data)
	if !errors.Is(err, ErrBuildToken) {
		return docs, err
	}
	return Whole.parse(name, data, func(text []byte, c *collector) *Error {
		c.standIns = !bytes.Contains(text, []byte(standIn))
		if c.standIns {
			text = buildToken.ReplaceAll(text, []byte(standIn+"$1"))
		}
		return readYAML(text, c)
	})
}

// withoutStandIns puts back the @ signs, wherever in a property they stood.
func withoutStandIns(p Property) Property {
	p.Key, p.Value = strings.ReplaceAll(p.Key, standIn, "@"), strings.ReplaceAll(p.Value, standIn, "@")
	return p
}

var unquotedBuildToken = regexp.MustCompile(`(?:^|[:\[,-]) *@[\w.-]+@`)

func hasBuildToken(text []byte, line int) bool {
	lines := newLineScanner(text)
	for lines.scan() {
		if lines.number == line {
			return unquotedBuildToken.MatchString(lines.text)
		}
	}
	return false
}
