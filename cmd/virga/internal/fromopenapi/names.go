package fromopenapi

import (
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/virga/virga/cmd/virga/internal/gen"
	"github.com/virga/virga/internal/transport/rules"
)

// words joins the words of text in Go's style: owner-id and OWNER_ID are OwnerID.
// The result may be empty, or start with a digit or a letter that has no capital.
func words(text string) string {
	var b strings.Builder
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if word == strings.ToUpper(word) {
			word = strings.ToLower(word)
		}
		b.WriteString(gen.Exported(word))
	}
	return b.String()
}

// exported returns an exported identifier for any text.
func exported(text string) string {
	name := words(text)
	if !token.IsExported(name) {
		name = "X" + name
	}
	return name
}

// local returns the name of a parameter for any text.
func local(text string) string {
	name := rules.LowerCamel(exported(text))
	switch {
	case name == "type":
		return "typ"
	case token.IsKeyword(name):
		return name + "Param"
	case !token.IsExported(gen.Exported(name)): // its first letter does not change case both ways
		return "x" + name
	}
	return name
}

// A scope holds the names that are taken. Names that differ only in case count as
// the same, because gen derives fields and file names from them.
type scope map[string]bool

func (s scope) free(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return s[strings.ToLower(name)] })
}

func (s scope) take(names ...string) {
	for _, name := range names {
		s[strings.ToLower(name)] = true
	}
}

// claim takes the first of the choices that is free, or else the last with a number.
func (s scope) claim(choices ...string) string {
	name := firstThat(func(name string) bool { return s.free(name) }, choices...)
	s.take(name)
	return name
}

func firstThat(fits func(name string) bool, choices ...string) string {
	if i := slices.IndexFunc(choices, fits); i >= 0 {
		return choices[i]
	}
	for n := 2; ; n++ {
		if name := choices[len(choices)-1] + strconv.Itoa(n); fits(name) {
			return name
		}
	}
}

var (
	// idSuffix is what springdoc and Springfox add to the name of a Java method.
	idSuffix = regexp.MustCompile(`(Using(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS))?(_\d+)*$`)
	// classSuffix ends the tag that springdoc makes from the name of a class.
	classSuffix = regexp.MustCompile(`(Rest|API)?(Controller|Resource|Endpoint)(Impl)?$`)
	// dtoSuffix ends the name of a class that only carries data.
	dtoSuffix = regexp.MustCompile(`(Request|Response|Dto|DTO|Vo|VO)+$`)
)

// methodName returns the name for an operation: its ID, or else one such as GetOwnersByID.
func methodName(id, verb, path string) string {
	if name := words(idSuffix.ReplaceAllString(id, "")); token.IsExported(name) {
		return name
	}
	return words(verb + strings.ReplaceAll(path, "{", " by "))
}

// interfaceNames returns the choices for the interface of a tag. A tag that makes
// no Go name gives way to fallback.
func interfaceNames(tag, fallback string) []string {
	name := words(tag)
	stem := strings.TrimSuffix(classSuffix.ReplaceAllString(name, ""), "API")
	switch {
	case !token.IsExported(stem):
		return []string{strings.TrimSuffix(exported(fallback), "API") + "API"}
	case stem == name:
		return []string{name, name + "API"}
	}
	return []string{stem + "API"}
}

// nested returns the name of a type that is declared in place: Pet and status give
// PetStatus, and so do Pet and petStatus.
func nested(owner, property string) string {
	if name := words(property); strings.HasPrefix(name, owner) && name != owner {
		return name
	}
	return owner + words(property)
}

// enumNames returns the choices for the enum in a field: OrderStatus for Status in
// OrderResponse, but FuelType for FuelType.
func enumNames(owner, field string) []string {
	if stem := dtoSuffix.ReplaceAllString(owner, ""); stem != "" {
		owner = stem
	}
	if strings.IndexFunc(field[1:], unicode.IsUpper) > 0 {
		return []string{field, nested(owner, field)}
	}
	return []string{nested(owner, field)}
}

// singular returns the name for an item of a list called name.
func singular(name string) string {
	for _, ending := range [][2]string{{"ies", "y"}, {"sses", "ss"}, {"uses", "us"}, {"ss", "ss"}, {"us", "us"}, {"s", ""}} {
		if stem, ok := strings.CutSuffix(name, ending[0]); ok && stem != "" {
			return stem + ending[1]
		}
	}
	return name
}
