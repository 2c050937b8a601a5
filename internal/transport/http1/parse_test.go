package http1

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

func buffered(text string) *bufio.Reader {
	in := bufio.NewReaderSize(strings.NewReader(text), maxHeadBytes)
	_, _ = in.Peek(1)
	return in
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// fields are header lines: ordinary ones, and then those by which requests are
// smuggled past parsers that disagree.
var (
	ordinaryFields = []string{
		"Accept: */*", "accept: text/html", "X-A:1", "x-a: \t 2 \t", "X-Empty:", "X_under.score: é", "COOKIE: a=b; c=d",
		"Connection: Keep-Alive", "Connection: close", "Cache-Control: no-store", "Content-Type: text/plain",
	}
	oddFields = []string{
		"Content-Length: 0", "Content-Length: 3", "content-length: 003", "Content-Length: +3", "Content-Length: -1", "Content-Length: 3, 3",
		"Content-Length:", "Content-Length: 0x3", "Content-Length: 1_0", "Content-Length: 9223372036854775808", "Content-Length : 3",
		"Transfer-Encoding: chunked", "transfer-encoding: identity", "Transfer-Encoding:", "Transfer-Encoding\t: chunked", " Transfer-Encoding: chunked",
		"X-A: 1\nTransfer-Encoding: chunked", "X-A: 1\rContent-Length: 3", "X-A: 1\r\n folded", "X-A: \x00", "X-A: \x7f", "X A: 1", ": 1", "X-A", "\n", "\r",
		"Host: b", "Host:", "host: a b", "Connection: Close", "Connection: close, TE", "Connection: keep-alive, Upgrade", "Upgrade: h2c",
		"Expect: 100-continue", "Expect: more", "Pragma: no-cache", "Trailer: X-A", "X-Long: " + strings.Repeat("x", maxHeadBytes),
	}
)

func randomHead(r *rand.Rand, start string, lines ...string) string {
	for range r.IntN(5) {
		lines = append(lines, pick(r, ordinaryFields...))
	}
	for r.IntN(4) == 0 {
		lines = append(lines, pick(r, oddFields...))
	}
	r.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return strings.Join(append(append([]string{start}, lines...), crlf), crlf)
}

func randomRequestLine(r *rand.Rand) string {
	if r.IntN(8) == 0 {
		return pick(r, "GET / HTTP/1.0", "GET / HTTP/1.2", "GET / HTTP/2.0", "GET  / HTTP/1.1", "GET / HTTP/1.1 ", "GET /a b HTTP/1.1", "GET /",
			"GET http://b/c HTTP/1.1", "OPTIONS * HTTP/1.1", "CONNECT b:1 HTTP/1.1", "CONNECT / HTTP/1.1", "G@T / HTTP/1.1", " / HTTP/1.1",
			"GET /%zz HTTP/1.1", "GET /\x01 HTTP/1.1", "GET /\nX: y HTTP/1.1", "\r\nGET / HTTP/1.1", "get / http/1.1")
	}
	return pick(r, "GET", "GET", "POST", "PUT", "HEAD", "OPTIONS", "purge") + " " +
		pick(r, "/", "/a/b?c=d&e", "//a/../b", "/a%2Fb%20c;d", "/é?", "/a#b", "/?%zz") + " HTTP/1.1"
}

// sameRequest reports whether text begins with an ordinary request, which
// net/http must then read alike.
func sameRequest(t *testing.T, text string) bool {
	t.Helper()
	var got http.Request
	ours, theirs := buffered(text), buffered(text)
	if before := ours.Buffered(); !readRequest(ours, maxHeadBytes, &got) {
		if ours.Buffered() != before {
			t.Fatalf("%q was left half read", text)
		}
		return false
	}
	want, err := http.ReadRequest(theirs)
	if err != nil {
		t.Fatalf("%q was taken, but net/http says %v", text, err)
	}
	if want.Body = nil; !reflect.DeepEqual(&got, want) || ours.Buffered() != theirs.Buffered() {
		t.Fatalf("%q\n got %+v\nwant %+v", text, got, *want)
	}
	return true
}

// sameResponse is sameRequest for responses.
func sameResponse(t *testing.T, text string) bool {
	t.Helper()
	var got, brief Response
	ours, theirs, req := buffered(text), buffered(text), &http.Request{Method: http.MethodGet}
	before, taken := ours.Buffered(), got.Read(ours, req, false)
	if brief.Read(buffered(text), req, true) != taken || brief.ContentLength != got.ContentLength || brief.ContentType != got.ContentType {
		t.Fatalf("%q is read otherwise in brief: %+v", text, brief)
	}
	if !taken {
		if ours.Buffered() != before {
			t.Fatalf("%q was left half read", text)
		}
		return false
	}
	want, err := http.ReadResponse(theirs, req)
	if err != nil {
		t.Fatalf("%q was taken, but net/http says %v", text, err)
	}
	if want.Body = nil; !reflect.DeepEqual(&got.Response, want) || ours.Buffered() != theirs.Buffered() {
		t.Fatalf("%q\n got %+v\nwant %+v", text, got, *want)
	}
	return true
}

func TestWhatIsTakenIsReadAsNetHTTPReadsIt(t *testing.T) {
	testkit.Slow(t, "compares many random cases")
	const rounds = 20000
	r := rand.New(rand.NewPCG(1, 2))
	var requests, responses int
	for range rounds {
		if sameRequest(t, randomHead(r, randomRequestLine(r), "Host: a:80")+"abc") {
			requests++
		}
		status := pick(r, "HTTP/1.1 200 OK", "HTTP/1.1 200 ", "HTTP/1.1 404", "HTTP/1.1 503 Not  now", "HTTP/1.1 999 é")
		if r.IntN(4) == 0 {
			status = pick(r, "HTTP/1.0 200 OK", "HTTP/1.1  200 OK", "HTTP/1.1 +20 OK", "HTTP/1.1 2000", "HTTP/1.1 204 No", "HTTP/1.1 304 No",
				"HTTP/1.1 100 Continue", "HTTP/1.1 200 O\nX: y", "HTTP/1.1 200 OK\r", "HTTP/1.1", "")
		}
		if sameResponse(t, randomHead(r, status, "Content-Length: 3")+"abc") {
			responses++
		}
	}
	if requests < rounds/3 || responses < rounds/3 {
		t.Errorf("only %d requests and %d responses of %d were taken", requests, responses, rounds)
	}
}

func FuzzRead(f *testing.F) {
	for _, field := range append(ordinaryFields, oddFields...) {
		f.Add("POST /a?b HTTP/1.1\r\nHost: a\r\n" + field + "\r\n\r\nabc")
		f.Add("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n" + field + "\r\n\r\nabc")
	}
	f.Fuzz(func(t *testing.T, text string) {
		sameRequest(t, text)
		sameResponse(t, text)
	})
}

func FuzzAppendRequest(f *testing.F) {
	f.Add("GET", "/a b", "", "c=d", "a:80", "Accept", "*/*", "")
	f.Add("POST", "/a/b", "/a%2Fb", "", "a", "User-Agent", " x ", "body")
	f.Add("PUT", "", "", "\n", "é", "X-A", "1\r\nX-B: 2", "")
	f.Fuzz(func(t *testing.T, method, path, rawPath, query, host, name, value, body string) {
		req := &http.Request{
			Method: method, URL: &url.URL{Scheme: "http", Host: host, Path: path, RawPath: rawPath, RawQuery: query},
			Header: http.Header{name: {value, "second"}, "M": {"1"}}, ContentLength: int64(len(body)),
		}
		if body != "" {
			req.Body = io.NopCloser(strings.NewReader(body))
		}
		got, ok := AppendRequest(nil, req)
		if !ok {
			return
		}
		var want bytes.Buffer
		if err := req.Write(&want); err != nil || want.String() != string(got)+body {
			t.Fatalf("got %q; want %q, %v", got, &want, err)
		}
	})
}
