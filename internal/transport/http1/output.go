package http1

import (
	"bufio"
	"net/http"
	"strconv"
	"time"
)

const (
	// heldBytes is how much of a body is buffered, as in net/http, so that a short one
	// can be sent with a Content-Length.
	heldBytes = 2048
	// wireBytes is the size up to which a body written at once goes out with its head.
	wireBytes = 16 << 10
)

// An output holds the buffers of one response. An idle connection has none.
type output struct {
	response *response
	head     []byte
	held     *bufio.Writer // into chunks
	wire     *bufio.Writer // into the socket

	date   []byte // the formatted Date field
	second int64  // the Unix time of date
}

func (s *Server) takeOutput(w *response) *output {
	o, _ := s.outputs.Get().(*output)
	if o == nil {
		o = new(output)
		o.held, o.wire = bufio.NewWriterSize(nil, heldBytes), bufio.NewWriterSize(nil, wireBytes)
	}
	o.response = w
	o.held.Reset((*chunks)(o))
	o.wire.Reset((*sender)(o))
	return o
}

func (w *response) returnOutput() {
	o := w.out
	w.out, o.response = nil, nil
	if cap(o.head) <= wireBytes {
		w.conn.server.outputs.Put(o)
	}
}

// release writes the head and the buffered part of the body to the wire buffer.
func (w *response) release() {
	_ = w.out.held.Flush() // the error is the wire's, and stays there
	if !w.framing.committed {
		w.commit(nil)
	}
}

func (o *output) appendDate(b []byte) []byte {
	if now := time.Now(); now.Unix() != o.second {
		o.second, o.date = now.Unix(), append(now.UTC().AppendFormat(append(o.date[:0], "Date: "...), http.TimeFormat), crlf...)
	}
	return append(b, o.date...)
}

// chunks frames the pieces of a body, and sends the head before the first.
type chunks output

func (o *chunks) Write(p []byte) (int, error) {
	w := o.response
	if !w.framing.committed {
		w.commit(p)
	}
	switch {
	case w.isHead:
		return len(p), nil
	case !w.framing.chunked:
		return o.wire.Write(p)
	}
	// An error stays in the writer, so the last write reports any.
	_, _ = o.wire.Write(append(strconv.AppendInt(o.wire.AvailableBuffer(), int64(len(p)), 16), crlf...))
	n, _ := o.wire.Write(p)
	_, err := o.wire.WriteString(crlf)
	return n, err
}

// sender writes to the socket, and ends the request if that fails.
type sender output

func (o *sender) Write(p []byte) (int, error) {
	w := o.response
	n, err := w.conn.stream.Write(p)
	if err != nil {
		w.cancel()
		_ = w.conn.socket.Close()
	}
	return n, err
}
