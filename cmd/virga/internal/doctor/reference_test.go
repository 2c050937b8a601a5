package doctor

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/resilience"
)

const docs = "../../../../docs/"

var (
	codeSpan = regexp.MustCompile("`([^`]+)`")
	pageLink = regexp.MustCompile(`\]\(([\w-]+\.md)(?:#[\w-]+)?\)`)
	nameHole = regexp.MustCompile(`<[^>]+>|\{\w+\}|\b[A-Z]+\b|\*`)
	// keyHeader is the first cell of the header of a table of keys.
	keyHeader = regexp.MustCompile("^(Key( under `.*)?|`[a-z.]+\\.`)$")
)

// A reference is the documentation of the keys, matched against those that are read.
type reference struct {
	known      map[string]string   // by shape, as known.txt spells them
	prefixes   map[string][]string // by page, from the index
	documented map[string]bool     // by shape
	unread     []string
	defaults   []statedDefault
}

type statedDefault struct{ where, key, value string }

// shape is the same for a key as the code and as the manual write it.
func shape(key string) string {
	return props.Canonical(nameHole.ReplaceAllString(strings.ReplaceAll(key, "**", "*"), "*"))
}

func cells(line string) []string {
	if !strings.HasPrefix(line, "|") {
		return nil
	}
	all := strings.Split(strings.Trim(line, "|"), "|")
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return all
}

func spans(text string) (all []string) {
	for _, m := range codeSpan.FindAllStringSubmatch(text, -1) {
		all = append(all, m[1])
	}
	return all
}

func readReference(t *testing.T) *reference {
	t.Helper()
	ref := &reference{known: map[string]string{}, prefixes: map[string][]string{"keys.md": nil}, documented: map[string]bool{}}
	for key := range readersKeys(t) {
		ref.known[shape(key)] = key
	}
	for line := range strings.SplitSeq(readFile(t, docs+"keys.md"), "\n") {
		if row, link := cells(line), pageLink.FindStringSubmatch(line); len(row) == 3 && link != nil && strings.HasPrefix(row[2], "[") {
			ref.prefixes[link[1]] = append(ref.prefixes[link[1]], spans(row[0])...)
		}
	}
	for _, page := range slices.Sorted(maps.Keys(ref.prefixes)) {
		ref.readPage(t, page)
	}
	return ref
}

func (ref *reference) readPage(t *testing.T, page string) {
	t.Helper()
	var header, previous []string
	for n, line := range strings.Split(readFile(t, docs+page), "\n") {
		row, where := cells(line), fmt.Sprintf("docs/%s:%d", page, n+1)
		if row == nil || header == nil {
			header = row
		} else if keyHeader.MatchString(header[0]) && !slices.Contains(header, "Variable") {
			previous = ref.readRow(page, where, header, row, previous)
		}
		// A key may also be given in passing, as the alias of another.
		var last []string
		for _, span := range spans(line) {
			key, _, valued := strings.Cut(strings.Replace(span, ": ", "=", 1), "=")
			if found := ref.resolve(page, key, last); found != nil && (row != nil || valued || strings.Contains(key, ".")) {
				last = found
				for _, s := range found {
					ref.documented[s] = true
				}
			}
		}
	}
}

func (ref *reference) readRow(page, where string, header, row, previous []string) []string {
	var keys [][]string
	for _, span := range spans(row[0]) {
		found := ref.resolve(page, span, previous)
		if found == nil && !strings.HasSuffix(span, ".") {
			ref.unread = append(ref.unread, where+": "+span)
		} else if found != nil {
			previous, keys = found, append(keys, found)
		}
		for _, s := range found {
			ref.documented[s] = true
		}
	}
	if column := slices.Index(header, "Default"); column > 0 && column < len(row) {
		values := strings.Split(strings.ReplaceAll(row[column], "`", ""), ", ")
		for i, found := range keys {
			// Which key a short name means is clear only if it has one reading, or the table says.
			found = slices.DeleteFunc(slices.Clone(found), func(s string) bool {
				return len(spans(header[0])) > 0 && !strings.HasPrefix(s, shape(spans(header[0])[0]))
			})
			if len(found) > 0 && (len(values) == len(keys) || len(values) == 1) {
				ref.defaults = append(ref.defaults, statedDefault{where, ref.known[found[0]], values[min(i, len(values)-1)]})
			}
		}
	}
	return previous
}

// resolve returns the shapes of the keys that a span stands for: itself, itself
// after one of the page's prefixes or, if it is like ".port", "-timeout" or
// "ttl-unit", itself in place of the end of the keys before it.
func (ref *reference) resolve(page, span string, previous []string) (found []string) {
	try := func(key string) {
		s := shape(key)
		if _, ok := ref.known[s]; ok && !slices.Contains(found, s) {
			found = append(found, s)
		} else if section, all := strings.CutSuffix(s, ".*"); all && strings.HasSuffix(key, ".*") {
			for other := range ref.known {
				if rest, ok := strings.CutPrefix(other, section+"."); ok && !strings.Contains(rest, ".") && strings.Contains(section, "*") {
					found = append(found, other)
				}
			}
		}
	}
	if rest := strings.TrimLeft(span, ".-"); rest == span {
		for _, prefix := range append([]string{""}, ref.prefixes[page]...) {
			try(prefix + span)
		}
	}
	if found != nil {
		return found
	}
	for _, s := range previous {
		before, have := ref.known[s], len(found)
		for i := len(before) - 1; i > 0 && len(found) == have; i-- {
			if before[i] == '.' || before[i] == '-' {
				try(before[:i+1] + strings.TrimLeft(span, ".-"))
			}
		}
	}
	return found
}

