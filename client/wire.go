package client

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// writeHead lays out the line and the headers of an ordinary request, byte for
// byte as [http.Request.Write] would at several times the cost. It reports false
// for one that is invalid or unusual in any way, which is left to net/http.
func writeHead(w *bytes.Buffer, req *http.Request) bool {
	host, target := cmp.Or(req.Host, req.URL.Host), req.URL.RequestURI()
	switch {
	case req.Close, len(req.TransferEncoding) > 0, len(req.Trailer) > 0, hasBody(req) != (req.ContentLength != 0),
		req.Method == http.MethodConnect, !httpguts.ValidHeaderFieldName(req.Method),
		!httpguts.ValidHostHeader(host), strings.Contains(host, "%"), hasControl(target):
		return false
	}

	type field struct {
		name   string
		values []string
	}
	fields, agent := make([]field, 0, 16), []string{"Go-http-client/1.1"}
	for name, values := range req.Header {
		if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, invalidValue) {
			return false
		}
		switch name {
		case "Expect":
			return false
		case "User-Agent":
			agent = values
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
		default:
			fields = append(fields, field{name, values})
		}
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })

	b := w.AvailableBuffer()
	b = append(append(append(append(b, req.Method...), ' '), target...), " HTTP/1.1\r\n"...)
	b = appendField(b, "Host", host)
	if len(agent) > 0 && agent[0] != "" {
		b = appendField(b, "User-Agent", agent[0])
	}
	if req.ContentLength > 0 || req.Method == http.MethodPost || req.Method == http.MethodPut || req.Method == http.MethodPatch {
		b = appendField(b, "Content-Length", strconv.FormatInt(req.ContentLength, 10))
	}
	for _, f := range fields {
		for _, value := range f.values {
			b = appendField(b, f.name, value)
		}
	}
	w.Write(append(b, "\r\n"...))
	return true
}

func appendField(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), textproto.TrimString(value)...), "\r\n"...)
}

func invalidValue(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }

func hasControl(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] == 0x7f {
			return true
		}
	}
	return false
}

// writeBody adds the request's body, which it closes.
func writeBody(w *bytes.Buffer, req *http.Request) error {
	defer closeBody(req)
	if !hasBody(req) {
		return nil
	}
	n, err := w.ReadFrom(io.LimitReader(req.Body, req.ContentLength+1))
	if err == nil && n != req.ContentLength {
		err = wrongLength(req.ContentLength)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRequestBody, err)
	}
	return nil
}
