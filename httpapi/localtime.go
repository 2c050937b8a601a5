package httpapi

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/virga/virga/internal/javatime"
	"github.com/virga/virga/internal/quickjson"
)

// A LocalDate travels as Java's LocalDate, such as 2030-01-31. Convert to and from
// it with LocalDate(t) and time.Time(d).
//
// It is written as the date in its own location. It is read from any form of a
// time.Time but a number, and becomes midnight UTC on the date that was written.
type LocalDate time.Time

var errDate = errors.New(`want a date such as "2030-01-31"`)

// String returns the date as it is sent.
func (d LocalDate) String() string { return time.Time(d).Format(time.DateOnly) }

// IsZero reports whether d is the zero time, for the omitzero option.
func (d LocalDate) IsZero() bool { return time.Time(d).IsZero() }

// MarshalText implements [encoding.TextMarshaler].
func (d LocalDate) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *LocalDate) UnmarshalText(text []byte) error { return d.set(javatime.ParseTime(string(text))) }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (d *LocalDate) UnmarshalJSON(data []byte) error {
	// Jackson takes a number for days. As an instant it has no one date.
	if c := data[0]; c == '-' || '0' <= c && c <= '9' {
		return errDate
	}
	return d.set(readTime(data))
}

// Value implements [driver.Valuer], for a DATE column.
func (d LocalDate) Value() (driver.Value, error) { return d.String(), nil }

// Scan implements [database/sql.Scanner].
func (d *LocalDate) Scan(column any) error {
	t, err := scanTime(column)
	if err != nil {
		return err
	}
	return d.set(t, nil)
}

func (d *LocalDate) set(t time.Time, err error) error {
	if err != nil {
		return errDate
	}
	*d = LocalDate(time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC))
	return nil
}

// A LocalDateTime travels as Java's LocalDateTime, such as 2030-01-31T10:15:30.
// Convert to and from it with LocalDateTime(t) and time.Time(d).
//
// It is written as the date and time in its own location, without the offset. It
// is read from any form that a time.Time is, and is then in UTC.
type LocalDateTime time.Time

// String returns the date and time as they are sent.
func (d LocalDateTime) String() string { return time.Time(d).Format("2006-01-02T15:04:05.999999999") }

// IsZero reports whether d is the zero time, for the omitzero option.
func (d LocalDateTime) IsZero() bool { return time.Time(d).IsZero() }

// MarshalText implements [encoding.TextMarshaler].
func (d LocalDateTime) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *LocalDateTime) UnmarshalText(text []byte) error {
	return d.set(javatime.ParseTime(string(text)))
}

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (d *LocalDateTime) UnmarshalJSON(data []byte) error { return d.set(readTime(data)) }

// Value implements [driver.Valuer], for a TIMESTAMP column without a time zone.
func (d LocalDateTime) Value() (driver.Value, error) {
	return time.Time(d).Format("2006-01-02 15:04:05.999999999"), nil
}

// Scan implements [database/sql.Scanner].
func (d *LocalDateTime) Scan(column any) error {
	t, err := scanTime(column)
	// A driver may give the time a location, which the column does not have.
	_, offset := t.Zone()
	return d.set(t.Add(time.Duration(offset)*time.Second), err)
}

func (d *LocalDateTime) set(t time.Time, err error) error {
	if err == nil {
		t, err = javatime.Writable(t.UTC())
	}
	*d = LocalDateTime(t)
	return err
}

func scanTime(column any) (time.Time, error) {
	switch v := column.(type) {
	case time.Time:
		return v, nil
	case string:
		return javatime.ParseTime(v)
	case []byte:
		return javatime.ParseTime(string(v))
	}
	return time.Time{}, fmt.Errorf("want a time or a text, not %T; for a column that may be NULL, use a pointer", column)
}

// readTime refuses "", which package quickjson then reads as null.
func readTime(data []byte) (t time.Time, err error) {
	err = quickjson.ReadTime(data, &t)
	return t, err
}
