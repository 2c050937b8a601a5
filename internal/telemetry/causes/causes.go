// Package causes decides which errors of an outage are worth a line in the log. The
// first error is often only a broken connection, and a later one says what to mend.
package causes

import (
	"slices"
	"strings"
	"unicode"
)

const maxKinds = 8

// Seen holds the kinds of error in one outage. The zero value is empty.
type Seen []string

// Add reports whether err is of a new kind, up to a limit. Errors that differ only in
// their digits, such as a port, are of one kind.
func (s *Seen) Add(err error) (isNew bool) {
	kind := strings.Join(strings.FieldsFunc(err.Error(), unicode.IsDigit), "")
	if len(*s) >= maxKinds || slices.Contains(*s, kind) {
		return false
	}
	*s = append(*s, kind)
	return true
}
