package http1

import (
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// framing is what a handler's header said about how to send its response. The
// rest of the header is laid out when the status is set, so that it need not be
// copied against later changes; these fields wait until the body begins.
type framing struct {
	connection []string
	coding     string   // of Transfer-Encoding
	trailers   []string // those announced
	trailing   bool     // there may be trailers
	sized      bool     // Content-Length was set, if only to nothing
	typed      bool     // the body's type is not to be guessed
	dated      bool
	upgrade    bool

	committed, chunked bool
}

// verbatim reports whether the head needs nothing from the body, and a body of a
// stated length goes out as it is.
func (f *framing) verbatim() bool { return f.typed && f.coding == "" }

// inform sends an informational response.
func (w *response) inform(status int) {
	b := appendStatus(w.out.wire.AvailableBuffer(), status)
	for _, f := range sortedFields(nil, w.header) {
		if f.name != "Content-Length" && f.name != "Transfer-Encoding" {
			b = f.appendTo(b)
		}
	}
	_, _ = w.out.wire.Write(append(b, crlf...))
	_ = w.out.wire.Flush() // the error stays for the next write
}

// layOut fixes the status and the header.
func (w *response) layOut(status int) {
	w.status = status
	b := appendStatus(w.out.head[:0], status)
	var space [fewFields]field
	for _, f := range sortedFields(space[:0], w.header) {
		if w.note(f) {
			b = f.appendTo(b)
		}
	}
	w.out.head = b
}

// note takes in a field, and reports whether to send it as it is.
func (w *response) note(f field) bool {
	var first string
	if len(f.values) > 0 {
		first = f.values[0]
	}
	switch said := &w.framing; f.name {
	case "Content-Length":
		said.sized = true
		if length, err := strconv.ParseInt(first, 10, 64); err == nil && length >= 0 {
			w.length = length
		} else if first != "" {
			w.conn.server.log.Printf("http: invalid Content-Length of %q", first)
		}
		return false
	case "Transfer-Encoding":
		said.coding, said.typed = first, said.typed || first != ""
		return false
	case "Connection":
		said.connection, w.closing = f.values, w.closing || first == "close"
		return false
	case "Content-Type":
		said.typed = true
		return w.status != http.StatusNotModified
	case "Content-Encoding":
		said.typed = said.typed || first != ""
	case "Date":
		said.dated = true
	case "Upgrade":
		said.upgrade = first != ""
	case "Trailer":
		said.announce(f.values)
	default:
		said.trailing = said.trailing || strings.HasPrefix(f.name, http.TrailerPrefix)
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

// commit completes the head, given the start of the body, and passes it on.
func (w *response) commit(start []byte) {
	said, b := &w.framing, w.out.head
	said.committed = true
	w.closing = w.closing || w.conn.server.closing.Load()
	if !w.closing && !w.fullDuplex {
		w.closing = !w.body.discard()
	}
	if !said.dated {
		b = w.out.appendDate(b)
	}
	if allowsBody(w.status) {
		if !said.typed && len(start) > 0 {
			b = appendField(b, "Content-Type", http.DetectContentType(start))
		}
		b = w.appendDelimiting(b, len(start))
	}

	switching := w.status == http.StatusSwitchingProtocols && said.upgrade && httpguts.HeaderValuesContainsToken(said.connection, "Upgrade")
	if w.closing && !switching {
		b = append(b, "Connection: close"+crlf...)
	} else if said.connection != nil {
		b = field{"Connection", said.connection}.appendTo(b)
	}
	b = append(b, crlf...)
	w.out.head = b
	_, _ = w.out.wire.Write(b) // the error stays for the next write
}

// appendDelimiting says how the body ends. It starts with so many bytes.
func (w *response) appendDelimiting(b []byte, start int) []byte {
	said := &w.framing
	// A handler that writes nothing for HEAD has not said that the body is empty.
	if w.returned && !said.sized && !said.trailing && said.coding == "" && (start > 0 || !w.onlyHead) {
		w.length = int64(start)
	}
	switch identity := said.coding == "identity"; {
	case w.length >= 0 && (said.coding == "" || identity):
		return appendLength(b, w.length)
	case w.onlyHead:
		return b
	case identity:
		w.closing = true
		return b
	case said.coding != "" && said.coding != "chunked":
		b = appendField(b, "Transfer-Encoding", said.coding)
	}
	said.chunked = true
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
