//go:build unix

package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// describe puts in words all of an ending that a caller can tell apart.
func (e ending) describe() string {
	if e.err != nil {
		return fmt.Sprintf("failed: sent=%v timeout=%v invalid=%v", e.sent, errors.Is(e.err, resilience.ErrTimeout), errors.Is(e.err, ErrInvalidRequest))
	}
	r := e.resp
	return fmt.Sprintf("%s %q length=%d %v close=%v header=%q body=%q broken=%v trailer=%q",
		r.Proto, r.Status, r.ContentLength, r.TransferEncoding, r.Close, r.Header, e.body, e.bodyErr != nil, r.Trailer)
}

func TestTransportReadsReplies(t *testing.T) {
	const (
		status  = "HTTP/1.1 200 OK\r\n"
		chunked = status + "Transfer-Encoding: chunked\r\n"
		failed  = "failed: sent=true timeout=false"
	)
	for _, c := range []struct {
		name, method, reply string
		hangUp, kept        bool
		want                string
	}{
		{name: "length", reply: ok("abc"), kept: true, want: `body="abc" broken=false`},
		{name: "empty", reply: "HTTP/1.1 204 No Content\r\n\r\n", kept: true, want: `"204 No Content" length=0`},
		{name: "not modified", reply: "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", kept: true, want: `body="" broken=false`},
		{name: "head", method: "HEAD", reply: status + "Content-Length: 9\r\n\r\n", kept: true, want: "length=9"},
		{name: "chunked head", method: "HEAD", reply: chunked + "\r\n", kept: true, want: `body="" broken=false`},
		{name: "chunks", reply: chunked + "Trailer: X-Sum\r\n\r\n1;x=y\r\na\r\n2\r\nbc\r\n0\r\nX-Sum: 6\r\nX-Late: 1\r\n\r\n", kept: true,
			want: `body="abc" broken=false trailer=map["X-Late":["1"] "X-Sum":["6"]]`},
		{name: "informational", reply: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok("abc"), kept: true,
			want: `header=map["Content-Length":["3"]] body="abc"`},
		{name: "header bytes", reply: status + "content-length: 0\r\nset-cookie: a=1\r\nSet-Cookie: b=\xe9\t;\r\nX-Fold: a\r\n b\r\n\r\n", kept: true,
			want: `"Set-Cookie":["a=1" "b=\xe9\t;"] "X-Fold":["a b"]`},
		{name: "gzip", reply: status + "Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc", kept: true, want: `body="abc" broken=false`},
		{name: "long header", reply: status + "Content-Length: 0\r\nX-A: " + strings.Repeat("a", 1<<20-100) + "\r\n\r\n", kept: true, want: "200 OK"},
		{name: "close", reply: status + "Connection: close\r\nContent-Length: 1\r\n\r\na", want: "close=true"},
		{name: "HTTP/1.0", reply: "HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na", want: "close=true"},
		{name: "until the end", reply: status + "\r\nabc", hangUp: true, want: `body="abc" broken=false`},
		{name: "101 to nothing", reply: "HTTP/1.1 101 Switching\r\n\r\n", want: "101 Switching"},

		{name: "short body", reply: status + "Content-Length: 9\r\n\r\nabc", hangUp: true, want: `body="abc" broken=true`},
		{name: "no last chunk", reply: chunked + "\r\n1\r\na\r\n", hangUp: true, want: `body="a" broken=true`},
		{name: "bad chunk", reply: chunked + "\r\nzz\r\na\r\n0\r\n\r\n", want: "broken=true"},
		{name: "cut headers", reply: status + "Content-Le", hangUp: true, want: failed},
		{name: "not HTTP", reply: "SSH-2.0-OpenSSH\r\n", want: failed},
		{name: "bad status", reply: "HTTP/1.1 2000 OK\r\n\r\n", want: failed},
		{name: "bad header", reply: status + "no colon\r\n\r\n", want: failed},
		{name: "two lengths", reply: status + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", want: failed},
		{name: "negative length", reply: status + "Content-Length: -1\r\n\r\n", want: failed},
		{name: "unknown coding", reply: status + "Transfer-Encoding: gzip\r\n\r\n", want: failed},
		{name: "endless header", reply: status + "X-A: " + strings.Repeat("a", 1<<20), want: failed},
		{name: "endless hints", reply: strings.Repeat("HTTP/1.1 103 Hint\r\nLink: "+strings.Repeat("a", 1000)+"\r\n\r\n", 1100), want: failed},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				r.listen(func(p *peer) {
					for p.next() != "" {
						if p.say(c.reply); c.hangUp {
							return
						}
					}
				})
				for range 2 {
					if got := r.do(r.exchange(c.method, "")).describe(); !strings.Contains(got, c.want) {
						r.Fatalf("got %.300s\nwant %s", got, c.want)
					}
				}
				if c.kept {
					r.wantCount("connections", &r.accepted, 1)
				} else {
					r.awaitEnded(2)
				}
			})
		})
	}
}

