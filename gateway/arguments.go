package gateway

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// named is the position of an argument that the short form cannot give.
const named = -1

// An arguments reads the arguments of one built-in predicate or filter. It keeps the
// first error, so that its user can read on, and remembers which it has read.
type arguments struct {
	*builder
	name           string
	args, defaults Args
	// inherited marks a default filter.
	inherited bool
	used      map[int]bool
	err       error
}

func (a *arguments) check(err error) {
	if a.err == nil {
		a.err = err
	}
}

func (a *arguments) failf(format string, args ...any) { a.check(fmt.Errorf(format, args...)) }

func (a *arguments) note(text string) { a.route.Notes = append(a.route.Notes, a.name+": "+text) }

// overridden reports whether this is a default filter, and the route has its own of the same name.
func (a *arguments) overridden() bool { return a.inherited && a.own[names.Fold(a.name)] }

// finish notes the arguments that were not read, and returns the first error.
func (a *arguments) finish() error {
	for i, arg := range a.args {
		switch {
		case a.used[i]:
		case arg.Name == "":
			a.note(fmt.Sprintf("argument %d has no effect; in the short form, each comma starts another argument", i+1))
		default:
			a.note("the argument " + arg.Name + " has no effect")
		}
	}
	return a.err
}

// raw returns the values at a position or under one of some names, which have spaces between them.
func (a *arguments) raw(position int, names string) (values []string) {
	wanted := strings.Fields(names)
	for _, i := range a.args.find(position, wanted...) {
		a.used[i] = true
		values = append(values, a.args[i].Value)
	}
	if values == nil {
		for _, i := range a.defaults.find(named, wanted...) {
			values = append(values, a.defaults[i].Value)
		}
	}
	return values
}

// values is raw, but refuses an expression.
func (a *arguments) values(position int, names string) []string {
	values := a.raw(position, names)
	for _, value := range values {
		a.refuseExpression(value)
	}
	return values
}

func (a *arguments) refuseExpression(value string) {
	if value = strings.TrimSpace(value); strings.HasPrefix(value, "#{") && strings.HasSuffix(value, "}") {
		a.failf("an argument is a Spring expression, #{...}, which is not evaluated; write its value")
	}
}

func (a *arguments) text(position int, names, otherwise string) string {
	if values := a.values(position, names); values != nil {
		return strings.Join(values, ",")
	}
	return otherwise
}

func (a *arguments) required(position int, names string) string {
	text := a.text(position, names, "")
	if text == "" {
		a.failf("the argument %s is missing", strings.Fields(names)[0])
	}
	return text
}

// list returns the items of an argument, which may also have commas between them.
func (a *arguments) list(position int, names, otherwise string) []string {
	return props.SplitList(a.text(position, names, otherwise))
}

// rest returns, as one list, all arguments that have not been read, whatever their names.
func (a *arguments) rest() (items []string) {
	for i, arg := range a.args {
		if a.used[i] {
			continue
		}
		a.used[i] = true
		a.refuseExpression(arg.Value)
		// A comma inside braces belongs to a regular expression.
		var item string
		for _, part := range props.SplitList(arg.Value) {
			if item += "," + part; strings.Count(item, "{") <= strings.Count(item, "}") {
				items, item = append(items, item[1:]), ""
			}
		}
		if item != "" {
			items = append(items, item[1:])
		}
	}
	if items == nil {
		a.failf("it needs at least one value")
	}
	return items
}

// restAndFlag is rest for a list whose last item may be a flag.
func (a *arguments) restAndFlag(name string, flag bool) ([]string, bool) {
	flag = a.flag(named, name, flag)
	items := a.rest()
	if last := len(items) - 1; last > 0 && (strings.EqualFold(items[last], "true") || strings.EqualFold(items[last], "false")) {
		return items[:last], strings.EqualFold(items[last], "true")
	}
	return items, flag
}

// parsed returns an argument as parse reads it, or otherwise if it is missing or empty.
func parsed[T any](a *arguments, position int, names string, otherwise T, want string, parse func(string) (T, error)) T {
	text := strings.TrimSpace(a.text(position, names, ""))
	if text == "" {
		return otherwise
	}
	value, err := parse(text)
	if err != nil {
		a.failf("%s: %q is not %s", strings.Fields(names)[0], text, want)
		return otherwise
	}
	return value
}

func (a *arguments) flag(position int, names string, otherwise bool) bool {
	return parsed(a, position, names, otherwise, "true or false", props.ParseBool)
}

