package client

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/javatime"
	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/content"
)

// ErrArgument is in the error of a typed call that was not sent, because an
// argument would not have arrived as it was given. Like a 4xx, it runs no
// fallback and does not count against the breaker, and a handler that returns
// it answers 400.
var ErrArgument error = argumentError{}

type argumentError struct{}

func (argumentError) Error() string   { return "bad argument" }
func (argumentError) StatusCode() int { return http.StatusBadRequest }

// A Request collects the arguments of one typed call, in the encode function of
// a [Method]. Its methods take plain text and do the escaping. The first value
// that cannot be sent fails the call with [ErrArgument]. It must not be kept.
type Request struct {
	route     *pathTemplate
	variables []string // escaped, in the order of route's
	query     []byte
	header    http.Header
	fields    []formField
	files     []formFile
	body      []byte
	bodyType  string // "" if there is no body
	err       error

	// Room for what most calls need, to spare allocating it.
	fewVariables [2]string
	request      http.Request
	url          url.URL
}

var requests = sync.Pool{New: func() any { return &Request{header: http.Header{}} }}

func newRequest(route *pathTemplate) *Request {
	r := requests.Get().(*Request)
	r.route, r.variables = route, slices.Grow(r.fewVariables[:0], len(route.names))[:len(route.names)]
	return r
}

// recycle is for a request that nothing else can still be reading.
func (r *Request) recycle() {
	clear(r.header)
	*r = Request{header: r.header}
	requests.Put(r)
}

// fail names the parameter but never shows the value, which may be a secret.
func (r *Request) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %w", ErrArgument, fmt.Errorf(format, args...))
	}
}

// Path sets a variable of the route. The value of {name} is one segment, with
// its slashes escaped, and that of {name...} keeps them. A segment that is
// empty, ".", ".." or "/" is refused, since a server would take the path for
// another route's.
func (r *Request) Path(name, value string) {
	i := slices.Index(r.route.names, name)
	if i < 0 {
		r.fail("the route has no path variable %q", name)
		return
	}
	segments := []string{value}
	rest := r.route.endsInRest && i == len(r.route.names)-1
	if rest {
		segments = strings.Split(value, "/")
	}
	for j, segment := range segments {
		if segment == "." || segment == ".." || segment == "/" || segment == "" && (!rest || j < len(segments)-1) {
			r.fail("path variable %q cannot have %q as a segment", name, segment)
		}
		segments[j] = url.PathEscape(segment)
	}
	r.variables[i] = strings.Join(segments, "/")
}

// Query adds a query parameter.
func (r *Request) Query(name, value string) { r.query = appendPair(r.query, name, value) }

// QueryValues adds query parameters, sorted by name. It leaves out those that the
// query has already, since a server would join their values.
func (r *Request) QueryValues(values url.Values) {
	named, _ := url.ParseQuery(string(r.query)) // Query has escaped it
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if named.Has(name) {
			continue
		}
		for _, value := range values[name] {
			r.Query(name, value)
		}
	}
}

// Pageable adds the query parameters page, size and sort, but for those that are zero.
func (r *Request) Pageable(p httpapi.Pageable) {
	if p.Page != 0 {
		r.Query("page", strconv.Itoa(p.Page))
	}
	if p.Size != 0 {
		r.Query("size", strconv.Itoa(p.Size))
	}
	for _, order := range p.Sort {
		if order.Property == "" || strings.Contains(order.Property, ",") {
			r.fail("a property to sort by cannot be empty or hold a comma")
		}
		r.Query("sort", order.String())
	}
}

// appendPair writes a space as %20, which no server mistakes for a plus sign.
func appendPair(encoded []byte, name, value string) []byte {
	encoded = slices.Grow(encoded, len(name)+len(value)+2)
	if len(encoded) > 0 {
		encoded = append(encoded, '&')
	}
	encoded = append(encoded, strings.ReplaceAll(url.QueryEscape(name), "+", "%20")...)
	encoded = append(encoded, '=')
	return append(encoded, strings.ReplaceAll(url.QueryEscape(value), "+", "%20")...)
}

// Header adds a header. HTTP has no way to escape one, so a value with a control
// character, or with white space at either end, is refused.
func (r *Request) Header(name, value string) {
	if !httpguts.ValidHeaderFieldValue(value) || strings.Trim(value, " \t") != value {
		r.fail("header %q cannot hold a control character, or start or end with white space", name)
	}
	r.header.Add(name, value)
}

// JSON makes v the body.
func (r *Request) JSON(v any) {
	data, err := quickjson.Marshal(v)
	if err != nil {
		r.fail("encoding the body: %w", err)
	}
	r.setBody("application/json", data)
}

// Text makes text the body.
func (r *Request) Text(text string) { r.setBody("text/plain; charset=utf-8", []byte(text)) }

