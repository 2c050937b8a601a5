// Package unjson decodes the JSON bodies of calls, with the results of
// encoding/json in a fraction of its time.
package unjson

import (
	"encoding/json"

	fast "github.com/goccy/go-json"
)

// Decode is json.Unmarshal, except that a field with the string option also takes
// a number such as "+2" or ".5". It keeps no reference to data.
func Decode[T any](data []byte, dst *T) error {
	if fast.Unmarshal(data, dst) == nil {
		return nil
	}
	// Callers look for encoding/json's own errors.
	*dst = *new(T)
	return json.Unmarshal(data, dst)
}
