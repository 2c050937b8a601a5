package httpapi

import (
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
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
}

// form is the body of a request that carries one.
type form struct {
	encoded string          // if URL-encoded
	parts   *multipart.Form // if multipart
	opened  []io.Closer
}

// A Param names one parameter of a request, to be read by [Bind] or a similar
// function.
type Param struct {
	p     *Params
	place place
	name  string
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
func (p *Params) Path(name string) Param { return Param{p, inPath, name} }

// Query names a query parameter.
func (p *Params) Query(name string) Param { return Param{p, inQuery, name} }

// Header names a request header.
func (p *Params) Header(name string) Param { return Param{p, inHeader, name} }

// Form names a field of a URL-encoded or multipart body.
func (p *Params) Form(name string) Param { return Param{p, inForm, name} }

// Request returns the request, for what the other methods do not cover.
func (p *Params) Request() *http.Request { return p.r }

// Fail makes err the answer, unless something was found wrong before. A nil
// err does nothing.
func (p *Params) Fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// QueryValues returns every query parameter but those named.
func (p *Params) QueryValues(except ...string) url.Values {
	values, err := url.ParseQuery(p.r.URL.RawQuery)
	if err != nil {
		p.Fail(badRequest("invalid_parameter", "the query is not valid: %v", err))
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
	var list []string
	switch r := v.p.r; v.place {
	case inPath:
		yield(r.PathValue(v.name))
	case inQuery:
		v.scan(r.URL.RawQuery, yield)
	case inHeader:
		list = r.Header.Values(v.name)
	default:
		if form := v.p.readForm(); form.parts != nil {
			list = form.parts.Value[v.name]
		} else {
			v.scan(form.encoded, yield)
		}
	}
	for _, text := range list {
		if !yield(text) {
			return
		}
	}
}

// scan finds the parameter in URL-encoded text. Unlike url.ParseQuery it builds
// no map, and it can say which parameter was malformed.
func (v Param) scan(encoded string, yield func(string) bool) {
	for pair := range strings.SplitSeq(encoded, "&") {
		key, value, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key)
		if key != v.name {
			continue
		}
		text, err := url.QueryUnescape(value)
		if err != nil {
			v.invalid(err)
			return
		}
		if !yield(text) {
			return
		}
	}
}

// Bind parses a required parameter into dst. If it is repeated, the first
// value counts. The caller is shown an error from parse.
func Bind[T any](dst *T, v Param, parse func(string) (T, error)) {
	if !BindOptional(dst, v, parse) {
		v.missing()
	}
}

// BindOptional is like [Bind], but leaves dst as it is if the parameter is
// absent. An empty value that parse rejects, as a browser sends for a blank
// number, counts as absent. It reports whether it set dst.
func BindOptional[T any](dst *T, v Param, parse func(string) (T, error)) bool {
	for text := range v.values {
		value, err := parse(text)
		if err == nil {
			*dst = value
			return true
		}
		if text != "" {
			v.invalid(err)
			break
		}
	}
	return false
}

// BindPointer is like [BindOptional] for a destination that is nil when the
// parameter is absent.
func BindPointer[T any](dst **T, v Param, parse func(string) (T, error)) {
	var value T
	if BindOptional(&value, v, parse) {
		*dst = new(value)
	}
}

// BindList appends each value of a repeated parameter to dst. A value that
// parse rejects as a whole is split at commas, so ids=1,2 is a list of numbers
// while a string keeps its commas.
func BindList[S ~[]T, T any](dst *S, v Param, parse func(string) (T, error)) {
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
	for text := range v.values {
		if value, err := parse(text); err == nil {
			if !add(value, nil) {
				return
			}
			continue
		}
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			if !add(parse(strings.TrimSpace(item))) {
				return
			}
		}
	}
}

// bodyBytesPerItem derives the limit on a list from that on a body, in which an
// item can be as short as two bytes.
const bodyBytesPerItem = 16
