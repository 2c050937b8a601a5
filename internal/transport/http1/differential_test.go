package http1

import (
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// An actor is a handler that does what the seed in a request's header says, much
// of it unwise, and writes down all that it sees.
type actor struct {
	mu    sync.Mutex
	notes map[uint64]chan string // by seed
	own   atomic.Int64           // requests that a Server served itself
}

func (a *actor) notesOf(seed uint64) chan string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.notes[seed] == nil {
		a.notes[seed] = make(chan string, 1)
	}
	return a.notes[seed]
}

func (a *actor) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	seed, err := strconv.ParseUint(req.Header.Get("Seed"), 10, 64)
	if err != nil {
		return
	}
	if isOwn(w) {
		a.own.Add(1)
	}
	var notes strings.Builder
	done := a.notesOf(seed)
	defer func() { done <- notes.String() }()
	fmt.Fprintln(&notes, req.Method, req.RequestURI, req.Proto, *req.URL, req.Host, req.Header, req.ContentLength, req.Close,
		req.Body == http.NoBody, req.Context().Err(), req.RemoteAddr != "", req.TLS != nil && req.TLS.HandshakeComplete,
		req.Context().Value(http.ServerContextKey) != nil, req.Context().Value(http.LocalAddrContextKey) != nil)

	r := rand.New(rand.NewPCG(seed, 0))
	if r.IntN(8) == 0 {
		fmt.Fprintln(&notes, "duplex", http.NewResponseController(w).EnableFullDuplex())
		defer req.Body.Close() // or net/http would drop the next request
	}
	for range r.IntN(9) {
		fmt.Fprintln(&notes, act(r, w, req))
	}
}

func act(r *rand.Rand, w http.ResponseWriter, req *http.Request) string {
	size := pick(r, 0, 1, 5, 5, 600, heldBytes, heldBytes+1, 5000, wireBytes+1)
	text := (pick(r, "<html>", "plain ", "\x00\x01\x02\x03\x04\x05") + strings.Repeat("x", size))[:size]
	switch n := r.IntN(100); {
	case n < 35:
		field := pick(r, [][]string{
			{"Content-Length", strconv.Itoa(size)}, {"Content-Length", "5"}, {"Content-Length"}, {"Content-Type", "text/x"}, {"Content-Type"},
			{"Content-Encoding", "br"}, {"Date", "today"}, {"Date"}, {"Connection", "close"}, {"Connection", "keep-alive"},
			{"Transfer-Encoding", "chunked"}, {"Transfer-Encoding", "identity"}, {"Trailer", "X-Late, x-a", "Host"},
			{"X-Late", "1"}, {http.TrailerPrefix + "X-Unannounced", "2"}, {"X-A", " 1\r\nX-B: 2\n", "3"}, {"x-lower", ""}, {"X A", "1"},
		}...)
		w.Header()[field[0]] = field[1:]
		return fmt.Sprintf("header %q", field)
	case n < 50:
		status := pick(r, 103, 200, 201, 204, 304, 404, 500, 799)
		w.WriteHeader(status)
		return fmt.Sprint("status ", status)
	case n < 65:
		n, err := w.Write([]byte(text))
		return fmt.Sprint("write ", size, n, err)
	case n < 70:
		n, err := io.WriteString(w, text)
		return fmt.Sprint("write string ", size, n, err)
	case n < 77:
		return fmt.Sprint("flush ", http.NewResponseController(w).Flush())
	case n < 87:
		content, err := io.ReadAll(req.Body)
		return fmt.Sprint("read all ", len(content), crc32.ChecksumIEEE(content), err)
	case n < 92:
		n, err := io.ReadFull(req.Body, make([]byte, size))
		return fmt.Sprint("read ", size, n, err)
	case n < 97:
		return fmt.Sprint("close ", req.Body.Close())
	}
	panic(http.ErrAbortHandler)
}

// converse makes the requests of one connection, and returns what both sides saw.
func (a *actor) converse(t *testing.T, l link, addr string, seed uint64) string {
	var story strings.Builder
	var sending sync.WaitGroup
	r, c := rand.New(rand.NewPCG(seed, 1)), l.dial(t, addr)
	defer sending.Wait()
	defer c.Close()
	for i := range uint64(4) {
		line, seed := randomRequestLine(r), seed*4+i
		fields, size := []string{"Host: a", fmt.Sprint("Seed: ", seed)}, pick(r, 0, 0, 0, 3, 3, 20000)
		if size > 0 {
			fields = append(fields, fmt.Sprint("Content-Length: ", size))
		}
		head := randomHead(r, line, fields...)
		// What an odd head leaves to come is unknown, so nothing more comes.
		odd := !readRequest(buffered(head), maxHeadBytes, new(http.Request)) || size == 0 && strings.Contains(strings.ToLower(head), "content-length")
		if strings.Contains(head, "Expect:") || strings.Contains(head, "close") && size > maxHeadBytes {
			continue // net/http may leave the body unread, and so reset the connection
		}
		sending.Wait()
		sending.Go(func() {
			if _, _ = io.WriteString(c, head+strings.Repeat("b", size)); odd {
				_ = c.CloseWrite()
			}
		})

		method, _, _ := strings.Cut(line, " ")
		fmt.Fprintf(&story, "%.300q\n", head)
		if odd {
			// The end of the input may or may not have cancelled the request by now.
			status, _ := c.transcribe(io.Discard, method)
			return fmt.Sprint(&story, status)
		}
		status, more := c.transcribe(&story, method)
		if status == 0 {
			if _, _ = io.Copy(io.Discard, c); len(a.notesOf(seed)) == 0 {
				break // the connection was closed after the last response
			}
		}
		if story.WriteString(receive(t, a.notesOf(seed))); !more {
			break
		}
	}
	return story.String()
}

