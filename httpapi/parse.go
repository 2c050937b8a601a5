package httpapi

import (
	"encoding"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/virga/virga/internal/javatime"
)

// These errors leave out the value, which may be a secret.
var (
	errNotBool    = errors.New("want true or false")
	errNotInteger = errors.New("want a whole number")
	errNotCount   = errors.New("want a whole number that is not negative")
	errNotNumber  = errors.New("want a finite number")
	errRange      = errors.New("the number is out of range")
)

// ParseString takes a parameter as it is. A json.Number must be a number, and keeps
// its digits.
func ParseString[T ~string](text string) (T, error) {
	if _, isNumber := any(T("")).(json.Number); !isNumber {
		return T(text), nil
	}
	f, err := ParseFloat[float64](text)
	if text = strings.TrimSpace(text); !json.Valid([]byte(text)) { // such as .5
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	return T(text), err
}

// ParseBool parses what strconv.ParseBool does, and also yes and no, and the
// on and off of a browser's check box, in upper or lower case.
func ParseBool[T ~bool](text string) (T, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "on", "yes":
		return true, nil
	case "off", "no":
		return false, nil
	}
	b, err := strconv.ParseBool(text)
	if err != nil {
		return false, errNotBool
	}
	return T(b), nil
}

// ParseInt parses a decimal integer that fits in T.
func ParseInt[T ~int | ~int8 | ~int16 | ~int32 | ~int64](text string) (T, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, bits[T]())
	return T(n), numberError(err, errNotInteger)
}

// ParseUint parses an unsigned decimal integer that fits in T.
func ParseUint[T ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64](text string) (T, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, bits[T]())
	return T(n), numberError(err, errNotCount)
}

// ParseFloat parses a number. It rejects NaN and the infinities, which JSON
// cannot hold and which slip through range checks.
func ParseFloat[T ~float32 | ~float64](text string) (T, error) {
	f, err := strconv.ParseFloat(strings.TrimSpace(text), bits[T]())
	if err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return 0, errNotNumber
	}
	return T(f), numberError(err, errNotNumber)
}

// ParseDuration parses ISO 8601, such as PT1M30S, or Go's form, such as 90s. It
// rejects a number without a unit.
func ParseDuration(text string) (time.Duration, error) { return javatime.ParseDuration(text) }

// ParseText parses a type that has an UnmarshalText method. For a time.Time it
// also parses Java's forms, in which a time without an offset is in UTC.
func ParseText[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (T, error) {
	var value T
	var err error
	if t, ok := any(&value).(*time.Time); ok {
		*t, err = javatime.ParseTime(text)
	} else {
		err = P(&value).UnmarshalText([]byte(text))
	}
	return value, err
}

func bits[T any]() int {
	var zero T
	return 8 * int(unsafe.Sizeof(zero))
}

func numberError(err, malformed error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return errRange
	}
	return malformed
}
