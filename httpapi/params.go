package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// Params is a request as the decode function of [Handle] sees it:
//
//	func decodeSearch(p *httpapi.Params) (args SearchArgs) {
//		httpapi.Bind(&args.Shop, p.Path("shop"), httpapi.ParseString)
//		httpapi.BindList(&args.Tags, p.Query("tag"), httpapi.ParseString)
//		return args
//	}
//
// It remembers the first thing that is wrong with the request. That becomes
// the answer, and the endpoint is not called.
type Params struct {
	w       http.ResponseWriter
	r       *http.Request
	options *options
	err     error
	form    *form // nil until a field or file is asked for

	streaming bool // the response has begun, so an error can no longer be answered
}

// A Param names one parameter of a request, to be read by [Bind] or a similar
// function.
type Param struct {
	p        *Params
	place    place
	name     string
	fallback string // the default, if not empty
}

type place string

const (
	inPath   place = "path variable"
	inQuery  place = "query parameter"
	inHeader place = "header"
	inForm   place = "form field"
	inFile   place = "file"
)

// Path names a wildcard of the pattern under which the handler is mounted.
func (p *Params) Path(name string) Param { return Param{p: p, place: inPath, name: name} }

// Query names a query parameter. As in Spring, it may also be a field of a form.
func (p *Params) Query(name string) Param { return Param{p: p, place: inQuery, name: name} }

// Header names a request header.
func (p *Params) Header(name string) Param { return Param{p: p, place: inHeader, name: name} }

// Form names a field of a URL-encoded or multipart body. As in Spring, it may also
// be in the query.
func (p *Params) Form(name string) Param { return Param{p: p, place: inForm, name: name} }

// Or gives the parameter a default: text stands in for it if it is absent or empty,
// as with Spring's defaultValue.
func (v Param) Or(text string) Param {
	v.fallback = text
	return v
}

// Request returns the request, for what the other methods do not cover.
func (p *Params) Request() *http.Request { return p.r }

// Fail makes err the answer, unless something was found wrong before. A nil
// err does nothing.
func (p *Params) Fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// Err returns what has been found wrong with the request, or nil.
func (p *Params) Err() error { return p.err }

// QueryValues returns every query parameter and URL-encoded form field but those
// named.
func (p *Params) QueryValues(except ...string) url.Values {
	values, err := url.ParseQuery(p.r.URL.RawQuery)
	if err != nil {
		p.Fail(badRequest("invalid_parameter", "the query is not valid: %v", err))
	}
	if p.formType() == encodedForm {
		p.addFields(values)
	}
	for _, name := range except {
		delete(values, name)
	}
	return values
}

func badRequest(code, format string, args ...any) *Error {
	return NewError(http.StatusBadRequest, code, fmt.Sprintf(format, args...))
}

func (v Param) missing() {
	v.p.Fail(badRequest("missing_parameter", "%s %q is required", v.place, v.name))
}

func (v Param) invalid(err error) {
	v.p.Fail(badRequest("invalid_parameter", "%s %q is not valid: %v", v.place, v.name, err))
}

// values yields the parameter's values in the order sent.
func (v Param) values(yield func(string) bool) {
	switch r := v.p.r; v.place {
	case inPath:
		yield(r.PathValue(v.name))
	case inHeader:
		slices.Values(r.Header.Values(v.name))(yield)
	default:
		v.fields(yield)
	}
}

// Bind parses a required parameter into dst. If it is repeated, a string gets all
// the values joined by commas, as in Spring, and any other type gets the first.
// The caller is shown an error from parse.
func Bind[T any](dst *T, v Param, parse func(string) (T, error)) {
	if !BindOptional(dst, v, parse) {
		v.missing()
	}
}

// BindOptional is like [Bind], but leaves dst as it is if the parameter is
// absent. An empty value that parse rejects, as a browser sends for a blank
// number, counts as absent. It reports whether it set dst.
func BindOptional[T any](dst *T, v Param, parse func(string) (T, error)) bool {
	text, repeated, ok := v.first()
	if !ok {
		return false
	}
	if repeated && isString[T]() {
		text = v.joined()
	}
	value, err := parse(text)
	switch {
	case err == nil:
		*dst = value
	case text != "":
		v.invalid(err)
	}
	return err == nil
}

func isString[T any]() bool { return reflect.TypeFor[T]().Kind() == reflect.String }

// first returns the parameter's first value, if it has one, and whether it has more.
func (v Param) first() (text string, repeated, ok bool) {
	for value := range v.values {
		if ok {
			return text, true, true
		}
		text, ok = value, true
	}
	if text == "" && v.fallback != "" {
		return v.fallback, false, true
	}
	return text, false, ok
}

func (v Param) joined() string {
	var text strings.Builder
	for value := range v.values {
		text.WriteString(",")
		text.WriteString(value)
	}
	return text.String()[1:]
}

// BindPointer is like [BindOptional] for a destination that is nil when the
// parameter is absent.
func BindPointer[T any](dst **T, v Param, parse func(string) (T, error)) {
	var value T
	if BindOptional(&value, v, parse) {
		*dst = new(value)
	}
}

// BindList appends each value of a repeated parameter to dst. A value may also be
// a list with commas. For strings that holds only if the parameter is sent once, as
// in Spring: tag=a,b is two items. For other types, it holds for each value that
// parse rejects as a whole. tag= is an empty list, and only an absent one stays nil.
func BindList[S ~[]T, T any](dst *S, v Param, parse func(string) (T, error)) {
	first, repeated, present := v.first()
	if present && *dst == nil {
		*dst = S{}
	}
	if first == "" && !repeated {
		return
	}
	maxItems := max(v.p.options.maxBody, DefaultMaxBodyBytes) / bodyBytesPerItem
	add := func(value T, err error) bool {
		if err == nil && int64(len(*dst)) >= maxItems {
			err = fmt.Errorf("it has more than the limit of %d items", maxItems)
		}
		if err != nil {
			v.invalid(err)
			return false
		}
		*dst = append(*dst, value)
		return true
	}
	addItems := func(text string) bool {
		for item := range strings.SplitSeq(text, ",") {
			item = strings.TrimSpace(item)
			if blank := item == "" && !isString[T](); !blank && !add(parse(item)) {
				return false
			}
		}
		return true
	}
	if !repeated && isString[T]() {
		addItems(first)
		return
	}
	addValue := func(text string) bool {
		if value, err := parse(text); err == nil {
			return add(value, nil)
		}
		return addItems(text)
	}
	if repeated {
		v.values(addValue)
	} else {
		addValue(first)
	}
}

// bodyBytesPerItem derives the limit on a list from that on a body, in which an
// item can be as short as two bytes.
const bodyBytesPerItem = 16
