package configcenter

import (
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// variableSource, and then its name, is the source of a variable.
const variableSource = "environment variable "

// A variable is one environment variable. Its name does not say which
// underscores stand for dots, so it is matched against keys, not parsed.
type variable struct {
	entry
	name string
	// words is the name in lower case, with one dot for each run of separators.
	words string
	// ambient marks what shells and platforms set for their own use. Only a
	// placeholder can reach it, so that PATH does not replace a key "path".
	ambient bool
	// applied marks a variable that replaced an entry, which now stands for it.
	applied bool
}

type environment struct {
	all    []*variable // sorted by name
	byName map[string]int
	byFold map[string][]int
}

// clone returns variables for one snapshot to mark and fill in.
func (env environment) clone() environment {
	storage := make([]variable, len(env.all))
	env.all = slices.Clone(env.all)
	for i, v := range env.all {
		storage[i], env.all[i] = *v, &storage[i]
	}
	return env
}

// named returns the variable with exactly this name, or nil.
func (env *environment) named(name string) *variable {
	if i, ok := env.byName[name]; ok {
		return env.all[i]
	}
	return nil
}

// value returns that of a variable, or "".
func (env *environment) value(name string) string {
	if v := env.named(name); v != nil {
		return v.Value
	}
	return ""
}

var (
	shellVariables = strings.Fields("HOME PATH USER USERNAME LOGNAME SHELL PWD OLDPWD LANG LANGUAGE TERM HOSTNAME MAIL EDITOR PAGER DISPLAY TMP TEMP TMPDIR OS")
	// Kubernetes and Docker describe every nearby service in these.
	linkVariable = regexp.MustCompile(`_PORT=(tcp|udp)://|^[^=]*_PORT_\d+_(TCP|UDP)`)
)

func readEnvironment(environ []string) environment {
	env := environment{byName: make(map[string]int, len(environ)), byFold: make(map[string][]int, len(environ))}
	for _, pair := range slices.Backward(environ) {
		name, value, ok := strings.Cut(pair, "=")
		words := strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
			return r == '_' || r == '.' || r == '-' || r == '[' || r == ']'
		}), ".")
		if !ok || words == "" || env.named(name) != nil {
			continue
		}
		v, shell := &variable{name: name, words: words}, slices.Contains(shellVariables, strings.ToUpper(name))
		v.ambient = name[0] == '_' || name == jsonVariable || shell ||
			strings.Contains(name, "_PORT") && linkVariable.MatchString(pair)
		v.Property = Property{
			Key:    keyFor(words),
			Value:  value,
			Source: variableSource + name,
			// PWD and OLDPWD are folders, whatever their names suggest.
			Secret: !shell && (props.IsSecret(props.Canonical(name)) || props.IsSecret(words)),
		}
		env.byName[name] = len(env.all)
		env.all = append(env.all, v)
	}
	slices.SortFunc(env.all, func(a, b *variable) int { return strings.Compare(a.name, b.name) })
	for i, v := range env.all {
		fold := names.Fold(v.words)
		env.byName[v.name], env.byFold[fold] = i, append(env.byFold[fold], i)
	}
	return env
}

// keyFor guesses the key that a variable's words spell.
func keyFor(words string) string {
	var key strings.Builder
	for word := range strings.SplitSeq(words, ".") {
		switch {
		case props.IsIndex(word):
			key.WriteString("[" + word + "]")
		case key.Len() > 0:
			key.WriteString("." + word)
		default:
			key.WriteString(word)
		}
	}
	return key.String()
}

// cutWords returns the words after those that spell a canonical key. Each dot
// of the key must fall between two words, but an element may take several:
// "my.firstname" matches MY_FIRSTNAME and MY_FIRST_NAME, and not MYFIRSTNAME.
func cutWords(words, key string) (rest string, ok bool) {
	if key == "" {
		return words, true
	}
	for i := range len(key) {
		if key[i] != '.' {
			words = strings.TrimPrefix(words, ".")
		}
		if words == "" || words[0] != key[i] {
			return "", false
		}
		words = words[1:]
	}
	if words == "" {
		return "", true
	}
	return strings.CutPrefix(words, ".")
}

// find returns the variable that spells a canonical key, or nil.
func (env *environment) find(key string, ambient bool) *variable {
	if len(env.all) == 0 {
		return nil
	}
	var buf [128]byte
	fold := buf[:0]
	for i := range len(key) {
		if key[i] != '.' {
			fold = append(fold, key[i])
		}
	}
	for _, i := range env.byFold[string(fold)] {
		v := env.all[i]
		if _, ok := cutWords(v.words, key); ok && (ambient || !v.ambient) {
			return v
		}
	}
	return nil
}

// matchWords calls visit for each node under prefix whose key is spelled by the
// words, or by the first of them. prefix is empty or ends in a dot. visit gets the
// words that are left over.
func (s *Snapshot) matchWords(prefix []byte, words string, visit func(n *node, rest string)) {
	for words != "" {
		var word string
		word, words, _ = strings.Cut(words, ".")
		prefix = append(prefix, word...)
		if n := s.nodes[string(prefix)]; n != nil {
			visit(n, words)
			s.matchWords(append(prefix, '.'), words, visit)
		}
	}
}

// related reports whether a variable that replaced no entry is evidently
// meant as configuration.
func (s *Snapshot) related(v *variable) bool {
	root, rest, _ := strings.Cut(v.words, ".")
	if v.ambient || v.applied || rest == "" || rest == "service.host" || strings.HasPrefix(rest, "service.port") {
		return false
	}
	switch root {
	case "spring", "server", "management", "logging", "eureka", "hystrix", "resilience4j", "ribbon", "feign", "zuul", "encrypt", "virga":
		return true
	}
	return s.nodes[root] != nil || strings.Contains(v.words, ".ribbon.")
}
