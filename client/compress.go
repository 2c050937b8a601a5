package client

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/internal/transport/outbound"
)

// Compression says when the bodies of typed calls are compressed. An answer that
// is compressed is always decompressed.
type Compression struct {
	// Responses asks for compressed answers, with Accept-Encoding.
	Responses bool
	// Requests compresses with gzip each body that has more than MinBytes, is not
	// streamed, and has one of MediaTypes. No MediaTypes means any.
	Requests   bool
	MinBytes   int64
	MediaTypes []string
}

// A gzip.Writer takes about a megabyte.
var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// apply changes a request, unless its own headers have settled the matter.
func (c *Compression) apply(req *http.Request) error {
	if c.Responses && req.Header["Accept-Encoding"] == nil {
		req.Header["Accept-Encoding"] = []string{"gzip, deflate"}
	}
	if !c.Requests || req.GetBody == nil || req.ContentLength <= max(c.MinBytes, 0) || req.Header["Content-Encoding"] != nil {
		return nil
	}
	mediaType, _, _ := strings.Cut(req.Header.Get("Content-Type"), ";")
	matches := func(listed string) bool { return strings.EqualFold(listed, strings.TrimSpace(mediaType)) }
	if len(c.MediaTypes) > 0 && !slices.ContainsFunc(c.MediaTypes, matches) {
		return nil
	}

	var compressed bytes.Buffer
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(&compressed)
	defer req.Body.Close()
	n, err := io.Copy(w, req.Body)
	if err == nil && n != req.ContentLength { // an interceptor may have read it
		err = outbound.WrongLength(req.ContentLength)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRequestBody, err)
	}
	_ = w.Close() // a bytes.Buffer does not fail
	setBody(req, compressed.Bytes())
	req.Header["Content-Encoding"] = []string{"gzip"}
	return nil
}
