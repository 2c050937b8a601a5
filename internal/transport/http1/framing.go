package http1

import (
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// framing holds the header fields that decide how a response is sent. The other fields
// are formatted when the status is set, so that the header need not be copied to
// protect it from later changes. These are written when the body begins.
type framing struct {
	connection []string
	coding     string   // of Transfer-Encoding
	trailers   []string // those announced
	trailing   bool     // there may be trailers
	hasLength  bool     // Content-Length was set, even if to an empty value
	hasType    bool     // Content-Type must not be detected from the body
	hasDate    bool
	upgrade    bool

	committed, chunked bool
}

// verbatim reports whether the head needs nothing from the body, and a body of a
// stated length goes out as it is.
func (f *framing) verbatim() bool { return f.hasType && f.coding == "" }

// writeInformational sends an informational response.
func (w *response) writeInformational(status int) {
	b := appendStatus(w.out.wire.AvailableBuffer(), status)
	for _, f := range sortedFields(nil, w.header) {
		if f.name != "Content-Length" && f.name != "Transfer-Encoding" {
			b = f.appendTo(b)
		}
	}
	_, _ = w.out.wire.Write(append(b, crlf...))
	_ = w.out.wire.Flush() // the error stays for the next write
}

// formatHead formats the status line and the header, which cannot change afterwards.
func (w *response) formatHead(status int) {
	w.status = status
	b := appendStatus(w.out.head[:0], status)
	var space [typicalFields]field
	for _, f := range sortedFields(space[:0], w.header) {
		if w.recordField(f) {
			b = f.appendTo(b)
		}
	}
	w.out.head = b
}

// recordField records what a field means for the framing, and reports whether to send
// it unchanged.
func (w *response) recordField(f field) bool {
	var first string
	if len(f.values) > 0 {
		first = f.values[0]
	}
	switch declared := &w.framing; f.name {
	case "Content-Length":
		declared.hasLength = true
		if length, err := strconv.ParseInt(first, 10, 64); err == nil && length >= 0 {
			w.length = length
		} else if first != "" {
			w.conn.server.log.Printf("http: invalid Content-Length of %q", first)
		}
		return false
	case "Transfer-Encoding":
		declared.coding, declared.hasType = first, declared.hasType || first != ""
		return false
	case "Connection":
		declared.connection, w.closing = f.values, w.closing || first == "close"
		return false
	case "Content-Type":
		declared.hasType = true
		return w.status != http.StatusNotModified
	case "Content-Encoding":
		declared.hasType = declared.hasType || first != ""
	case "Date":
		declared.hasDate = true
	case "Upgrade":
		declared.upgrade = first != ""
	case "Trailer":
		declared.announce(f.values)
	default:
		declared.trailing = declared.trailing || strings.HasPrefix(f.name, http.TrailerPrefix)
	}
	return true
}

func (f *framing) announce(lists []string) {
	for _, list := range lists {
		f.trailing = true
		for name := range strings.SplitSeq(list, ",") {
			name = http.CanonicalHeaderKey(textproto.TrimString(name))
			if httpguts.ValidTrailerHeader(name) {
				f.trailers = append(f.trailers, name)
			}
		}
	}
}

// commit completes the head, given the start of the body, and writes it.
func (w *response) commit(start []byte) {
	declared, b := &w.framing, w.out.head
	declared.committed = true
	w.closing = w.closing || w.conn.server.closing.Load()
	if !w.closing && !w.fullDuplex {
		w.closing = !w.body.discard()
	}
	if !declared.hasDate {
		b = w.out.appendDate(b)
	}
	if allowsBody(w.status) {
		if !declared.hasType && len(start) > 0 {
			b = appendField(b, "Content-Type", http.DetectContentType(start))
		}
		b = w.appendDelimiting(b, len(start))
	}

	switching := w.status == http.StatusSwitchingProtocols && declared.upgrade && httpguts.HeaderValuesContainsToken(declared.connection, "Upgrade")
	if w.closing && !switching {
		b = append(b, "Connection: close"+crlf...)
	} else if declared.connection != nil {
		b = field{"Connection", declared.connection}.appendTo(b)
	}
	b = append(b, crlf...)
	w.out.head = b
	_, _ = w.out.wire.Write(b) // the error stays for the next write
}

// appendDelimiting adds the field that says how the body ends. start is the number of
// bytes of the body written so far.
func (w *response) appendDelimiting(b []byte, start int) []byte {
	declared := &w.framing
	// A handler that writes nothing for HEAD has not said that the body is empty.
	if w.returned && !declared.hasLength && !declared.trailing && declared.coding == "" && (start > 0 || !w.isHead) {
		w.length = int64(start)
	}
	switch identity := declared.coding == "identity"; {
	case w.length >= 0 && (declared.coding == "" || identity):
		return appendLength(b, w.length)
	case w.isHead:
		return b
	case identity:
		w.closing = true
		return b
	case declared.coding != "" && declared.coding != "chunked":
		b = appendField(b, "Transfer-Encoding", declared.coding)
	}
	declared.chunked = true
	return append(b, "Transfer-Encoding: chunked"+crlf...)
}

// endChunks writes the last chunk and the trailers, if the body has chunks.
func (w *response) endChunks() {
	if !w.framing.chunked {
		return
	}
	trailer := http.Header{}
	for name, values := range w.header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			trailer[name] = values
		}
	}
	for _, name := range w.framing.trailers {
		for _, value := range w.header[name] {
			trailer.Add(name, value)
		}
	}
	b := append(w.out.wire.AvailableBuffer(), "0"+crlf...)
	for _, f := range sortedFields(nil, trailer) {
		b = f.appendTo(b)
	}
	_, _ = w.out.wire.Write(append(b, crlf...)) // the error stays for the flush
}
