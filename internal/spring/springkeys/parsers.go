package springkeys

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
)

// A Parser turns a property into a setting. Its errors come from
// [configcenter.Property.Errorf], so that they name the file, line and key.
type Parser[T any] func(configcenter.Property) (T, error)

// Text takes a value as it is.
func Text(p configcenter.Property) (string, error) { return p.Text() }

// Bool reads any of Spring's spellings of true and false.
func Bool(p configcenter.Property) (bool, error) { return p.Bool() }

// Size reads a number of bytes above zero, such as 512 or 64KB.
func Size(p configcenter.Property) (int64, error) {
	n, err := p.DataSize()
	if err == nil && n <= 0 {
		err = p.Errorf("%s is not a size above zero", p.Masked())
	}
	return n, err
}

// Int reads a whole number from least to most.
func Int(least, most int) Parser[int] {
	return func(p configcenter.Property) (int, error) {
		n, err := p.Int()
		if err == nil && (n < int64(least) || n > int64(most)) {
			err = p.Errorf("%d is not from %d to %d", n, least, most)
		}
		return int(n), err
	}
}

// Float reads a number from least to most.
func Float(least, most float64) Parser[float64] {
	return func(p configcenter.Property) (float64, error) {
		f, err := p.Float()
		if err == nil && (f < least || f > most) {
			err = p.Errorf("%g is not from %g to %g", f, least, most)
		}
		return f, err
	}
}

// Duration reads a duration of at least least. A bare number counts in unit.
func Duration(unit, least time.Duration) Parser[time.Duration] {
	return func(p configcenter.Property) (time.Duration, error) {
		d, err := p.Duration(unit)
		if err == nil && d < least {
			err = p.Errorf("%v is less than %v", d, least)
		}
		return d, err
	}
}

// OneOf reads one of the named choices, ignoring case, dashes and underscores.
func OneOf[T any](choices map[string]T) Parser[T] {
	return func(p configcenter.Property) (none T, err error) {
		text, err := p.Text()
		if err != nil {
			return none, err
		}
		for name, choice := range choices {
			if names.Fold(name) == names.Fold(strings.TrimSpace(text)) {
				return choice, nil
			}
		}
		return none, p.Errorf("%q is not one of %s", p.Masked(), strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
}

// From makes a Parser of a function of text. Its errors may quote the whole text,
// but no part that could be a secret.
func From[T any](parse func(string) (T, error)) Parser[T] {
	return func(p configcenter.Property) (value T, err error) {
		text, err := p.Text()
		if err != nil {
			return value, err
		}
		if value, err = parse(text); err != nil {
			if quoted := strconv.Quote(text); p.Secret && strings.Contains(err.Error(), quoted) {
				err = maskedError{err, strings.ReplaceAll(err.Error(), quoted, strconv.Quote(p.Masked()))}
			}
			err = p.Errorf("%w", err)
		}
		return value, err
	}
}

type maskedError struct {
	cause error
	text  string
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }
