package props

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	quantity    = regexp.MustCompile(`^([-+]?\d[\d_]{0,40}(?:\.\d{1,20})?) *([a-zµ]*)$`)
	isoDuration = regexp.MustCompile(`^([-+]?)p(?:(\d+)d)?(?:t([\d.hms]+))?$`)
)

// ParseBool reads any of Spring's spellings of true and false.
func ParseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, strconv.ErrSyntax
}

// ParseDuration reads Spring's forms and Go's. A bare number counts in unit.
func ParseDuration(s string, unit time.Duration) (time.Duration, error) {
	const day = 24 * time.Hour
	s = strings.ToLower(s)
	if m := quantity.FindStringSubmatch(s); m != nil {
		switch m[2] {
		case "":
			return scale(m[1], unit)
		case "d":
			return scale(m[1], day)
		}
		return time.ParseDuration(strings.ReplaceAll(m[1], "_", "") + m[2])
	}
	if m := isoDuration.FindStringSubmatch(s); m != nil && m[2]+m[3] != "" {
		days, err := scale("0"+m[2], day)
		if err != nil {
			return 0, err
		}
		s = m[1] + days.String() + m[3]
	}
	return time.ParseDuration(s)
}

// ParseDataSize reads a number of bytes, such as 512 or 64KB.
func ParseDataSize(s string) (int64, error) {
	if m := quantity.FindStringSubmatch(strings.ToLower(s)); m != nil {
		for i, prefix := range []string{"", "k", "m", "g", "t"} {
			if m[2] == prefix || m[2] == prefix+"b" || i > 0 && m[2] == prefix+"ib" {
				return scale(m[1], int64(1)<<(10*i))
			}
		}
	}
	return 0, strconv.ErrSyntax
}

// scale multiplies a decimal number by unit exactly, and drops the fraction.
func scale[T ~int64](number string, unit T) (T, error) {
	r, ok := new(big.Rat).SetString(strings.ReplaceAll(number, "_", ""))
	if !ok {
		return 0, strconv.ErrSyntax
	}
	n := new(big.Int).Mul(r.Num(), big.NewInt(int64(unit)))
	if !n.Quo(n, r.Denom()).IsInt64() {
		return 0, strconv.ErrRange
	}
	return T(n.Int64()), nil
}