const bytesType = "application/octet-stream"

// Bytes makes a copy of data the body.
func (r *Request) Bytes(data []byte) { r.setBody(bytesType, bytes.Clone(data)) }

func (r *Request) setBody(contentType string, data []byte) {
	if r.bodyType != "" {
		r.fail("the request has two bodies")
	}
	r.bodyType, r.body = contentType, data
}

// Format returns the text of v, for one of the other methods.
func (r *Request) Format(v encoding.TextMarshaler) string {
	text, err := v.MarshalText()
	if err != nil {
		r.fail("formatting a %T: %w", v, err)
	}
	return string(text)
}

// FormatDuration returns d in ISO 8601, for one of the other methods.
func (r *Request) FormatDuration(d time.Duration) string {
	return string(javatime.AppendDuration(nil, d))
}

// Item returns text, which is one of n items of a list of strings, for one of the
// other methods. A server splits a single value at commas and trims it, so an only
// item that this would change is refused.
func (r *Request) Item(name, text string, n int) string {
	if n == 1 && (text == "" || text != strings.TrimSpace(text) || strings.Contains(text, ",")) {
		r.fail("the only item of %q cannot be empty, hold a comma, or start or end with white space", name)
	}
	return text
}

// build fills in r.request, with only a path and query in its URL.
func (r *Request) build(method string) error {
	req := &r.request
	req.Method, req.URL, req.Header, r.url.RawQuery = method, &r.url, r.header, string(r.query)
	r.writePath(req.URL)
	if r.body != nil && r.bodyType != bytesType {
		r.body = r.inCharset(r.body)
	}
	switch {
	case len(r.files) > 0:
		r.writeMultipart(req)
	case len(r.fields) > 0:
		var encoded []byte
		for _, field := range r.fields {
			encoded = appendPair(encoded, string(r.inCharset([]byte(field.name))), string(r.inCharset([]byte(field.value))))
		}
		r.setBody("application/x-www-form-urlencoded", encoded)
	}
	if r.err != nil {
		return r.err
	}
	// A Content-Type parameter may say more exactly what a body is.
	if r.bodyType != "" && (req.Body != nil || req.Header["Content-Type"] == nil) {
		req.Header["Content-Type"] = []string{r.bodyType}
	}
	if len(r.body) > 0 {
		setBody(req, r.body)
	}
	return nil
}

// inCharset returns text in the charset of a Content-Type header, if there is one.
func (r *Request) inCharset(text []byte) []byte {
	charset, err := content.CharsetOf(r.header.Get("Content-Type"))
	if err == nil {
		text, err = charset.Encode(text)
	}
	if err != nil {
		r.fail("writing the body in the charset of its Content-Type: %w", err)
	}
	return text
}

func (r *Request) writePath(u *url.URL) {
	t := r.route
	var path strings.Builder
	path.Grow(t.size)
	for i, value := range r.variables {
		if value == "" && (!t.endsInRest || i < len(r.variables)-1) {
			r.fail("path variable %q is not set", t.names[i])
		}
		path.WriteString(t.literals[i])
		path.WriteString(value)
	}
	path.WriteString(t.literals[len(r.variables)])
	// Every piece has been escaped, so this cannot fail.
	u.Path, _ = url.PathUnescape(path.String())
	if u.Path != path.String() {
		u.RawPath = path.String()
	}
}

// A pathTemplate is a path with variables: literals[0], names[0], literals[1]
// and so on.
type pathTemplate struct {
	literals   []string // escaped
	names      []string
	endsInRest bool // the last variable is {name...}
	size       int  // a guess at the length of a path
}

func parsePathTemplate(path string) (*pathTemplate, error) {
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "?#") {
		return nil, errors.New("want a path that starts with a slash and has no query")
	}
	t := &pathTemplate{size: len(path) + 32}
	for rest, more := path, true; more; {
		var literal, name string
		literal, rest, more = strings.Cut(rest, "{")
		// Escapes in the route are kept, and whatever else needs one gets it.
		segments := strings.Split(literal, "/")
		for i, segment := range segments {
			text, err := url.PathUnescape(segment)
			if err != nil {
				return nil, err
			}
			if u := (url.URL{Path: text, RawPath: segment}); u.EscapedPath() != segment {
				segments[i] = url.PathEscape(text)
			}
		}
		t.literals = append(t.literals, strings.Join(segments, "/"))
		if more {
			var closed bool
			name, rest, closed = strings.Cut(rest, "}")
			name, t.endsInRest = strings.CutSuffix(name, "...")
			if !closed || name == "" || t.endsInRest && rest != "" {
				return nil, errors.New("want variables of the form {name}, or {name...} at the end")
			}
			t.names = append(t.names, name)
		}
	}
	return t, nil
}