func TestTransportGivesNobodyASurplusReply(t *testing.T) {
	eachTransport(t, func(r *rig) {
		// The longest fills the reader's buffer exactly, which leaves the surplus below it.
		bodies := []string{"mine", "mine", strings.Repeat("m", 4096-len(ok(""))-3)}
		r.listen(func(p *peer) {
			for p.next() != "" {
				p.say(ok(bodies[p.number-1]) + "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
			}
		})
		for i, want := range bodies {
			if got := r.succeed(r.exchange("POST", "x")).body; got != want {
				r.Errorf("got %q", got)
			}
			r.awaitEnded(int64(i + 1))
		}
	})
}

// stall starts an instance that says so much, and then waits for the caller to
// close the connection.
func (r *rig) stall(reply string) {
	r.listen(func(p *peer) {
		p.next()
		p.say(reply)
		p.awaitClose()
	})
}

const (
	halfOfLength = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na"
	halfOfStream = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
)

func TestTransportCancels(t *testing.T) {
	cause := errors.New("the caller left")
	t.Run("waiting", func(t *testing.T) {
		eachTransport(t, func(r *rig) {
			ctx, cancel := context.WithCancelCause(r.Context())
			r.listen(func(p *peer) {
				p.next()
				cancel(cause)
				p.awaitClose()
			})
			r.wantFailure(r.begin(ctx, r.exchange("GET", "")), cause, true)
			r.awaitEnded(1)
		})
	})
	t.Run("reading", func(t *testing.T) {
		eachTransport(t, func(r *rig) {
			r.stall(halfOfStream)
			ctx, cancel := context.WithCancelCause(r.Context())
			body := r.begin(ctx, r.exchange("GET", "")).resp.Body
			time.AfterFunc(10*time.Millisecond, func() { cancel(cause) })
			if _, err := io.ReadAll(body); !errors.Is(err, cause) {
				r.Errorf("error %v", err)
			}
			r.awaitEnded(1)
		})
	})
	t.Run("body unread", func(t *testing.T) {
		eachTransport(t, func(r *rig) {
			r.stall(halfOfLength)
			ctx, cancel := context.WithCancel(r.Context())
			r.begin(ctx, r.exchange("GET", ""))
			cancel()
			r.awaitEnded(1)
		})
	})
	t.Run("by closing", func(t *testing.T) {
		eachTransport(t, func(r *rig) {
			r.stall(halfOfLength)
			body := r.begin(r.Context(), r.exchange("GET", "")).resp.Body
			time.AfterFunc(10*time.Millisecond, func() { _ = body.Close() })
			if _, err := io.ReadAll(body); err == nil {
				r.Error("half a body passed for the whole")
			}
			r.awaitEnded(1)
		})
	})
	t.Run("too late", func(t *testing.T) {
		eachTransport(t, func(r *rig) {
			r.listen(mirror)
			for range 20 {
				ctx, cancel := context.WithCancel(r.Context())
				e := r.begin(ctx, r.exchange("POST", "x"))
				if e.err != nil {
					r.Fatal(e.err)
				}
				_, _ = io.Copy(io.Discard, e.resp.Body)
				cancel()
				_ = e.resp.Body.Close()
			}
			r.wantCount("requests", &r.requests, 20)
		})
	})
}

func TestTransportReadLimit(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	const limit = 400 * time.Millisecond
	for name, reply := range map[string]string{"silence": "", "half the headers": "HTTP/1.1 200 OK\r\nConte", "hints": "HTTP/1.1 103 Hint\r\n\r\n"} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				r.stall(reply)
				x := r.exchange("GET", "")
				x.ReadTimeout = limit
				r.wantFailure(r.do(x), ErrReadTimeout, true)
				r.awaitEnded(1)
			})
		})
	}
	for _, c := range []struct {
		name, first, rest string
		brief             bool
		want              error
	}{
		{"length, bounded", halfOfLength, "", false, ErrReadTimeout},
		{"stream, bounded", halfOfStream, "", true, ErrReadTimeout},
		{"stream, unbounded", halfOfStream, "0\r\n\r\n", false, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				r.listen(func(p *peer) {
					p.next()
					p.say(c.first)
					time.Sleep(limit * 3 / 2)
					p.say(c.rest)
					p.awaitClose()
				})
				// A busy machine may miss the limit for the headers too.
				for try := 0; ; try++ {
					x := r.exchange("GET", "")
					x.ReadTimeout, x.Brief = limit, c.brief
					e := r.do(x)
					if e.err == nil && errors.Is(e.bodyErr, c.want) {
						return
					}
					if e.err == nil || try == 10 {
						r.Fatalf("error %v, then %v; want %v", e.err, e.bodyErr, c.want)
					}
				}
			})
		})
	}
}

