package gateway_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

// noise repeats a random block, whose odd length lines up with no buffer.
func noise(size int64) io.Reader {
	block := make([]byte, 1<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	blocks := make([]io.Reader, size>>20+1)
	for i := range blocks {
		blocks[i] = bytes.NewReader(block)
	}
	return io.LimitReader(io.MultiReader(blocks...), size)
}

func TestEventsArriveAtOnceAndOutliveEveryTimeout(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	eachHost(t, func(t *testing.T, h host) {
		const timeout = time.Second
		type stream struct {
			next chan string
			left chan struct{}
		}
		var streams sync.Map
		r := newRig(t, func(s *client.Settings) {
			s.Default = client.Service{ConnectTimeout: timeout, ReadTimeout: timeout, Retry: &client.Retry{}}
		})
		r.backend("ticker", func(w http.ResponseWriter, req *http.Request) {
			s := stream{make(chan string), make(chan struct{})}
			defer close(s.left)
			streams.Store(req.RemoteAddr, s)
			w.Header().Set("X-Stream", req.RemoteAddr)
			w.Header().Set("Content-Type", "text/event-stream")
			for {
				w.(http.Flusher).Flush()
				select {
				case event := <-s.next:
					fmt.Fprint(w, event)
				case <-req.Context().Done():
					return
				}
			}
		})
		r.startOn(h, settings{ClientTimeout: timeout})
		req := r.request(http.MethodGet, "/ticker/events", nil)
		httpapi.SetTimeout(req.Header, 2*timeout)
		// The backend sends nothing more until the last thing has arrived, so
		// anything held back would hang the test.
		var resp *http.Response
		testkit.Eventually(t, "the stream to open within its short timeout", func() bool {
			resp = r.do(req)
			return resp.StatusCode == http.StatusOK
		})
		opened, _ := streams.Load(resp.Header.Get("X-Stream"))
		s := opened.(stream)
		events := bufio.NewReader(resp.Body)
		for i := range 3 {
			time.Sleep(time.Duration(i) * 1200 * time.Millisecond)
			event := fmt.Sprintf("data: %d\n", i)
			s.next <- event
			got, err := events.ReadString('\n')
			if err != nil || got != event {
				t.Fatalf("got %q, %v; want %q", got, err, event)
			}
		}
		_ = resp.Body.Close()
		receive(t, "the backend to see the client leave", s.left)
	})
}

func TestCloseEndsEventStreams(t *testing.T) {
	t.Parallel()
	opts, done := results()
	r := newRig(t)
	r.backend("ticker", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	})
	r.start(settings{}, opts).do(r.request(http.MethodGet, "/ticker", nil))
	r.Close()
	receive(t, "the stream to end", done)
}

// It is not parallel, so that what is allocated is its own.
func TestLargeUploadIsUnchangedAndNotHeld(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	const size, name, boundary = 200 << 20, "库存清单-é.bin", "a-boundary"
	r := newRig(t)
	r.backend("files", func(w http.ResponseWriter, req *http.Request) {
		part, err := multipart.NewReader(req.Body, boundary).NextPart()
		if err != nil {
			t.Error(err)
			return
		}
		hash := sha256.New()
		n, _ := io.Copy(hash, part)
		fmt.Fprintf(w, "%s %s %d %x", req.Header.Get("Content-Type"), part.FileName(), n, hash.Sum(nil))
	})
	r.start(settings{})

	hash := sha256.New()
	req := r.request(http.MethodPost, "/files/up", io.MultiReader(
		strings.NewReader("--"+boundary+"\r\nContent-Disposition: form-data; name=\"f\"; filename=\""+name+"\"\r\n\r\n"),
		io.TeeReader(noise(size), hash),
		strings.NewReader("\r\n--"+boundary+"--\r\n"),
	))
	req.Header.Set("Content-Type", "multipart/form-data; boundary="+boundary)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := answerOf(t, r.do(req)).body
	runtime.ReadMemStats(&after)
	equal(t, "upload", got, fmt.Sprintf("multipart/form-data; boundary=%s %s %d %x", boundary, name, size, hash.Sum(nil)))
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/10 {
		t.Errorf("%d bytes were allocated for an upload of %d", allocated, size)
	}
}

func TestBodiesFlowBothWaysAtOnce(t *testing.T) {
	eachHost(t, func(t *testing.T, h host) {
		r := newRig(t)
		r.backend("mirror", func(w http.ResponseWriter, req *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			for lines := bufio.NewScanner(req.Body); lines.Scan(); _ = control.Flush() {
				fmt.Fprintln(w, lines.Text())
			}
		})
		r.startOn(h, settings{})
		body, more := io.Pipe()
		defer more.Close()
		lines := bufio.NewScanner(r.do(r.request(http.MethodPost, "/mirror", io.MultiReader(strings.NewReader("0\n"), body))).Body)
		for i := range 3 {
			lines.Scan()
			equal(t, "line", lines.Text(), fmt.Sprint(i))
			fmt.Fprintln(more, i+1)
		}
	})
}

