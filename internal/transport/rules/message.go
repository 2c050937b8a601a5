package rules

import (
	"reflect"
	"strings"
)

var comparisons = map[string]struct{ amount, instant string }{
	"len": {"exactly", "equal to"}, "eq": {"exactly", "equal to"}, "ne": {"other than", "other than"},
	"min": {"at least", "no earlier than"}, "gte": {"at least", "no earlier than"}, "gt": {"more than", "after"},
	"max": {"at most", "no later than"}, "lte": {"at most", "no later than"}, "lt": {"less than", "before"},
}

// Message says what a value of type t must be, as the end of a sentence about it. It
// never shows the value, which may be a secret. wireName converts the Go name of
// another field.
func (f Failure) Message(t reflect.Type, wireName func(string) string) string {
	t = Indirect(t)
	name, ofField := strings.CutSuffix(f.Rule, "field")
	if words, ok := comparisons[strings.TrimSuffix(name, "cs")]; ok {
		limit := f.Param
		if ofField {
			limit = wireName(limit)
		}
		switch kind := t.Kind(); {
		case IsTime(t) && !ofField:
			return "must be " + words.instant + " the present"
		case IsTime(t), name == "eq" && (ofField || kind == reflect.String), name == "ne":
			return "must be " + words.instant + " " + limit
		case kind == reflect.String && !ofField:
			return "must have " + words.amount + " " + count(limit, "character")
		case (kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map) && !ofField:
			return "must have " + words.amount + " " + count(limit, "item")
		}
		return "must be " + words.amount + " " + limit
	}
	switch first, _, _ := strings.Cut(f.Rule, "_"); {
	case strings.Contains(f.Rule, "|"):
	case first == "required":
		return "is required"
	case first == "excluded", first == "isdefault":
		return "must not be set"
	case first == "notblank":
		return "must not be blank"
	case first == "oneof":
		return "must be one of: " + f.Param
	case first == "email":
		return "must be an email address"
	case first == "unique":
		return "must not repeat an item"
	case f.Param != "":
		return "must satisfy " + f.Rule + "=" + f.Param
	}
	return "must satisfy " + f.Rule
}

func count(n, noun string) string {
	if n == "1" {
		return n + " " + noun
	}
	return n + " " + noun + "s"
}
