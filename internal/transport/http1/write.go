package http1

import (
	"cmp"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// AppendRequest appends the head of an ordinary request, byte for byte as
// [http.Request.Write] would write it. It reports false for a request that is invalid
// or unusual in any way.
func AppendRequest(b []byte, req *http.Request) ([]byte, bool) {
	host, hasBody := cmp.Or(req.Host, req.URL.Host), req.Body != nil && req.Body != http.NoBody
	switch {
	case req.Close, len(req.TransferEncoding) > 0, len(req.Trailer) > 0, hasBody != (req.ContentLength != 0),
		req.Method == http.MethodConnect, !httpguts.ValidHeaderFieldName(req.Method),
		!httpguts.ValidHostHeader(host), strings.Contains(host, "%"):
		return b, false
	}
	// The query is appended separately, which saves a concatenation.
	path := *req.URL
	path.RawQuery, path.ForceQuery = "", false
	target, query := path.RequestURI(), req.URL.RawQuery
	if HasControl(target) || HasControl(query) {
		return b, false
	}
	b = append(append(append(b, req.Method...), ' '), target...)
	if query != "" || req.URL.ForceQuery {
		b = append(append(b, '?'), query...)
	}
	b = appendField(append(b, " "+protocol+crlf...), "Host", host)
	if agent, named := req.Header["User-Agent"]; !named {
		b = append(b, "User-Agent: Go-http-client/1.1"+crlf...)
	} else if len(agent) > 0 && agent[0] != "" {
		b = appendField(b, "User-Agent", agent[0])
	}
	if req.ContentLength > 0 || req.Method == http.MethodPost || req.Method == http.MethodPut || req.Method == http.MethodPatch {
		b = appendLength(b, req.ContentLength)
	}

	var space [typicalFields]field
	for _, f := range sortedFields(space[:0], req.Header) {
		if f.name == "Expect" || !httpguts.ValidHeaderFieldName(f.name) {
			return b, false
		}
		for _, value := range f.values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return b, false
			}
			switch f.name {
			case "User-Agent", "Host", "Content-Length", "Transfer-Encoding", "Trailer":
			default:
				b = appendField(b, f.name, value)
			}
		}
	}
	return append(b, crlf...), true
}

// HasControl reports whether s has a control character, which a request line must not.
func HasControl(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] == 0x7f {
			return true
		}
	}
	return false
}

type field struct {
	name   string
	values []string
}

// typicalFields is enough fields for most headers.
const typicalFields = 16

func sortedFields(fields []field, h http.Header) []field {
	for name, values := range h {
		fields = append(fields, field{name, values})
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return fields
}

// appendField writes line breaks in the value as spaces.
func appendField(b []byte, name, value string) []byte {
	b = append(append(b, name...), ": "...)
	start := len(b)
	b = append(b, textproto.TrimString(value)...)
	for i, c := range b[start:] {
		if c == '\r' || c == '\n' {
			b[start+i] = ' '
		}
	}
	return append(b, crlf...)
}

// appendTo leaves out a field with an invalid name.
func (f field) appendTo(b []byte) []byte {
	if httpguts.ValidHeaderFieldName(f.name) {
		for _, value := range f.values {
			b = appendField(b, f.name, value)
		}
	}
	return b
}

func appendLength(b []byte, length int64) []byte {
	return append(strconv.AppendInt(append(b, "Content-Length: "...), length, 10), crlf...)
}

func appendStatus(b []byte, status int) []byte {
	b = append(strconv.AppendInt(append(b, protocol+" "...), int64(status), 10), ' ')
	if text := http.StatusText(status); text != "" {
		return append(append(b, text...), crlf...)
	}
	return append(strconv.AppendInt(append(b, "status code "...), int64(status), 10), crlf...)
}
