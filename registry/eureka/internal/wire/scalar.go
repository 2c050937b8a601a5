package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
)

// Eureka's versions disagree on which numbers and booleans are quoted in JSON.
// These types read either form, and write the one that current servers do.
type (
	// A Number is written bare.
	Number int64
	// A Stamp is a time in Unix milliseconds, written in quotes.
	Stamp int64
	// A Flag is written in quotes.
	Flag bool
)

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Number) UnmarshalJSON(data []byte) error {
	return unmarshalScalar(data, (*int64)(n), func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) })
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Stamp) UnmarshalJSON(data []byte) error { return (*Number)(s).UnmarshalJSON(data) }

// MarshalJSON implements [json.Marshaler].
func (s Stamp) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%d"`, int64(s)), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (f *Flag) UnmarshalJSON(data []byte) error {
	return unmarshalScalar(data, (*bool)(f), strconv.ParseBool)
}

// MarshalJSON implements [json.Marshaler].
func (f Flag) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%t"`, bool(f)), nil }

func unmarshalScalar[T any](data []byte, into *T, parse func(string) (T, error)) error {
	text := string(bytes.Trim(data, `" `))
	if text == "" || text == "null" {
		*into = *new(T) // not the default: a port of null is not port 7001
		return nil
	}
	value, err := parse(text)
	if err != nil {
		// The decoder adds the name of the field to this type of error alone.
		return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.40q", text), Type: reflect.TypeFor[T]()}
	}
	*into = value
	return nil
}
