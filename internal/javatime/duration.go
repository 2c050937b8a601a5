// Package javatime reads and writes times and durations in the forms that Java
// uses. Its errors leave out the value, which may be a secret.
package javatime

import (
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errDuration      = errors.New(`want a duration with its unit, such as "PT1M30S"`)
	errDurationRange = errors.New("the duration is over 292 years")

	// isoDuration is the grammar of java.time.Duration. Each number has its own sign.
	isoDuration = regexp.MustCompile(`^(?i)([-+]?)P(?:([-+]?\d{1,19})D)?(?:T(?:([-+]?\d{1,19})H)?(?:([-+]?\d{1,19})M)?(?:([-+]?\d{1,19}(?:[.,]\d{0,9})?)S)?)?$`)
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
func ParseDuration(text string) (time.Duration, error) {
	parts := isoDuration.FindStringSubmatch(text)
	if parts == nil || strings.ContainsAny(text[len(text)-1:], "PTpt") {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, errDuration
		}
		return d, nil
	}
	var sum big.Rat
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		// The exponent keeps a leading zero from meaning octal.
		if n, ok := new(big.Rat).SetString(strings.Replace(parts[2+i], ",", ".", 1) + "e0"); ok {
			sum.Add(&sum, n.Mul(n, big.NewRat(int64(unit), 1)))
		}
	}
	if parts[1] == "-" {
		sum.Neg(&sum)
	}
	if !sum.Num().IsInt64() {
		return 0, errDurationRange
	}
	return time.Duration(sum.Num().Int64()), nil
}
