package props

import (
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxNumber is the length of the longest text that Spring reads as a number.
const maxNumber = 1024

// The numbers of YAML 1.1, as Spring's parser recognizes them.
var (
	yamlInt = regexp.MustCompile(`^[-+]?(?:0|0b_*[01][01_]*|0_*[0-7][0-7_]*|0x_*[[:xdigit:]][[:xdigit:]_]*|` +
		`[1-9][\d_]*(?::[0-5]?\d)*)$`)
	yamlFloat = regexp.MustCompile(`^(?:[-+]?(?:(?:\d[\d_]*\.[\d_]*|\._*\d[\d_]*)(?:[eE][-+]?\d+)?|\d[\d_]*[eE][-+]?\d+|` +
		`\d[\d_]*(?::[0-5]?\d)+\.[\d_]*|\.(?:inf|Inf|INF))|\.(?:nan|NaN|NAN))$`)
)

// Scalar returns the value that Spring, which reads YAML 1.1, gives an unquoted
// text. The value is spelled as Java prints it: off is false, 010 is 8, and 1e3
// is 1000.0.
func Scalar(text string) (string, Kind) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return "", Null
	case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON":
		return "true", Bool
	case "false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
		return "false", Bool
	}
	switch {
	case len(text) > maxNumber || strings.IndexByte("+-.0123456789", text[0]) < 0:
		return text, String
	case IsIndex(text) && text[0] != '0':
		return text, Number
	case yamlInt.MatchString(text):
		return parseInt(strings.ReplaceAll(text, "_", "")), Number
	case yamlFloat.MatchString(text):
		return formatFloat(parseFloat(strings.ReplaceAll(text, "_", "")))
	}
	return text, String
}

// scalarOf is Scalar for a node, which may have quotes or a tag.
func scalarOf(n *yaml.Node) (string, Kind) {
	if n.Style == 0 {
		return Scalar(n.Value)
	}
	switch n.Tag {
	case "!!bool", "!!int", "!!null":
		return Scalar(n.Value)
	case "!!float":
		if f, err := strconv.ParseFloat(n.Value, 64); err == nil {
			return formatFloat(f)
		}
		return Scalar(n.Value)
	}
	return n.Value, String
}

// parseInt returns in decimal a text that matches yamlInt.
func parseInt(text string) string {
	if !strings.Contains(text, ":") {
		n, _ := new(big.Int).SetString(text, 0) // Go has the same prefixes
		return n.String()
	}
	var n int32 // in base 60, Java's result overflows too
	for digit := range strings.SplitSeq(strings.TrimLeft(text, "+-"), ":") {
		d, _ := strconv.ParseInt(digit, 10, 64)
		n = n*60 + int32(d)
	}
	if text[0] == '-' {
		n = -n
	}
	return strconv.Itoa(int(n))
}

// parseFloat reads a text that matches yamlFloat.
func parseFloat(text string) float64 {
	digits := strings.ToLower(strings.TrimLeft(text, "+-"))
	if digits == ".inf" || digits == ".nan" {
		digits = digits[1:]
	}
	sum, weight := 0.0, int32(1)
	for _, digit := range slices.Backward(strings.Split(digits, ":")) {
		d, _ := strconv.ParseFloat(digit, 64) // one that is out of range is infinite
		sum += float64(d * float64(weight))   // the conversion prevents a fused multiply-add
		weight *= 60
	}
	if text[0] == '-' {
		return -sum
	}
	return sum
}

// formatFloat spells f as Java's Double.toString does.
func formatFloat(f float64) (string, Kind) {
	switch {
	case math.IsNaN(f):
		return "NaN", NonFinite
	case math.IsInf(f, 1):
		return "Infinity", NonFinite
	case math.IsInf(f, -1):
		return "-Infinity", NonFinite
	}
	format := byte('E')
	if size := math.Abs(f); size == 0 || 1e-3 <= size && size < 1e7 {
		format = 'f'
	}
	text, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, 64), "E")
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	if scientific {
		power, _ := strconv.Atoi(exponent)
		text += "E" + strconv.Itoa(power)
	}
	return text, Number
}