func TestTransportSwitchesProtocol(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			p.next()
			p.say("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nhello ")
			_, _ = io.Copy(p.Stream, p.reader)
		})
		x := r.exchange("GET", "")
		x.Request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		ctx, cancel := context.WithCancel(r.Context())
		tunnel := r.begin(ctx, x).resp.Body.(interface {
			io.ReadWriteCloser
			CloseWrite() error
		})
		defer tunnel.Close()
		cancel() // the connection is the caller's now
		_, _ = io.WriteString(tunnel, "there")
		_ = tunnel.CloseWrite()
		if got, err := io.ReadAll(tunnel); string(got) != "hello there" || err != nil {
			r.Errorf("got %q, error %v", got, err)
		}
	})
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// randomExchange returns a request that is usually valid.
func randomExchange(rng *rand.Rand, r *rig) *Exchange {
	body := strings.Repeat("b", oneOf(rng, 0, 0, 0, 1, 300, 5000, SmallBody, SmallBody+1))
	x := r.exchange(oneOf(rng, "GET", "GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "PURGE"), body)
	req := x.Request
	req.Host = oneOf(rng, "stock", "stock", "stock", "stock:8080", "[::1]:80", "[fe80::1%eth0]:80", "bücher.example", "a b")
	req.Close = rng.IntN(10) == 0
	req.URL.Path = oneOf(rng, "", "/", "/a b", "/größe", "//a", "/a/b")
	req.URL.RawPath = oneOf(rng, "", "/a%2Fb")
	req.URL.Opaque = oneOf(rng, "", "", "/%7e;v=1")
	req.URL.RawQuery, req.URL.ForceQuery = oneOf(rng, "", "a=1&b=%20+", "\xff"), rng.IntN(4) == 0
	if rng.IntN(10) == 0 {
		req.TransferEncoding = []string{oneOf(rng, "chunked", "identity")}
	}
	for range rng.IntN(6) {
		name := oneOf(rng, "Accept", "X-A", "x-a", "X-B", "Cookie", "User-Agent", "Host", "Content-Length", "Transfer-Encoding", "Trailer", "Connection")
		req.Header[name] = oneOf(rng, nil, []string{""}, []string{"1"}, []string{"a", "b"}, []string{" padded\t"}, []string{"caf\xe9"}, []string{"close"})
	}
	if rng.IntN(25) == 0 {
		req.Header[oneOf(rng, "X-C", "X C")] = []string{"a\r\nb: c"}
	}
	return x
}

// randomReply returns a reply, and whether it is so unsound that the instance
// must hang up after it.
func randomReply(rng *rand.Rand, method string) (reply string, hangUp bool) {
	status := oneOf(rng, "200 OK", "200 OK", "200", "201 Made It", "204 No Content", "304 Same", "404 ", "503 Busy")
	proto := oneOf(rng, "HTTP/1.1", "HTTP/1.1", "HTTP/1.1", "HTTP/1.0")
	reply = oneOf(rng, "", "", "", "HTTP/1.1 103 Hint\r\nLink: a\r\n\r\n") + proto + " " + status + "\r\n"
	for range rng.IntN(5) {
		reply += oneOf(rng, "Content-Type: a/b", "content-type:c/d ", "Set-Cookie: a=\xe9", "X-Empty:", "X-Fold: a\r\n\tb", "X Y: z",
			"Pragma: no-cache", "Connection: close", "Connection: keep-alive", "Trailer: X-Sum") + oneOf(rng, "\r\n", "\r\n", "\n")
	}
	body := strings.Repeat("r", oneOf(rng, 0, 1, 100, 4096, 70_000))
	switch rng.IntN(5) {
	case 0:
		hangUp = true
	case 1, 2:
		reply += fmt.Sprintf("Content-Length: %d\r\n", len(body))
	default:
		reply, hangUp = reply+"Transfer-Encoding: chunked\r\n", proto == "HTTP/1.0"
		body = fmt.Sprintf("%x\r\n%s!\r\n0\r\n%s\r\n", len(body)+1, body, oneOf(rng, "", "X-Sum: 1\r\n"))
	}
	if reply += "\r\n"; method != "HEAD" && status[:3] != "204" && status[:3] != "304" {
		reply += body
	}
	at := 1 + rng.IntN(min(len(reply), 150)-1)
	switch rng.IntN(8) {
	case 0:
		return reply[:at], true
	case 1:
		return reply[:at] + oneOf(rng, "\x00", " ", ":", "\n", "9", "-") + reply[at+1:], true
	}
	return reply, hangUp
}

// TestTransportsAgree gives both the same requests and replies, and compares the
// bytes that they send and all that they return.
func TestTransportsAgree(t *testing.T) {
	testkit.Slow(t, "runs many cases on both transports")
	t.Parallel()
	type script struct {
		reply  string
		hangUp bool
		wire   atomic.Value
	}
	play := func(name string) func(seed uint64) string {
		r := newRig(t, name)
		var current atomic.Pointer[script]
		r.listen(func(p *peer) {
			for wire := p.next(); wire != ""; wire = p.next() {
				s := current.Load()
				s.wire.Store(wire)
				if p.say(s.reply); s.hangUp {
					return
				}
			}
		})
		return func(seed uint64) string {
			rng := rand.New(rand.NewPCG(seed, 0))
			x, s := randomExchange(rng, r), new(script)
			s.reply, s.hangUp = randomReply(rng, x.Request.Method)
			current.Store(s)
			e := r.do(x)
			if s.hangUp {
				// Or the next request would race with the closing.
				r.configure(Settings{IdleTimeout: time.Hour})
			}
			return fmt.Sprintf("%s\nafter sending %q", e.describe(), s.wire.Load())
		}
	}
	std, direct, secure := play("std"), play("direct"), play("direct over TLS")
	for seed := range uint64(1000) {
		if want, got, gotOverTLS := std(seed), direct(seed), secure(seed); got != want || gotOverTLS != want {
			t.Fatalf("seed %d:\ndirect:   %.1000s\nover TLS: %.1000s\nstd:      %.1000s", seed, got, gotOverTLS, want)
		}
	}
}
