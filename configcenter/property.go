package configcenter

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/props"
)

// A Property is one key, its value and where they came from. Printing or
// logging it shows no secret.
type Property struct {
	// Key is spelt as in its source.
	Key string
	// Value has its placeholders filled and is decrypted, unless Err is set.
	Value string
	// Source names a file, a layer of a remote source, "command line" or
	// "environment variable NAME".
	Source string
	// Line is the line in Source, or zero.
	Line int
	// Secret is set if the key looks like a secret's, the value was decrypted,
	// or a placeholder brought in another secret.
	Secret bool
	// Err says why the value cannot be used, such as a placeholder that has no
	// value. Text and the other conversions return it.
	Err error

	yamlKind // of a value from a local file, for [props.KindOf]
}

type yamlKind = props.Kind

// Origin returns "source:line", or the source alone.
func (p Property) Origin() string {
	if p.Line == 0 {
		return p.Source
	}
	return p.Source + ":" + strconv.Itoa(p.Line)
}

// String returns "key=value", with the value masked.
func (p Property) String() string { return p.Key + "=" + p.Masked() }

// LogValue implements [slog.LogValuer].
func (p Property) LogValue() slog.Value { return slog.StringValue(p.String()) }

// A KeyError is a fault in one property.
type KeyError struct {
	Key    string
	Origin string
	Err    error
}

func (e *KeyError) Error() string { return fmt.Sprintf("%s: %.500s: %v", e.Origin, e.Key, e.Err) }

func (e *KeyError) Unwrap() error { return e.Err }

// Errorf returns a [*KeyError] for the property. To quote the value, pass
// Masked.
func (p Property) Errorf(format string, args ...any) error {
	return &KeyError{Key: p.Key, Origin: p.Origin(), Err: fmt.Errorf(format, args...)}
}

// Text returns the value, or an error if it cannot be used.
func (p Property) Text() (string, error) {
	if p.Err != nil {
		return "", p.Errorf("%w", p.Err)
	}
	return p.Value, nil
}

// blank reports whether the key was given no value, as in "timeout:".
func (p Property) blank() bool { return p.Err == nil && strings.TrimSpace(p.Value) == "" }

func convert[T any](p Property, want string, parse func(string) (T, error)) (T, error) {
	var zero T
	text, err := p.Text()
	if err != nil {
		return zero, err
	}
	v, err := parse(strings.TrimSpace(text))
	if errors.Is(err, strconv.ErrRange) {
		return zero, p.Errorf("%.80q is out of range", p.Masked())
	} else if err != nil {
		return zero, p.Errorf("%.80q is not %s", p.Masked(), want)
	}
	return v, nil
}

// Bool reads true, yes, on or 1, and false, no, off or 0, in any case.
func (p Property) Bool() (bool, error) {
	return convert(p, "true or false", props.ParseBool)
}

// Int reads a whole number, in decimal or after 0x. Leading zeros do not make
// it octal, and underscores may group its digits. It accepts 5.0, but not 5.5.
func (p Property) Int() (int64, error) { return p.signed(64) }

func (p Property) signed(bits int) (int64, error) {
	return convert(p, "a whole number", func(s string) (int64, error) {
		digits, base := integerBase(s)
		return strconv.ParseInt(digits, base, bits)
	})
}

func (p Property) unsigned(bits int) (uint64, error) {
	return convert(p, "a whole number of zero or more", func(s string) (uint64, error) {
		digits, base := integerBase(strings.TrimPrefix(s, "+"))
		return strconv.ParseUint(digits, base, bits)
	})
}

// javaDouble matches a float as a config server sends it: 1e3 arrives as 1000.0.
var javaDouble = regexp.MustCompile(`^-?\d{1,20}\.\d{1,20}(?:E\d\d?)?$`)

func integerBase(s string) (digits string, base int) {
	if props.IsIndex(s) {
		return s, 10
	}
	if javaDouble.MatchString(s) {
		exact, _ := new(big.Rat).SetString(s)
		return exact.RatString(), 10 // a fraction fails to parse
	}
	if strings.ContainsAny(s, "xX") {
		return s, 0
	}
	return strings.ReplaceAll(s, "_", ""), 10
}

// Float reads a finite number.
func (p Property) Float() (float64, error) { return p.float(64) }

func (p Property) float(bits int) (float64, error) {
	return convert(p, "a number", func(s string) (float64, error) {
		f, err := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), bits)
		if err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
			err = strconv.ErrSyntax
		}
		return f, err
	})
}

// Duration reads Spring's forms (500ms, 2d, PT10S) and Go's (1m30s). A bare
// number counts in the given unit.
func (p Property) Duration(unit time.Duration) (time.Duration, error) {
	return convert(p, "a duration such as 500ms or 10s", func(s string) (time.Duration, error) {
		return props.ParseDuration(s, unit)
	})
}

// DataSize reads a number of bytes, such as 512, 64KB or 1.5GB. As in Spring,
// a KB is 1024 bytes.
func (p Property) DataSize() (int64, error) {
	return convert(p, "a size such as 512KB or 10MB", props.ParseDataSize)
}

// A DataSize is a number of bytes that is decoded as by [Property.DataSize].
type DataSize int64