func TestTrailersAndBodilessResponses(t *testing.T) {
	eachHost(t, func(t *testing.T, h host) {
		r := newRig(t)
		r.backend("shop", func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodHead {
				w.Header().Set("Content-Length", "12345")
				return
			}
			if req.Method == http.MethodDelete {
				w.WriteHeader(http.StatusNoContent)
				return
			}
			w.Header().Set("Trailer", "X-Sum, Set-Cookie")
			echo("shop")(w, req)
			w.Header().Set("X-Sum", "out")
			w.Header().Set("Set-Cookie", "out")
			w.Header().Set(http.TrailerPrefix+"X-Late", "out")
		})
		r.startOn(h, settings{})
		req := r.request(http.MethodPost, "/shop/a", io.MultiReader(strings.NewReader("body")))
		req.Trailer = http.Header{"X-Sum": {"in"}}
		req.Header.Set("Te", "trailers")
		req.Header.Set("Expect", "100-continue")
		a := answerOf(t, r.do(req))
		equal(t, "body", a.seen.Body, "body")
		wantHeaders(t, a.seen.Header, headers{"Te": "trailers", "X-Forwarded-Proto": map[bool]string{true: "https", false: "http"}[h == secureServer]})
		wantHeaders(t, a.seen.Trailer, headers{"X-Sum": "in"})
		wantHeaders(t, a.Trailer, headers{"X-Sum": "out", "X-Late": "out", "Set-Cookie": ""})
		equal(t, "HEAD", r.do(r.request(http.MethodHead, "/shop/a", nil)).ContentLength, 12345)
		equal(t, "DELETE", r.do(r.request(http.MethodDelete, "/shop/a", nil)).StatusCode, http.StatusNoContent)
	})
}

func TestBrokenResponseDoesNotLookWhole(t *testing.T) {
	eachHost(t, func(t *testing.T, h host) {
		r := newRig(t)
		r.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "the first half")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
		r.startOn(h, settings{})
		if body, err := io.ReadAll(r.do(r.request(http.MethodGet, "/shop/a", nil)).Body); err == nil {
			t.Errorf("got %q and no error", body)
		}
	})
}

func TestWebSocket(t *testing.T) {
	t.Parallel()
	ended := make(chan struct{}, 2)
	r := newRig(t).echoes("shop")
	r.backend("chat", func(w http.ResponseWriter, req *http.Request) {
		defer func() { ended <- struct{}{} }()
		conn, err := websocket.Accept(w, req, &websocket.AcceptOptions{Subprotocols: []string{"chat"}})
		if err != nil {
			t.Error(err)
			return
		}
		stream := websocket.NetConn(req.Context(), conn, websocket.MessageText)
		defer stream.Close()
		_, _ = io.Copy(stream, stream)
	})
	r.start(settings{})
	for _, end := range []func(*websocket.Conn){
		func(conn *websocket.Conn) { _ = conn.CloseNow() },
		func(*websocket.Conn) { r.Close() },
	} {
		conn, _, err := websocket.Dial(t.Context(), r.server.URL+"/chat/room", &websocket.DialOptions{HTTPClient: r.server.Client(), Subprotocols: []string{"chat"}})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.CloseNow() }()
		equal(t, "subprotocol", conn.Subprotocol(), "chat")
		for _, message := range []string{"hello", strings.Repeat("x", 20_000)} {
			err := conn.Write(t.Context(), websocket.MessageText, []byte(message))
			if _, got, readErr := conn.Read(t.Context()); err != nil || readErr != nil || string(got) != message {
				t.Fatalf("got %d bytes, %v, %v", len(got), err, readErr)
			}
		}
		end(conn)
		receive(t, "the backend's side to end", ended)
	}
	wantHeaders(t, r.get("/shop/a", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA").seen.Header,
		headers{"Upgrade": "", "Connection": "", "Http2-Settings": ""})
}

func TestBodySizeLimit(t *testing.T) {
	eachHost(t, func(t *testing.T, h host) {
		r := newRig(t).echoes("shop").startOn(h, settings{MaxBodyBytes: 10, Routes: routes{{ID: "big", Service: "shop", MaxBodyBytes: -1}}})
		// Enough refusals to open a circuit, if they counted.
		for range 15 {
			for _, body := range []io.Reader{strings.NewReader("eleven here"), io.MultiReader(strings.NewReader("eleven here"))} {
				equal(t, "too large", answerOf(t, r.do(r.request(http.MethodPost, "/shop/a", body))).where(), "413")
			}
		}
		equal(t, "at the limit", answerOf(t, r.do(r.request(http.MethodPost, "/shop/a", io.MultiReader(strings.NewReader("ten here.."))))).seen.Body, "ten here..")
		equal(t, "no limit", answerOf(t, r.do(r.request(http.MethodPost, "/big/a", strings.NewReader("eleven here")))).seen.Body, "eleven here")
	})
}

