// Package compress compresses HTTP responses with gzip.
package compress

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// Rules say which responses are compressed with gzip.
type Rules struct {
	// MinBytes is the size of the smallest. A response that is flushed before its
	// size is known counts as large enough.
	MinBytes int64
	// MediaTypes are in lower case. Each stands for those that start with it.
	MediaTypes []string
	// ExcludedAgents match the User-Agent of clients that get no compression.
	ExcludedAgents []*regexp.Regexp
}

// A gzip.Writer takes about a megabyte.
var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Handler compresses the responses of next, by Tomcat's rules. If next panics, the
// compressed stream is left unfinished.
func (c *Rules) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		compressing := &compressor{ResponseWriter: w, rules: c, accepted: c.accepts(r)}
		next.ServeHTTP(compressing, r)
		compressing.finish()
	})
}

func (c *Rules) accepts(r *http.Request) bool {
	if r.Method == http.MethodHead || slices.ContainsFunc(c.ExcludedAgents, func(agent *regexp.Regexp) bool { return agent.MatchString(r.UserAgent()) }) {
		return false
	}
	for item := range strings.SplitSeq(strings.ToLower(strings.Join(r.Header["Accept-Encoding"], ",")), ",") {
		if coding, parameter, _ := strings.Cut(item, ";"); strings.TrimSpace(coding) == "gzip" {
			_, weight, _ := strings.Cut(parameter, "=")
			q, err := strconv.ParseFloat(strings.TrimSpace(weight), 64)
			return err != nil || q > 0
		}
	}
	return false
}

// allows reports whether nothing in a response's head rules compression out. A
// strong ETag does, since it names exact bytes. So do trailers, which would become
// headers while the head is held back.
func (c *Rules) allows(status int, h http.Header) bool {
	if status < http.StatusOK || status == http.StatusNoContent || status == http.StatusPartialContent || status == http.StatusNotModified ||
		h.Get("Content-Encoding") != "" || h.Get("Trailer") != "" ||
		strings.HasPrefix(h.Get("Etag"), `"`) || strings.Contains(h.Get("Cache-Control"), "no-transform") {
		return false
	}
	if length, err := strconv.ParseInt(h.Get("Content-Length"), 10, 64); err == nil && length < c.MinBytes {
		return false
	}
	kind := strings.ToLower(h.Get("Content-Type"))
	_, typed := h["Content-Type"]
	return !typed || slices.ContainsFunc(c.MediaTypes, func(listed string) bool { return strings.HasPrefix(kind, listed) })
}

// A compressor holds back a response that may be compressed, until it is known to
// be large enough. Any other passes straight through.
type compressor struct {
	http.ResponseWriter
	rules    *Rules
	accepted bool

	status int
	held   []byte
	out    io.Writer    // nil until the head has been passed on
	zip    *gzip.Writer // which out is, if compressing
	// written is the size of the body, and declared is the Content-Length that
	// compression has removed, if any.
	written  int64
	declared string
}

func (w *compressor) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *compressor) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		w.ResponseWriter.WriteHeader(status)
	default:
		w.status = status
		if !w.rules.allows(status, w.Header()) {
			_ = w.begin(false) // nothing is held, so nothing can fail
		}
	}
}

func (w *compressor) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.written += int64(len(p))
	if w.out != nil {
		return w.out.Write(p)
	}
	n := int(min(int64(len(p)), max(w.rules.MinBytes, sniffedBytes)-int64(len(w.held))))
	w.held = append(w.held, p[:n]...)
	if n == len(p) {
		return n, nil
	}
	if err := w.begin(true); err != nil {
		return 0, err
	}
	m, err := w.out.Write(p[n:])
	return n + m, err
}

// sniffedBytes is how much [http.DetectContentType] reads.
const sniffedBytes = 512

// begin sends the head and what is held.
func (w *compressor) begin(large bool) (err error) {
	h := w.Header()
	_, typed := h["Content-Type"]
	if !typed && len(w.held) > 0 { // the server would sniff the compressed bytes
		h.Set("Content-Type", http.DetectContentType(w.held))
		typed = true
	}
	w.out = w.ResponseWriter
	if large && typed && w.rules.allows(w.status, h) {
		if !strings.Contains(strings.ToLower(strings.Join(h["Vary"], ",")), "accept-encoding") {
			h.Add("Vary", "Accept-Encoding")
		}
		if w.accepted {
			h.Set("Content-Encoding", "gzip")
			w.declared = h.Get("Content-Length")
			h.Del("Content-Length")
			h.Del("Accept-Ranges")
			w.zip = gzipWriters.Get().(*gzip.Writer)
			w.zip.Reset(w.ResponseWriter)
			w.out = w.zip
		}
	}
	w.ResponseWriter.WriteHeader(w.status)
	if len(w.held) > 0 {
		_, err = w.out.Write(w.held)
	}
	w.held = nil
	return err
}

// FlushError is for [http.ResponseController.Flush].
func (w *compressor) FlushError() (err error) {
	w.WriteHeader(http.StatusOK)
	if w.out == nil {
		err = w.begin(true)
	}
	if err == nil && w.zip != nil {
		err = w.zip.Flush()
	}
	if err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// finish ends the response. The server learns of a failed write by itself.
func (w *compressor) finish() {
	if w.status != 0 && w.out == nil {
		_ = w.begin(len(w.held) > 0 && int64(len(w.held)) >= w.rules.MinBytes)
	}
	if w.zip != nil {
		if length, err := strconv.ParseInt(w.declared, 10, 64); err == nil && length != w.written {
			panic(http.ErrAbortHandler) // or the client would take a part for the whole
		}
		_ = w.zip.Close()
		w.zip.Reset(nil)
		gzipWriters.Put(w.zip)
		w.zip, w.out = nil, io.Discard // for a goroutine that outlives its handler
	}
}
