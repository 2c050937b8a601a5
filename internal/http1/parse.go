package http1

import (
	"bufio"
	"bytes"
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

// A head is the start line and the header of a message.
type head struct {
	size   int // with the empty line
	line   string
	header http.Header // without host
	host   string
	length int64 // -1 if not stated
	close  bool
}

// peek parses the head that in has buffered, if that is whole and ordinary. All
// its strings are parts of one.
func (h *head) peek(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered())
	end := bytes.Index(buffered, []byte(crlf+crlf))
	if end < 0 {
		return false
	}
	var fields string
	h.line, fields, _ = strings.Cut(string(buffered[:end+len(crlf)]), crlf)
	values := make([]string, strings.Count(fields, "\n"))
	h.size, h.header, h.length = end+2*len(crlf), make(http.Header, len(values)), -1

	for i := range values {
		end := strings.IndexByte(fields, '\n')
		colon := strings.IndexByte(fields[:end], ':')
		if colon < 0 || fields[end-1] != '\r' {
			return false
		}
		name, value := fields[:colon], fields[colon+1:end-1]
		if fields = fields[end+1:]; !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return false
		}
		values[i] = textproto.TrimString(value)
		if !h.add(textproto.CanonicalMIMEHeaderKey(name), values[i:i+1:i+1]) {
			return false
		}
	}
	return true
}

// add takes in a field with one value, and reports whether it is ordinary.
func (h *head) add(name string, value []string) bool {
	earlier := h.header[name]
	switch name {
	case "Transfer-Encoding", "Trailer", "Expect", "Upgrade", "Pragma":
		return false
	case "Host":
		first := h.host == ""
		h.host = value[0]
		return first && h.host != "" && httpguts.ValidHostHeader(h.host)
	case "Connection":
		if h.close = value[0] == "close"; earlier != nil || !h.close && !strings.EqualFold(value[0], "keep-alive") {
			return false
		}
	case "Content-Length":
		length, err := strconv.ParseUint(value[0], 10, 63)
		if h.length = int64(length); earlier != nil || err != nil {
			return false
		}
	}
	if earlier == nil {
		h.header[name] = value
	} else {
		h.header[name] = append(h.header[name], value[0])
	}
	return true
}

// readRequest consumes the head of an ordinary request of up to limit bytes, if
// in has it buffered, and fills in req but for its body and its context.
func readRequest(in *bufio.Reader, limit int, req *http.Request) bool {
	var h head
	if !h.peek(in) || h.size > limit || h.host == "" {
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
	req.Header, req.ContentLength, req.Close = h.header, max(h.length, 0), h.close
	_, _ = in.Discard(h.size)
	return true
}

// ReadResponse consumes the head of an ordinary response to req, if in has it
// buffered, and fills in resp as [http.ReadResponse] would but for its Body: that
// is the next resp.ContentLength bytes. Otherwise it reports false.
func ReadResponse(in *bufio.Reader, req *http.Request, resp *http.Response) bool {
	var h head
	if req.Method == http.MethodHead || !h.peek(in) || h.length < 0 || h.close || h.host != "" {
		return false
	}
	status, ok := strings.CutPrefix(h.line, protocol+" ")
	digits, _, _ := strings.Cut(status, " ")
	code, err := strconv.Atoi(digits)
	if !ok || err != nil || len(digits) != 3 || !allowsBody(code) || !httpguts.ValidHeaderFieldValue(status) {
		return false
	}
	*resp = http.Response{
		Status: status, StatusCode: code, Proto: protocol, ProtoMajor: 1, ProtoMinor: 1,
		Header: h.header, ContentLength: h.length, Request: req,
	}
	_, _ = in.Discard(h.size)
	return true
}

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}