// transcribe reads a response, and reports whether another may follow.
func (c caller) transcribe(story io.Writer, method string) (status int, more bool) {
	for {
		resp, err := http.ReadResponse(c.in, &http.Request{Method: method})
		if err != nil {
			fmt.Fprintln(story, "no response")
			return 0, false
		}
		content, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if date, bad := http.ParseTime(resp.Header.Get("Date")); bad == nil && time.Since(date).Abs() < time.Minute {
			resp.Header.Set("Date", "now")
		}
		fmt.Fprintln(story, resp.Status, resp.Header, resp.ContentLength, resp.TransferEncoding, resp.Close,
			len(content), crc32.ChecksumIEEE(content), err != nil, resp.Trailer)
		if resp.StatusCode >= http.StatusOK {
			return resp.StatusCode, err == nil && !resp.Close
		}
	}
}

func TestNeitherHandlersNorCallersCanTellItFromNetHTTP(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		testkit.Slow(t, "compares many random cases")
		connections, ln := 2000, testkit.Listen(t)
		if l.server != nil {
			connections, ln = 500, tls.NewListener(ln, l.server)
		}
		ours, theirs := &actor{notes: map[uint64]chan string{}}, &actor{notes: map[uint64]chan string{}}
		_, ourAddr := l.start(t, serving(ours.ServeHTTP))
		std := serving(theirs.ServeHTTP)
		std.ErrorLog = log.New(io.Discard, "", 0)
		theirAddr := run(t, std, ln)
		for seed := range uint64(connections) {
			if got, want := ours.converse(t, l, ourAddr, seed), theirs.converse(t, l, theirAddr, seed); got != want {
				t.Fatalf("seed %d gives\n%s\nand net/http\n%s", seed, got, want)
			}
		}
		if own := ours.own.Load(); own < int64(connections/2) {
			t.Errorf("only %d requests were not handed over", own)
		}
	})
}

// FuzzStream sends any bytes, in two pieces, and compares the requests that handlers get.
func FuzzStream(f *testing.F) {
	var mu sync.Mutex
	seen := map[string]string{} // by the caller's address
	record := func(_ http.ResponseWriter, req *http.Request) {
		content, err := io.ReadAll(req.Body)
		mu.Lock()
		defer mu.Unlock()
		seen[req.RemoteAddr] += fmt.Sprintf("%s %q %s %q %q %q %v\n", req.Method, req.RequestURI, req.Proto, req.Host, req.Header, content, err != nil)
	}
	play := func(t *testing.T, l link, addr, first, second string) string {
		c := l.dial(t, addr)
		_, _ = io.WriteString(c, first)
		_, _ = io.WriteString(c, second) // the server may have closed already
		_ = c.CloseWrite()
		_, _ = io.Copy(io.Discard, c)
		mu.Lock()
		defer mu.Unlock()
		defer delete(seen, c.LocalAddr().String())
		return seen[c.LocalAddr().String()]
	}
	std := serving(record)
	std.ErrorLog = log.New(io.Discard, "", 0)
	theirs, addrs := run(f, std, testkit.Listen(f)), map[link]string{}
	for _, l := range []link{{}, secureLink(f)} {
		_, addrs[l] = l.start(f, serving(record))
	}

	f.Add(get+post(3)+"a", "bc\r\n"+get)
	f.Add("GET / HTTP/1.1\r\nHost: a\r\nX: 1", "2\r\n\r\nPOST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n0\r\n\r\n"+get)
	f.Add("GET / HTTP/1.1\r\nHost: a\n", "\n"+get)
	f.Fuzz(func(t *testing.T, first, second string) {
		if len(first)+len(second) > 4*maxHeadBytes {
			return
		}
		want := play(t, link{}, theirs, first, second)
		for l, addr := range addrs {
			if got := play(t, l, addr, first, second); got != want {
				t.Errorf("with TLS %t, handlers got\n%s\nand net/http's\n%s", l.server != nil, got, want)
			}
		}
	})
}
