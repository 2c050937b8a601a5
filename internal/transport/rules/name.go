package rules

import (
	"cmp"
	"reflect"
	"strings"
	"unicode"
)

// FieldTag returns the struct tag that names a field in the given part of a request:
// "query", "form", or any other for JSON.
func FieldTag(tags reflect.StructTag, place string) string {
	if place != "query" && place != "form" {
		return tags.Get("json")
	}
	// Gin and go-zero use the form tag for queries too.
	return cmp.Or(tags.Get(place), tags.Get("form"), tags.Get("json"))
}

// WireName returns the name of a field in the given part of a request.
func WireName(field string, tags reflect.StructTag, place string) string {
	if place == "query" || place == "form" {
		field = LowerCamel(field)
	}
	name, _, _ := strings.Cut(FieldTag(tags, place), ",")
	return cmp.Or(name, field)
}

// LowerCamel turns ID into id, IDs into ids and URLPath into urlPath.
func LowerCamel(name string) string {
	runes := []rune(name)
	n := 0
	for n < len(runes) && unicode.IsUpper(runes[n]) {
		n++
	}
	if n > 1 && n < len(runes) && unicode.IsLower(runes[n]) && string(runes[n:]) != "s" {
		n-- // the last capital starts the next word
	}
	return strings.ToLower(string(runes[:n])) + string(runes[n:])
}
