package http1

import (
	"bufio"
	"bytes"
	"cmp"
	"net/http"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	protocol = "HTTP/1.1"
	crlf     = "\r\n"
)

// A head is the start line and the header of a message. All its strings share one
// allocation.
type head struct {
	size         int // with the empty line
	line, fields string

	header            http.Header // without host
	host, contentType string
	connection        string
	length            int64 // -1 if not stated
	encoded           bool  // it has a Content-Encoding
}

// peek finds the head in the buffer of in, and reports whether it is complete.
func (h *head) peek(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered())
	end := bytes.Index(buffered, []byte(crlf+crlf))
	if end < 0 {
		return false
	}
	h.line, h.fields, _ = strings.Cut(string(buffered[:end+len(crlf)]), crlf)
	h.size, h.length = end+2*len(crlf), -1
	return true
}

// parse reports whether the fields are ordinary, and with keep set makes a header
// of them.
func (h *head) parse(keep bool) bool {
	var values []string
	if keep {
		count := strings.Count(h.fields, "\n")
		values, h.header = make([]string, count), make(http.Header, count)
	}
	for line := range strings.Lines(h.fields) {
		line, ended := strings.CutSuffix(line, crlf)
		colon := strings.IndexByte(line, ':')
		if !ended || colon < 0 || !httpguts.ValidHeaderFieldName(line[:colon]) || !httpguts.ValidHeaderFieldValue(line[colon+1:]) {
			return false
		}
		name, value := textproto.CanonicalMIMEHeaderKey(line[:colon]), textproto.TrimString(line[colon+1:])
		switch {
		case !h.recordField(name, value):
			return false
		case !keep, name == "Host":
		case h.header[name] != nil:
			h.header[name] = append(h.header[name], value)
		default:
			values[0] = value
			h.header[name], values = values[:1:1], values[1:]
		}
	}
	return true
}

// recordField records a field, and reports whether it is ordinary.
func (h *head) recordField(name, value string) bool {
	switch name {
	case "Transfer-Encoding", "Trailer", "Expect", "Upgrade", "Pragma":
		return false
	case "Host":
		first := h.host == ""
		h.host = value
		return first && value != "" && httpguts.ValidHostHeader(value)
	case "Connection":
		first := h.connection == ""
		h.connection = value
		return first && (value == "close" || strings.EqualFold(value, "keep-alive"))
	case "Content-Length":
		first := h.length < 0
		length, err := strconv.ParseUint(value, 10, 63)
		h.length = int64(length)
		return first && err == nil
	case "Content-Type":
		h.contentType = cmp.Or(h.contentType, value)
	case "Content-Encoding":
		h.encoded = true
	}
	return true
}

// readRequest consumes the head of an ordinary request of up to limit bytes, if in has
// it buffered. It fills in req, except for its body and its context.
func readRequest(in *bufio.Reader, limit int, req *http.Request) bool {
	var h head
	if !h.peek(in) || h.size > limit || !h.parse(true) || h.host == "" {
		return false
	}
	method, rest, _ := strings.Cut(h.line, " ")
	target, version, _ := strings.Cut(rest, " ")
	if version != protocol || !strings.HasPrefix(target, "/") || method == http.MethodConnect || !httpguts.ValidHeaderFieldName(method) {
		return false
	}
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return false
	}
	req.Method, req.URL, req.RequestURI, req.Host = method, u, target, h.host
	req.Proto, req.ProtoMajor, req.ProtoMinor = protocol, 1, 1
	req.Header, req.ContentLength, req.Close = h.header, max(h.length, 0), h.connection == "close"
	_, _ = in.Discard(h.size)
	return true
}

// A Response is the head of an ordinary response. Its body is the next
// ContentLength bytes.
type Response struct {
	http.Response
	ContentType string
}

// Read consumes the head of an ordinary response to req, if in has it buffered, and
// fills in r as [http.ReadResponse] would, except for the Body. Otherwise it reports
// false. With brief set, a 2xx gets no Header, and a compressed response is not
// ordinary.
func (r *Response) Read(in *bufio.Reader, req *http.Request, brief bool) bool {
	var h head
	if req.Method == http.MethodHead || !h.peek(in) {
		return false
	}
	status, ok := strings.CutPrefix(h.line, protocol+" ")
	digits, _, _ := strings.Cut(status, " ")
	code, err := strconv.Atoi(digits)
	if !ok || err != nil || len(digits) != 3 || !allowsBody(code) || !httpguts.ValidHeaderFieldValue(status) {
		return false
	}
	if !h.parse(!brief || code >= http.StatusMultipleChoices) || h.length < 0 || h.connection == "close" || h.host != "" || brief && h.encoded {
		return false
	}
	r.ContentType = h.contentType
	r.Response = http.Response{
		Status: status, StatusCode: code, Proto: protocol, ProtoMajor: 1, ProtoMinor: 1,
		Header: h.header, ContentLength: h.length, Request: req,
	}
	_, _ = in.Discard(h.size)
	return true
}

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}
