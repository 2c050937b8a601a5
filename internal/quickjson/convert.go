package quickjson

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"

	"github.com/virga/virga/internal/javatime"
)

// ReadTime reads a JSON value in any of the forms that Jackson has for a time.
func ReadTime(data []byte, dst *time.Time) (err error) {
	switch data[0] {
	case 'n':
	case '"':
		*dst, err = javatime.ParseTime(unquote(data))
	case '[':
		var fields []int
		if len(data) > maxScalar || json.Unmarshal(data, &fields) != nil {
			fields = nil
		}
		*dst, err = javatime.FromFields(fields)
	default:
		*dst, err = javatime.ParseEpoch(string(data))
	}
	return err
}

// readDuration refuses a whole number, which is nanoseconds to Go and seconds to
// Jackson. Only Jackson writes a fraction.
func readDuration(data []byte, dst *time.Duration) (err error) {
	switch {
	case data[0] == 'n':
	case data[0] == '"':
		*dst, err = javatime.ParseDuration(unquote(data))
	case bytes.ContainsRune(data, '.'):
		*dst, err = javatime.ParseDuration("PT" + string(data) + "S")
	default:
		*dst, err = javatime.ParseDuration(string(data))
	}
	return err
}

var numberType = reflect.TypeFor[stdjson.Number]()

// readNumber keeps the digits of a number, which may be quoted. The decoder alone would
// take the type for any string.
func readNumber(data []byte, dst *stdjson.Number) error {
	text := string(data)
	switch data[0] {
	case 'n':
		return nil
	case '"':
		text = unquote(data)
	}
	if !isNumber(text) || text != strings.TrimSpace(text) {
		return errors.New("want a finite number")
	}
	*dst = stdjson.Number(text)
	return nil
}

func isNumber(text string) bool {
	return jsontext.Value(text).Kind() == '0' && jsontext.Value(text).IsValid()
}

// unquote returns the text of a JSON string.
func unquote(data []byte) string {
	var buffer [64]byte
	text, _ := jsontext.AppendUnquote(buffer[:0], data) // the decoder has checked the syntax
	return string(text)
}

// maxScalar bounds the length of a value that is converted.
const maxScalar = 128

// convert returns a scalar as the kind of JSON that a t is read from, or nil if it
// has that kind or would lose anything.
func convert(value jsontext.Value, t reflect.Type) []byte {
	text, kind := string(value), value.Kind()
	isString := t.Kind() == reflect.String
	switch {
	case text == `""` && (!isString || t == numberType): // what a browser sends for a blank field
		return []byte("null")
	case kind == 'n', isString && kind == '"', !isScalar(t), isTime(t):
		return nil
	case isString:
		return []byte(`"` + text + `"`)
	case kind == '"':
		text = strings.TrimSpace(unquote(value))
	}
	if t.Kind() != reflect.Bool {
		return asNumber(text)
	}
	b, err := strconv.ParseBool(text)
	if err != nil {
		return nil
	}
	return strconv.AppendBool(nil, b)
}

// quote is convert for a number or a bool whose field has the string option.
func quote(value jsontext.Value) []byte {
	switch kind := value.Kind(); {
	case string(value) == `""`:
		return []byte("null")
	case kind == '"', kind == 'n':
		return nil
	}
	return []byte(`"` + string(value) + `"`)
}

// asNumber returns the number in text, without a fraction or an exponent if it is
// whole. It returns nil if text holds no number.
func asNumber(text string) []byte {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.AppendInt(nil, n, 10)
	}
	if len(text) > maxScalar || !isNumber(text) {
		return nil
	}
	f, _ := strconv.ParseFloat(text, 64) // it is infinite if out of range
	// A float64 has too few digits to tell whether the number is whole. But it shows
	// that the exponent is small enough to work that out.
	if f == 0 && strings.Trim(text, "+-0.") == "" || 1 <= math.Abs(f) && math.Abs(f) < 1e20 {
		if exact, ok := new(big.Rat).SetString(text); ok && exact.IsInt() {
			return exact.Num().Append(nil, 10)
		}
	}
	return []byte(text)
}

// wanted describes the JSON that a scalar type is read from.
func wanted(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		limit := int64(1)<<(t.Bits()-1) - 1
		return "a whole number from " + strconv.FormatInt(-limit-1, 10) + " to " + strconv.FormatInt(limit, 10)
	case zero.CanUint():
		return "a whole number from 0 to " + strconv.FormatUint(1<<t.Bits()-1, 10)
	case zero.CanFloat():
		return "a finite number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	}
	return "a string"
}
