package outbound

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/virga/virga/internal/transport/http1"
)

// writeHead serializes the line and the headers of a request. It reports false for
// one that is left to net/http.
func writeHead(w *bytes.Buffer, req *http.Request) bool {
	head, ordinary := http1.AppendRequest(w.AvailableBuffer(), req)
	w.Write(head)
	return ordinary
}

// writeBody adds the request's body, which it closes.
func writeBody(w *bytes.Buffer, req *http.Request) error {
	defer CloseBody(req)
	if !HasBody(req) {
		return nil
	}
	n, err := w.ReadFrom(io.LimitReader(req.Body, req.ContentLength+1))
	if err == nil && n != req.ContentLength {
		err = WrongLength(req.ContentLength)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRequestBody, err)
	}
	return nil
}
