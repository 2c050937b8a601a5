package server

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// zipFrom is the number of records from which an answer that is made for
	// one client is worth compressing.
	zipFrom = 32
	// zipLife bounds how stale the renewal times in a kept answer can be. Any
	// other change replaces the answer at once.
	zipLife = 10 * time.Second
)

func (s *Server) serveAll(w http.ResponseWriter, c call) {
	if watch := c.Header.Get(wire.WatchHeader); watch != "" {
		s.serveWatch(w, c.Request, watch)
		return
	}
	if c.origin() == fromClient { // a Java client asks for its first delta only 30 s later
		s.polledHere.Store(time.Now().UnixMilli())
	}
	s.serveShared(w, c, &s.zipped.all, s.store.all)
}

func (s *Server) serveDelta(w http.ResponseWriter, c call) {
	if id := c.Header.Get(wire.ReleaseHeader); id != "" {
		s.store.release(id)
		w.WriteHeader(http.StatusNoContent)
		return
	}
	s.polledHere.Store(time.Now().UnixMilli())
	s.serveShared(w, c, &s.zipped.delta, s.store.delta)
}

// A zipCache keeps the two answers that are the same for every client.
type zipCache struct{ all, delta [wire.Formats]zipped }

type zipped struct {
	mu       sync.Mutex // held while encoding, so that concurrent requests encode once
	body     []byte
	revision uint64
	made     time.Time
}

func (s *Server) serveShared(w http.ResponseWriter, c call, cache *[wire.Formats]zipped, look func() view) {
	if !acceptsGzip(c.Request) {
		writeView(w, c.Request, look())
		return
	}
	f := negotiate(w, c.Request)
	z, needed := &cache[f], s.store.currentRevision()
	z.mu.Lock()
	if z.revision < needed || time.Since(z.made) > zipLife {
		z.revision, z.made = s.store.currentRevision(), time.Now()
		z.body = zip(look(), f)
	}
	body := z.body
	z.mu.Unlock()
	writeZipped(w, body)
}

func (s *Server) serveApplication(w http.ResponseWriter, c call) {
	v := s.store.application(strings.ToUpper(c.args[0]))
	if len(v.records) == 0 {
		http.Error(w, "no such application", http.StatusNotFound)
		return
	}
	f := negotiate(w, c.Request)
	f.WriteApplication(w, v.groups(f)[0])
}

func (s *Server) serveInstance(w http.ResponseWriter, c call) {
	writeInstance(w, c, http.StatusOK, s.store.instance(c.key()))
}

func (s *Server) serveInstanceByID(w http.ResponseWriter, c call) {
	writeInstance(w, c, http.StatusOK, s.store.find(c.args[0]))
}

func (s *Server) serveVIP(w http.ResponseWriter, c call) {
	s.store.vip(c.args[0], false).write(w, negotiate(w, c.Request))
}

func (s *Server) serveSecureVIP(w http.ResponseWriter, c call) {
	s.store.vip(c.args[0], true).write(w, negotiate(w, c.Request))
}

func writeInstance(w http.ResponseWriter, c call, status int, r *record) {
	if r == nil {
		refuse(w, errUnknown)
		return
	}
	f := negotiate(w, c.Request)
	w.WriteHeader(status)
	f.WriteInstance(w, r.encoded(f))
}

func writeView(w http.ResponseWriter, r *http.Request, v view) {
	f := negotiate(w, r)
	if len(v.records) < zipFrom || !acceptsGzip(r) {
		v.write(w, f)
		return
	}
	writeZipped(w, zip(v, f))
}

// negotiate chooses the format of the answer, and declares it.
func negotiate(w http.ResponseWriter, r *http.Request) wire.Format {
	f := wire.Accepted(strings.Join(r.Header.Values("Accept"), ","))
	w.Header().Set("Content-Type", f.ContentType())
	return f
}

func acceptsGzip(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Accept-Encoding"), "gzip")
}

// zippers are reused because each holds about a megabyte.
var zippers = sync.Pool{New: func() any {
	z, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return z
}}

// zip compresses in memory, so that slow clients do not hold a zipper each.
func zip(v view, f wire.Format) []byte {
	z := zippers.Get().(*gzip.Writer)
	defer zippers.Put(z)
	var b bytes.Buffer
	z.Reset(&b)
	v.write(z, f)
	_ = z.Close()
	return b.Bytes()
}

func writeZipped(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Encoding", "gzip")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}