func (a *arguments) number(position int, names string, otherwise, least int) int {
	return parsed(a, position, names, otherwise, fmt.Sprintf("a whole number from %d to %d", least, math.MaxInt32), func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		return n, errors.Join(err, errorIf(n < least || n > math.MaxInt32))
	})
}

func (a *arguments) size(position int, names string, otherwise int64) int64 {
	return parsed(a, position, names, otherwise, "a size such as 512KB", func(text string) (int64, error) {
		n, err := props.ParseDataSize(text)
		return n, errors.Join(err, errorIf(n <= 0))
	})
}

func (a *arguments) duration(position int, names string, otherwise time.Duration) time.Duration {
	return parsed(a, position, names, otherwise, "a duration such as 500ms", func(text string) (time.Duration, error) {
		d, err := props.ParseDuration(text, time.Millisecond)
		return d, errors.Join(err, errorIf(d < 0))
	})
}

// choice returns one of the words in choices. The first is the default.
func (a *arguments) choice(position int, name, choices string) string {
	all := strings.Fields(choices)
	return parsed(a, position, name, all[0], "one of "+strings.Join(all, ", "), func(text string) (string, error) {
		i := slices.IndexFunc(all, func(choice string) bool { return names.Fold(choice) == names.Fold(text) })
		return all[max(i, 0)], errorIf(i < 0)
	})
}

const wantStatus = "a status from 200 to 599, such as 404 or NOT_FOUND"

func (a *arguments) status(position int, names string, otherwise int) int {
	status := parsed(a, position, names, otherwise, wantStatus, parseStatus)
	if status == 0 {
		a.failf("the status is missing")
	}
	return status
}

func (a *arguments) statuses(position int, names string) (statuses []int) {
	for _, text := range a.list(position, names, "") {
		status, err := parseStatus(text)
		if err != nil {
			a.failf("%q is not %s", text, wantStatus)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// header returns the canonical name of a header.
func (a *arguments) header(position int, names, otherwise string) string {
	return a.headerName(a.text(position, names, otherwise))
}

func (a *arguments) headerName(name string) string {
	if !httpguts.ValidHeaderFieldName(name) {
		a.failf("%q is not a header name", name)
	}
	return http.CanonicalHeaderKey(name)
}

func errorIf(bad bool) error {
	if bad {
		return strconv.ErrRange
	}
	return nil
}

// statusNames holds those of Spring's names that differ from net/http's texts.
var statusNames = map[string]int{
	"MOVED_TEMPORARILY": 302, "PAYLOAD_TOO_LARGE": 413, "CONTENT_TOO_LARGE": 413, "URI_TOO_LONG": 414,
	"I_AM_A_TEAPOT": 418, "UNPROCESSABLE_CONTENT": 422, "BANDWIDTH_LIMIT_EXCEEDED": 509,
}

func parseStatus(text string) (int, error) {
	if status, err := strconv.Atoi(text); err == nil {
		return status, errorIf(status < 200 || status > 599)
	}
	if status, ok := lookup(statusNames, text); ok {
		return status, nil
	}
	for status := 200; status < 600; status++ {
		if name := strings.ReplaceAll(http.StatusText(status), " ", ""); name != "" && names.Fold(name) == names.Fold(text) {
			return status, nil
		}
	}
	return 0, strconv.ErrSyntax
}

// buildWith runs the function of a built-in predicate or filter on its arguments.
func buildWith[T any](b *builder, d Definition, inherited bool, build func(*arguments) T) (T, error) {
	a := &arguments{builder: b, name: d.Name, args: d.Args, inherited: inherited, used: map[int]bool{}}
	a.defaults, _ = lookup(b.config.FilterArgs, d.Name)
	built := build(a)
	return built, a.finish()
}

// wrap names the definition in its error, unless that could show a secret.
func (d Definition) wrap(err error) error {
	for _, arg := range d.Args {
		if arg.Secret && slices.ContainsFunc(props.SplitList(arg.Value), func(item string) bool {
			quoted := strconv.Quote(item)
			return strings.Contains(err.Error(), item) || strings.Contains(err.Error(), quoted[1:len(quoted)-1])
		}) {
			return fmt.Errorf("%s: it cannot be applied; the reason is not shown, since an argument is secret", d.Name)
		}
	}
	return fmt.Errorf("%s: %w", d.Name, err)
}
