package service_test

import (
	"bufio"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

const compressionOn = "--server.compression.enabled=true"

// open makes a request, and returns the response with its body decompressed as it is read.
func (i instance) open(t *testing.T, method, path, accept string) (*http.Response, func() io.Reader) {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), method, i.URL()+path, nil)
	req.Header.Set("Accept-Encoding", accept)
	resp, err := (&http.Client{Timeout: testkit.MaxWait, Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return resp, func() io.Reader {
		if resp.Header.Get("Content-Encoding") != "gzip" {
			return resp.Body
		}
		plain, err := gzip.NewReader(resp.Body)
		if err != nil {
			t.Fatal(err)
		}
		return plain
	}
}

func TestWhichResponsesAreCompressed(t *testing.T) {
	t.Parallel()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), http.Header(r.URL.Query()))
		if status, err := strconv.Atoi(r.FormValue("Status")); err == nil {
			w.WriteHeader(status)
		}
		size, _ := strconv.Atoi(r.URL.Path[1:])
		for ; size > 0; size -= 1000 {
			_, _ = io.WriteString(w, strings.Repeat("a", min(size, 1000)))
		}
	})
	on, off := launch(t, ledger(handler), compressionOn), launch(t, ledger(handler))
	for _, c := range []struct {
		svc                 instance
		size                int
		query, accept, want string
	}{
		{on, 2048, "Content-Type=application/json", "gzip", "200 gzip Accept-Encoding application/json"},
		{on, 2047, "Content-Type=application/json", "gzip", "200   application/json"},
		{on, 300_000, "Status=404", "br, GZIP;q=0.1", "404 gzip Accept-Encoding text/plain; charset=utf-8"},
		{on, 5000, "Content-Type=text/css&Content-Length=5000&Vary=accept-encoding", "gzip", "200 gzip accept-encoding text/css"},
		{on, 5000, "Content-Type=text/css", "gzip;q=0", "200  Accept-Encoding text/css"},
		{on, 5000, "Content-Type=image/png", "gzip", "200   image/png"},
		{on, 5000, "Content-Type=text/css&Content-Encoding=br", "gzip", "200 br  text/css"},
		{on, 5000, "Content-Type=text/css&Etag=%22a%22", "gzip", "200   text/css"},
		{on, 5000, "Content-Type=text/css&Status=206", "gzip", "206   text/css"},
		{on, 0, "Status=201", "gzip", "201   "},
		{off, 5000, "Content-Type=text/css", "gzip", "200   text/css"},
	} {
		resp, body := c.svc.open(t, http.MethodGet, "/"+strconv.Itoa(c.size)+"?"+c.query, c.accept)
		got := strings.Join([]string{resp.Status[:3], resp.Header.Get("Content-Encoding"), strings.Join(resp.Header["Vary"], ","), resp.Header.Get("Content-Type")}, " ")
		if text, err := io.ReadAll(body()); got != c.want || err != nil || string(text) != strings.Repeat("a", c.size) {
			t.Errorf("%d bytes with %s for %s: %q, %d bytes, %v; want %q", c.size, c.query, c.accept, got, len(text), err, c.want)
		}
	}
}

func TestCompressionKeepsStreamsFlowingAndBrokenOnesBroken(t *testing.T) {
	t.Parallel()
	step := make(chan struct{}, 1)
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text"+r.URL.Path)
		w.(http.Flusher).Flush()
		<-step
		_, _ = io.WriteString(w, "data: 1\n")
		w.(http.Flusher).Flush()
		<-step
		panic(http.ErrAbortHandler)
	})), compressionOn)
	for path, want := range map[string]string{"/event-stream": "", "/plain": "gzip"} {
		resp, body := svc.open(t, http.MethodGet, path, "gzip")
		step <- struct{}{}
		lines := bufio.NewReader(body())
		if line, err := lines.ReadString('\n'); line != "data: 1\n" || resp.Header.Get("Content-Encoding") != want {
			t.Errorf("%s: %q, %v, with %v", path, line, err, resp.Header)
		}
		step <- struct{}{}
		if _, err := io.ReadAll(lines); err == nil {
			t.Errorf("%s: the broken response looks whole", path)
		}
	}
}

func TestCompressionDoesNotHideAShortBody(t *testing.T) {
	t.Parallel()
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Length", r.URL.Path[1:])
		_, _ = io.WriteString(w, strings.Repeat("a", 5000))
		w.(http.Flusher).Flush()
	})), compressionOn)
	for path, whole := range map[string]bool{"/5000": true, "/5001": false} {
		_, body := svc.open(t, http.MethodGet, path, "gzip")
		if _, err := io.ReadAll(body()); (err == nil) != whole {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestCompressionLeavesAHijackedConnectionAlone(t *testing.T) {
	t.Parallel()
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\nraw")
	})), compressionOn)
	svc.expect(t, "GET /", 200, "raw")
}