func TestFilterReadsTheBodyWithinTheLimits(t *testing.T) {
	t.Parallel()
	shout := func(x *gateway.Exchange) error {
		body, err := io.ReadAll(x.Request.Body)
		x.Request.Body = io.NopCloser(strings.NewReader(strings.ToUpper(string(body))))
		return err
	}
	r := newRig(t).echoes("shop").start(settings{MaxBodyBytes: 5}, gateway.Options{Filters: gateway.Filters{BeforeRouting: []gateway.Filter{shout}}})
	equal(t, "small", r.send(http.MethodPost, "/shop", "hello").seen.Body, "HELLO")
	equal(t, "large", r.send(http.MethodPost, "/shop", "6\r\nhello!\r\n0\r\n\r\n", "Transfer-Encoding: chunked").where(), "413")
}

func TestSlowSendersAreCutOff(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	opts, done := results()
	r := newRig(t).echoes("shop").start(settings{ClientTimeout: time.Second, Fallbacks: map[string]gateway.Reply{"*": {}}}, opts)
	for _, c := range []struct {
		path   string
		length int
		drip   bool
		want   int
	}{
		{"/shop/a", 1000, false, http.StatusRequestTimeout},
		{"/shop/a", 1 << 20, false, http.StatusRequestTimeout},
		{"/shop/a", 1 << 20, true, http.StatusRequestTimeout},
		{"/nowhere", 1000, false, http.StatusNotFound},
	} {
		conn := r.dial()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\nx", c.path, c.length)
		for c.drip && len(done) == 0 {
			time.Sleep(100 * time.Millisecond)
			fmt.Fprint(conn, "x")
		}
		equal(t, "result", receive(t, "the request to end", done).Status, c.want)
		// What is left of the body must not be read as another request.
		all, err := io.ReadAll(conn)
		if !c.drip && (err != nil || !strings.HasPrefix(string(all), fmt.Sprint("HTTP/1.1 ", c.want))) {
			t.Errorf("%+v: got %q, %v", c, all, err)
		}
	}
}

func TestEarlyAnswerToAStalledUpload(t *testing.T) {
	t.Parallel()
	opts, done := results()
	r := newRig(t)
	r.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusConflict)
	})
	r.start(settings{}, opts)
	conn := r.dial()
	fmt.Fprintf(conn, "POST /shop/a HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", 1<<20, strings.Repeat("x", 10_000))
	a := readAnswer(t, conn, http.MethodPost)
	equal(t, "status", a.StatusCode, http.StatusConflict)
	equal(t, "connection closes", a.Close, true)
	receive(t, "the request to end", done)
}

func TestSlowReadersAreCutOff(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	eachHost(t, func(t *testing.T, h host) {
		opts, done := results()
		released := make(chan struct{})
		r := newRig(t)
		r.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
			defer close(released)
			_, _ = io.Copy(w, noise(1<<30))
		})
		r.startOn(h, settings{ClientTimeout: 100 * time.Millisecond}, opts)
		r.do(r.request(http.MethodGet, "/shop/a", nil))
		if result := receive(t, "the request to end", done); result.Err == nil || result.Bytes >= 1<<30 {
			t.Errorf("got %+v", result)
		}
		receive(t, "the backend to be let go", released)
	})
}

func TestClientThatLeavesCancelsTheCall(t *testing.T) {
	t.Parallel()
	opts, done := results()
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	r := newRig(t, func(s *client.Settings) { s.Default.ReadTimeout = 2 * testkit.MaxWait })
	r.backend("shop", func(_ http.ResponseWriter, req *http.Request) {
		close(arrived)
		<-req.Context().Done()
		close(cancelled)
	})
	r.start(settings{Fallbacks: map[string]gateway.Reply{"*": {}}}, opts)
	conn := r.dial()
	fmt.Fprint(conn, "GET /shop/a HTTP/1.1\r\nHost: a\r\n\r\n")
	receive(t, "the call", arrived)
	_ = conn.Close()
	receive(t, "the call to be cancelled", cancelled)
	if result := receive(t, "the request to end", done); result.Fallback || !errors.Is(result.Err, &httpapi.Error{Status: 499}) {
		t.Errorf("got %+v", result)
	}
}

func TestAChunkedAnswerThatCameWholeIsSentWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Transfer-Encoding", "chunked")
		_, _ = io.WriteString(w, "ok")
	})
	resp, err := r.start(settings{}).server.Client().Do(r.request(http.MethodGet, "/shop/1", nil))
	// net/http's transport does not say that the body came with the headers.
	if _, body := testkit.Answer(resp, err); body != "ok" || testkit.FastPath() && resp.ContentLength != 2 {
		t.Errorf("got %q in %+v", body, resp)
	}
}
