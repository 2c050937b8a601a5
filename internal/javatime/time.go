package javatime

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

var (
	errTime  = errors.New(`want a time such as "2030-01-31T10:15:30Z"`)
	errRange = errors.New("want a year from 0 to 9999, and an offset below 24 hours")
)

const maxEpochDigits = 15

// maxSecondsDigits separates epoch seconds, which have 10 digits until the year
// 2286, from epoch milliseconds, which have more since 26 April 1970.
const maxSecondsDigits = 10

// ParseTime parses what Java's Instant, OffsetDateTime, ZonedDateTime,
// LocalDateTime, LocalDate and Date are written as. A time without an offset is
// in UTC. A space may stand for the T.
func ParseTime(text string) (time.Time, error) {
	text = strings.ToUpper(text)
	rest, zone, _ := strings.Cut(text, "[")
	if strings.HasSuffix(zone, "]") && strings.Contains(layoutOf(rest), "Z") {
		text = rest // the offset before the zone's name fixes the instant
	}
	t, err := time.Parse(layoutOf(text), text)
	if err == nil {
		return Writable(t)
	}
	// A number of another length is more likely a date, such as 20300131.
	if whole, _, _ := strings.Cut(text, "."); len(whole) == len("1700000000") || len(whole) == len("1700000000000") {
		return ParseEpoch(text)
	}
	return time.Time{}, errTime
}

// Writable returns t if RFC 3339 can hold it, so that a time that has been read can
// also be written and stored. An offset with seconds is rounded up, at the same instant.
func Writable(t time.Time) (time.Time, error) {
	_, offset := t.Zone()
	if offset%60 != 0 {
		offset += (60 - offset%60) % 60
		t = t.In(time.FixedZone("", offset))
	}
	if year := t.Year(); year < 0 || year > 9999 || max(offset, -offset) >= 24*60*60 {
		return time.Time{}, errRange
	}
	return t, nil
}

// layoutOf returns the only layout that text can have.
func layoutOf(text string) string {
	const date = len(time.DateOnly)
	if len(text) <= date {
		return time.DateOnly
	}
	clock, offset := text[date+1:], ""
	if i := strings.IndexAny(clock, "Z+-"); i >= 0 {
		clock, offset = clock[:i], clock[i:]
	}
	layout := "2006-01-02T15:04"
	if text[date] == ' ' {
		layout = "2006-01-02 15:04"
	}
	if len(clock) > len("15:04") {
		layout += ":05" // which also reads a fraction
	}
	switch len(offset) {
	case 0:
		return layout
	case len("+01"):
		return layout + "Z07"
	case len("+0100"):
		return layout + "Z0700"
	case len("+01:00:00"):
		return layout + "Z07:00:00"
	}
	return layout + "Z07:00"
}

// ParseEpoch parses a number of seconds since 1970, which Jackson writes with a
// fraction for an Instant, or of milliseconds, which it writes for a Date.
func ParseEpoch(text string) (time.Time, error) {
	unsigned, negative := strings.CutPrefix(text, "-")
	whole, fraction, hasPoint := strings.Cut(unsigned, ".")
	count, err := strconv.ParseUint(whole, 10, 63)
	nanos, ok := parseNanos(fraction)
	if err != nil || !ok || len(whole) > maxEpochDigits || hasPoint && fraction == "" {
		return time.Time{}, errTime
	}
	n := int64(count)
	if negative {
		n, nanos = -n, -nanos
	}
	if fraction == "" && len(whole) > maxSecondsDigits {
		return Writable(time.UnixMilli(n).UTC())
	}
	return Writable(time.Unix(n, nanos).UTC())
}

// FromFields returns the time in UTC that Jackson writes as an array: the year,
// month and day, and perhaps the hour, minute, second and nanosecond.
func FromFields(fields []int) (time.Time, error) {
	var f [7]int
	if n := copy(f[:], fields); n < len(fields) || n < 3 || n == 4 {
		return time.Time{}, errTime
	}
	t := time.Date(f[0], time.Month(f[1]), f[2], f[3], f[4], f[5], f[6], time.UTC)
	if f != [7]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond()} {
		return time.Time{}, errTime // such as 31 February
	}
	return Writable(t)
}