// covers also takes a key for documented where the manual gives the general case.
func (ref *reference) covers(s string) bool {
	return ref.documented[s] || ref.documented[strings.Replace(s, ".git.repos.*", ".git", 1)] ||
		ref.documented[s[:strings.LastIndexByte(s, '.')+1]+"*"] || ref.documented[s+".*"] ||
		ref.documented[s+".*.path"] || ref.documented[s+".*.name"] || ref.documented[s+".uri"]
}

// pageFor returns where a key belongs, by the longest prefix in the index.
func (ref *reference) pageFor(s string) string {
	advice, longest := "a key table on its topic's page, and give its prefix a row in docs/keys.md that links to that page", 0
	for page, prefixes := range ref.prefixes {
		for _, prefix := range prefixes {
			if strings.HasPrefix(s, shape(prefix)) && len(prefix) > longest && !strings.HasPrefix(prefix, "<") {
				advice, longest = "the table of "+prefix+" keys in docs/"+page+" (or to another page that docs/keys.md links to)", len(prefix)
			}
		}
	}
	return advice
}

func TestEveryKeyThatIsReadIsDocumented(t *testing.T) {
	ref := readReference(t)
	for _, s := range slices.Sorted(maps.Keys(ref.known)) {
		if !ref.covers(s) {
			t.Errorf("add the row | `%s` | default | meaning | to %s", ref.known[s], ref.pageFor(s))
		}
	}
}

func TestEveryDocumentedKeyIsRead(t *testing.T) {
	for _, entry := range readReference(t).unread {
		t.Errorf("%s: nothing reads this key. Correct the row; or list its prefix beside the page in docs/keys.md; "+
			"or, if it is read only beside another key or under a name, add that key to probe in known_test.go", entry)
	}
}

var literalDefault = regexp.MustCompile(`^(true|false|-?[\d.]+(ms|s|m|h|[KMG]B)?|THREAD|stale|KEY_VALUE|info)$`)

// Setting a key to its stated default must change no setting. That proves
// nothing where a zero setting leaves the default to the package that uses it.
func TestStatedDefaultsAreTheRealOnes(t *testing.T) {
	proved := 0
	for _, d := range readReference(t).defaults {
		if !literalDefault.MatchString(d.value) || d.key == springkeys.KeyPort { // each server has its own
			continue
		}
		base := strings.ReplaceAll(probe, "NAME.ribbon.listOfServers", "other.ribbon.listOfServers")
		if strings.Contains(d.key, "consul") {
			base += eachRegistry[1]
		}
		if strings.Contains(d.key, "heartbeat.ttl") {
			base += "spring.cloud.consul.discovery.heartbeat.enabled=true\n"
		}
		if strings.HasPrefix(d.key, "resilience4j.") { // the defaults are those of an entry that exists
			base += strings.ReplaceAll(d.key[:strings.LastIndexByte(d.key, '.')], "*", "NAME") + ".event-consumer-buffer-size=1\n"
		}
		before, after := settingsOf(t, base), settingsOf(t, base+strings.ReplaceAll(d.key, "*", "NAME")+"="+d.value+"\n")
		if maps.Equal(before, after) {
			proved++
		}
		for field, was := range before {
			if was != after[field] {
				t.Errorf("%s gives %s as the default of %s, but that changes %s from %s to %s", d.where, d.value, d.key, field, was, after[field])
			}
		}
	}
	if t.Log(proved, "defaults agree"); proved < 60 {
		t.Errorf("only %d defaults were checked", proved)
	}
}

// settingsOf returns every setting that is not left at zero, by its field.
func settingsOf(t *testing.T, properties string) map[string]string {
	t.Helper()
	r := springkeys.NewReader(snapshotOf(t, properties))
	c := springkeys.Service(r, false)
	calls, command := c.Client.For("NAME"), c.Commands.For(resilience.Spec{Name: "NAME"})
	c.Client.Services, c.Commands.Commands, c.Bus.Client.ID = nil, nil, ""
	fields := map[string]string{}
	for _, v := range []any{c, calls, command, gatewaykeys.Gateway(r), serverkeys.Registry(r), serverkeys.ConfigServer(r)} {
		flatten(fields, fmt.Sprintf("%T", v), reflect.ValueOf(v))
	}
	return fields
}

func flatten(fields map[string]string, path string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			flatten(fields, path, v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			flatten(fields, path+"."+v.Type().Field(i).Name, v.Field(i))
		}
	case reflect.Slice:
		for i := range v.Len() {
			flatten(fields, fmt.Sprint(path, "[", i, "]"), v.Index(i))
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			flatten(fields, fmt.Sprint(path, "[", key, "]"), v.MapIndex(key))
		}
	default:
		if !v.IsZero() || v.Kind() == reflect.Bool {
			fields[path] = fmt.Sprint(v)
		}
	}
}
