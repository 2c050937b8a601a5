package props

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Canonical returns the form in which keys are compared: lower case, without
// dashes or underscores, and with dots for brackets. So "my.first-name[0]",
// "my.firstName.0" and "MY.FIRST_NAME[0]" all give "my.firstname.0".
func Canonical(key string) string {
	var buf [128]byte
	if folded := AppendCanonical(buf[:0], key); string(folded) != key {
		return string(folded)
	}
	return key
}

// AppendCanonical appends Canonical(key) to dst.
func AppendCanonical(dst []byte, key string) []byte {
	for i, r := range key {
		switch {
		case 'a' <= r && r <= 'z', '.' <= r && r <= '9':
			dst = append(dst, byte(r))
		case 'A' <= r && r <= 'Z':
			dst = append(dst, byte(r)+'a'-'A')
		case r == '-' || r == '_' || r == ']':
		case r == '[':
			if i > 0 && key[i-1] != '.' {
				dst = append(dst, '.')
			}
		default:
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
	}
	return dst
}

// Cut returns the first element of key, without brackets, and what follows it.
// Elements end at dots, except inside brackets: "a[b.c].d" is "a", "b.c", "d".
func Cut(key string) (element, rest string) {
	if strings.HasPrefix(key, "[") {
		depth := 0
		for i := range len(key) {
			switch key[i] {
			case '[':
				depth++
			case ']':
				depth--
				if depth == 0 {
					return key[1:i], strings.TrimPrefix(key[i+1:], ".")
				}
			}
		}
		return key, ""
	}
	for i := range len(key) {
		switch key[i] {
		case '.':
			return key[:i], key[i+1:]
		case '[':
			return key[:i], key[i:]
		}
	}
	return key, ""
}

// Split returns the elements of key, as Cut finds them.
func Split(key string) []string {
	var elements []string
	for key != "" {
		var element string
		element, key = Cut(key)
		elements = append(elements, element)
	}
	return elements
}

// SystemProperty reads an argument in Java's form, -Dkey=value. Without a value
// it takes a dot to tell the key from a program's own flag, such as -Debug.
func SystemProperty(arg string) (key, value string, ok bool) {
	property, ok := strings.CutPrefix(arg, "-D")
	key, value, valued := strings.Cut(property, "=")
	return key, value, ok && key != "" && (valued || strings.Contains(key, "."))
}

// IsIndex reports whether an element is all digits, as a list index is.
func IsIndex(element string) bool {
	for i := range len(element) {
		if element[i] < '0' || element[i] > '9' {
			return false
		}
	}
	return element != ""
}

// SplitList returns the items of a comma-separated value, trimmed, without the
// empty ones.
func SplitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
