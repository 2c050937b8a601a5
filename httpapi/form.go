package httpapi

import (
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"github.com/virga/virga/internal/transport/content"
)

// form is the body of a request that carries one.
type form struct {
	encoded string          // if URL-encoded
	parts   *multipart.Form // if multipart
	charset content.Charset
	opened  []io.Closer
}

// fields yields the values of a query parameter or a form field: first those in
// the URL, and then those in the form.
func (v Param) fields(yield func(string) bool) {
	found, more := v.scan(v.p.r.URL.RawQuery, content.Charset{}, yield)
	switch formType := v.p.formType(); {
	case !more:
		return
	case v.place == inForm && !found:
		v.p.requireForm()
	case formType == "", formType == multipartForm && v.place == inQuery && found: // so that a file can still be streamed
		return
	}
	form := v.p.readForm()
	if form.parts == nil {
		v.scan(form.encoded, form.charset, yield)
		return
	}
	for _, text := range form.parts.Value[v.name] {
		if !yield(form.charset.DecodeString(text)) {
			return
		}
	}
}

// scan finds the parameter in URL-encoded text, and reports whether it is there
// and whether yield wants more. Unlike url.ParseQuery it builds no map, and it can
// say which parameter was malformed.
func (v Param) scan(encoded string, charset content.Charset, yield func(string) bool) (found, more bool) {
	for pair := range strings.SplitSeq(encoded, "&") {
		key, value, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key)
		if charset.DecodeString(key) != v.name {
			continue
		}
		text, err := url.QueryUnescape(value)
		if err != nil {
			v.invalid(err)
			return true, false
		}
		if !yield(charset.DecodeString(text)) {
			return true, false
		}
		found = true
	}
	return found, true
}

// addFields adds the fields of a URL-encoded form to values.
func (p *Params) addFields(values url.Values) {
	form := p.readForm()
	fields, err := url.ParseQuery(form.encoded)
	if err != nil {
		p.Fail(badRequest("invalid_parameter", "the form is not valid: %v", err))
	}
	for name, texts := range fields {
		for _, text := range texts {
			values.Add(form.charset.DecodeString(name), form.charset.DecodeString(text))
		}
	}
}

// formType returns the media type of the request's form, or "" if it has none.
func (p *Params) formType() string {
	if p.r.Method == http.MethodGet || p.r.Method == http.MethodHead {
		return ""
	}
	if t := p.mediaType(); t == encodedForm || t == multipartForm {
		return t
	}
	return ""
}

func (p *Params) requireForm() {
	if t := p.mediaType(); t != "" && t != encodedForm && t != multipartForm {
		p.Fail(unsupported("Content-Type must be " + encodedForm + " or " + multipartForm))
	}
}

// readForm reads the body the first time it is called. If that fails, the form
// is empty.
func (p *Params) readForm() *form {
	if p.form != nil {
		return p.form
	}
	p.form = &form{charset: p.charset()}
	if p.mediaType() == multipartForm {
		p.readParts()
		return p.form
	}
	buf := takeBuffer()
	defer buf.release()
	p.form.encoded = string(p.readBody(buf))
	// curl sends any body as a form by default, so the handler may also want the text.
	p.r.Body = io.NopCloser(strings.NewReader(p.form.encoded))
	return p.form
}
