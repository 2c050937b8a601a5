// Package javatime reads and writes times and durations in the forms that Java
// uses. Its errors leave out the value, which may be a secret.
package javatime

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

var (
	errDuration      = errors.New(`want a duration with its unit, such as "PT1M30S"`)
	errDurationRange = errors.New("the duration is over 292 years")
)

// AppendDuration appends d in ISO 8601, as java.time.Duration writes it.
func AppendDuration(b []byte, d time.Duration) []byte {
	b = append(b, "PT"...)
	if hours := d / time.Hour; hours != 0 {
		b = append(strconv.AppendInt(b, int64(hours), 10), 'H')
	}
	if minutes := d % time.Hour / time.Minute; minutes != 0 {
		b = append(strconv.AppendInt(b, int64(minutes), 10), 'M')
	}
	if seconds := d % time.Minute; seconds != 0 || d == 0 {
		// A float64 holds these 11 digits exactly enough to print them.
		b = append(strconv.AppendFloat(b, float64(seconds)/float64(time.Second), 'f', -1, 64), 'S')
	}
	return b
}

// ParseDuration parses ISO 8601, such as "PT1M30S", or what [time.ParseDuration]
// does, such as "90s". Of the numbers without a unit it takes only 0.
//
// The ISO grammar is that of java.time.Duration, in which each number has its own sign.
func ParseDuration(text string) (time.Duration, error) {
	sign, rest, isISO := strings.Cut(strings.ToUpper(text), "P")
	if !isISO {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, errDuration
		}
		return d, nil
	}
	date, clock, hasClock := strings.Cut(rest, "T")
	if sign != "" && sign != "+" && sign != "-" || rest == "" || hasClock && clock == "" {
		return 0, errDuration
	}
	var sum durationSum
	date = sum.take(date, "D", 24*time.Hour)
	clock = sum.take(sum.take(sum.take(clock, "H", time.Hour), "M", time.Minute), "S", time.Second)
	if date != "" || clock != "" {
		return 0, errDuration
	}
	if sign == "-" {
		sum.total, sum.overflow = -sum.total, sum.overflow || sum.total == math.MinInt64
	}
	if sum.overflow {
		return 0, errDurationRange
	}
	return sum.total, nil
}

type durationSum struct {
	total    time.Duration
	overflow bool
}

// take adds the number of units that text starts with, if any, and returns the rest of text.
func (s *durationSum) take(text, letter string, unit time.Duration) (rest string) {
	number, rest, found := strings.Cut(text, letter)
	if !found {
		return text
	}
	var fraction string
	if i := strings.IndexAny(number, ".,"); i >= 0 && unit == time.Second {
		number, fraction = number[:i], number[i+1:]
	}
	whole, err := strconv.ParseInt(number, 10, 64)
	nanos, ok := parseNanos(fraction)
	if err != nil || !ok {
		return text
	}
	if number[0] == '-' {
		nanos = -nanos
	}
	s.overflow = s.overflow || time.Duration(whole)*unit/unit != time.Duration(whole)
	for _, d := range [...]time.Duration{time.Duration(whole) * unit, time.Duration(nanos)} {
		s.overflow = s.overflow || (s.total+d < s.total) != (d < 0)
		s.total += d
	}
	return rest
}

// parseNanos reads the digits after a decimal point, of which there may be none to nine.
func parseNanos(digits string) (int64, bool) {
	const zeros = "000000000"
	n, err := strconv.ParseUint((digits + zeros)[:len(zeros)], 10, 32)
	return int64(n), err == nil && len(digits) <= len(zeros)
}
