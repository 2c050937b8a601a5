//go:build unix

package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

func TestTransportKeepsBytes(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		x := r.exchange("PATCH", "größe")
		x.Request.URL = &url.URL{Scheme: r.scheme, Host: r.addr, Opaque: "/a%2fb/%7E/{x};v=1", RawQuery: "q=c++&%zz"}
		x.Request.Header = http.Header{"User-Agent": nil, "x-lower": {"caf\xe9"}, "X-Two": {"a,\tb", ""}}
		want := "PATCH /a%2fb/%7E/{x};v=1?q=c++&%zz HTTP/1.1\r\nHost: stock\r\nContent-Length: 7\r\n" +
			"X-Two: a,\tb\r\nX-Two: \r\nx-lower: caf\xe9\r\n\r\ngröße"
		if got := r.succeed(x).body; got != want {
			r.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestTransportShowsTheInstancesCertificate(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		if state := r.succeed(r.exchange("GET", "")).resp.TLS; (state != nil && len(state.PeerCertificates) == 1) != (r.server != nil) {
			r.Errorf("got %v", state)
		}
	})
}

func TestTransportRefusesWhatHTTPCannotCarry(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		for _, spoil := range []func(*http.Request){
			func(req *http.Request) { req.Header["X-Note"] = []string{"a\r\nX-Admin: yes"} },
			func(req *http.Request) { req.Header["X-Note"] = []string{"a\x00"} },
			func(req *http.Request) { req.Header["User-Agent"] = []string{"a\nb"} },
			func(req *http.Request) { req.Header["X-Admin: yes\r\nX-Note"] = []string{"a"} },
			func(req *http.Request) { req.Header[""] = []string{"a"} },
			func(req *http.Request) { req.Trailer = http.Header{"X-Sum": {"a\r\n"}} },
			func(req *http.Request) { req.Method = "GET /admin" },
		} {
			x, body := r.exchange("POST", "x"), &closeCounter{Reader: strings.NewReader("x")}
			x.Request.Body = body
			spoil(x.Request)
			r.wantFailure(r.do(x), ErrInvalidRequest, false)
			r.wantCount("closes of the body", &body.closes, 1)
		}
		r.wantCount("connections", &r.accepted, 0)

		x := r.exchange("GET", "")
		x.Request.URL.RawQuery = "a HTTP/1.1\r\nX-Admin: yes"
		r.wantFailure(r.do(x), nil, false)
		for body, length := range map[string]int64{"short": 9, "too long": 3} {
			x = r.exchange("POST", body)
			x.Request.ContentLength = length
			e := r.do(x)
			// Under net/http, the alert that closes a TLS connection may count as sent.
			r.wantFailure(e, nil, e.sent && r.server != nil && !r.fastPath)
		}
		r.wantCount("requests", &r.requests, 0)

		x = r.exchange("GET", "")
		x.Request.Host = "stock\r\nX-Admin: yes"
		if got := r.succeed(x).body; strings.Contains(got, "X-Admin") {
			r.Errorf("the instance got %q", got)
		}
	})
}

type closeCounter struct {
	io.Reader
	closes atomic.Int64
}

func (c *closeCounter) Close() error {
	c.closes.Add(1)
	return nil
}

func TestTransportCarriesBodiesOfAnySize(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		for _, size := range []int{0, 1, 4096, SmallBody, SmallBody + 1, 4 << 20} {
			body := strings.Repeat("0123456789abcdef", size/16+1)[:size]
			if got := r.succeed(r.exchange("PUT", body)).body; !strings.HasSuffix(got, "\r\n\r\n"+body) {
				r.Errorf("a body of %d bytes came back in %d", size, len(got))
			}
		}
		x := r.exchange("POST", "abc")
		x.Request.ContentLength, x.Request.Trailer, x.Streamed = -1, http.Header{"X-Sum": {"6"}}, true
		if got := r.succeed(x).body; !strings.HasSuffix(got, "3\r\nabc\r\n0\r\nX-Sum: 6\r\n\r\n") {
			r.Errorf("a chunked request arrived as %q", got)
		}
	})
}

// A request with headers this large cannot leave in one write.
func oversized(x *Exchange) *Exchange {
	x.Request.Header.Set("X-Padding", strings.Repeat("x", 8<<20))
	return x
}

func TestTransportFinishesALongWrite(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			for wire := p.next(); wire != ""; wire = p.next() {
				p.say(ok(wire[len(wire)-4:]))
			}
		})
		for _, x := range []*Exchange{oversized(r.exchange("POST", "tail")), r.exchange("POST", "tail")} {
			if got := r.succeed(x).body; got != "tail" {
				r.Errorf("the request ended in %q", got)
			}
		}
	})
}

func TestTransportHearsAnEarlyAnswer(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			_, _ = p.reader.ReadString('\n')
			p.say("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
			<-r.Context().Done()
		})
		for i, x := range []*Exchange{
			oversized(r.exchange("POST", "x")), r.exchange("POST", strings.Repeat("x", 16<<20)), r.exchange("GET", ""),
		} {
			if e := r.succeed(x); e.resp.StatusCode != http.StatusRequestEntityTooLarge || e.body != "no" {
				r.Errorf("got %s %q", e.resp.Status, e.body)
			}
			r.wantCount("connections", &r.accepted, int64(i+1))
		}
	})
}

func TestTransportWaitsForContinue(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			if req, err := http.ReadRequest(p.reader); err == nil {
				p.say("HTTP/1.1 100 Continue\r\n\r\n")
				body, _ := io.ReadAll(req.Body)
				p.say(ok(req.Header.Get("Expect") + " " + string(body)))
			}
		})
		x := r.exchange("POST", "abc")
		x.Request.Header.Set("Expect", "100-continue")
		if got := r.succeed(x).body; got != "100-continue abc" {
			r.Errorf("got %q", got)
		}
	})
}

func TestTransportServesAClientTrace(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		var heard atomic.Int64
		ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotFirstResponseByte: func() { heard.Add(1) }})
		if e := r.begin(ctx, r.exchange("HEAD", "")); e.err != nil {
			r.Fatal(e.err)
		}
		r.wantCount("first bytes", &heard, 1)
	})
}

func TestTransportTellsNeverSentFromMaybeSent(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) { p.next() })
		r.wantFailure(r.do(r.exchange("POST", "x")), nil, true)
		r.wantFailure(r.do(r.exchange("GET", "")), nil, true)
		r.wantCount("requests", &r.requests, 2)

		x := r.exchange("POST", "x")
		x.ConnectTimeout = -time.Second
		r.wantFailure(r.do(x), ErrConnectTimeout, false)

		gone, cancel := context.WithCancel(r.Context())
		cancel()
		r.wantFailure(r.begin(gone, r.exchange("POST", "x")), context.Canceled, false)

		// The local end of a connection is a port that is taken, and not listening.
		holder, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.addr)
		if err != nil {
			r.Fatal(err)
		}
		defer holder.Close()
		r.addr = holder.LocalAddr().String()
		e := r.do(r.exchange("POST", "x"))
		r.wantFailure(e, nil, false)
		if op, ok := errors.AsType[*net.OpError](e.err); !ok || op.Op != "dial" {
			r.Errorf("error %v, want one of dialling", e.err)
		}
	})
}

// awaitNoticed waits until a transport can know what has befallen its one idle
// connection: net/http's has closed it, or the news has reached ours.
func (r *rig) awaitNoticed() {
	r.Helper()
	if direct, ok := r.Transport.(*directTransport); ok {
		to, _ := direct.endpointOf(r.exchange("GET", ""))
		c := direct.idle.take(to, time.Now())
		if c != nil {
			_ = c.socket.Await(func(fd uintptr) bool {
				_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
				return !errors.Is(err, syscall.EAGAIN)
			})
			direct.idle.put(c)
		}
		return
	}
	r.awaitEnded(r.accepted.Load())
}

func TestTransportSendsNothingOnASpoiledConnection(t *testing.T) {
	for name, spoil := range map[string]func(*peer){
		"closed":     func(p *peer) { _ = p.CloseWrite() },
		"written to": func(p *peer) { p.say("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				idle := make(chan struct{}, 1)
				r.listen(func(p *peer) {
					p.next()
					p.say(ok("fresh"))
					<-idle
					spoil(p)
					p.next()
				})
				for i := range int64(5) {
					if got := r.succeed(r.exchange("POST", "x")).body; got != "fresh" {
						r.Errorf("got %q", got)
					}
					idle <- struct{}{}
					r.awaitNoticed()
					r.wantCount("requests", &r.requests, i+1)
				}
			})
		})
	}
}

func TestTransportResendsOnlySafeRequests(t *testing.T) {
	eachTransport(t, func(r *rig) {
		// Each connection closes just as its second request arrives.
		r.listen(func(p *peer) {
			p.next()
			p.say(ok(""))
			p.next()
		})
		r.succeed(r.exchange("GET", ""))
		for _, method := range []string{"GET", "HEAD", "OPTIONS"} {
			r.succeed(r.exchange(method, ""))
		}
		r.wantCount("requests", &r.requests, 7)
		for _, method := range []string{"POST", "PUT", "DELETE"} {
			before, x := r.requests.Load(), r.exchange(method, "")
			x.Request.Header.Set("Idempotency-Key", "k")
			r.wantFailure(r.do(x), nil, true)
			r.wantCount("requests", &r.requests, before+1)
			r.succeed(r.exchange("GET", ""))
		}
	})
}

func TestTransportClosesIdleConnections(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		busy := r.begin(r.Context(), r.exchange("GET", ""))
		r.succeed(r.exchange("GET", ""))
		r.CloseIdle()
		r.awaitEnded(1)
		if _, err := io.Copy(io.Discard, busy.resp.Body); err != nil {
			r.Fatal(err)
		}
		r.awaitEnded(2)

		r.configure(Settings{IdleTimeout: 30 * time.Millisecond})
		for i := range int64(2) {
			r.succeed(r.exchange("GET", ""))
			r.awaitEnded(3 + i)
		}
	})
}

func TestTransportLetsGoOfWhatTheInstanceClosed(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			p.next()
			p.say(ok(""))
			_ = p.CloseWrite()
			p.awaitClose()
		})
		r.succeed(r.exchange("GET", ""))
		r.awaitEnded(1)
	})
}

func TestTransportKeepsCallersApart(t *testing.T) {
	for _, limit := range []int{0, 2} {
		t.Run(fmt.Sprint("limit=", limit), func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				r.configure(Settings{IdleTimeout: time.Hour, MaxConnections: limit})
				r.listen(mirror)
				var wg sync.WaitGroup
				for caller := range 8 {
					wg.Go(func() {
						for i := range 50 {
							mark := fmt.Sprint(caller, "/", i)
							x := r.exchange("POST", mark)
							x.Streamed = i%10 == 0
							if e := r.do(x); !strings.HasSuffix(e.body, "\n"+mark) {
								r.Errorf("%s got %q, error %v", mark, e.body, e.err)
							}
						}
					})
				}
				wg.Wait()
				if n := r.accepted.Load(); n > 100 || limit > 0 && n > 8 {
					r.Errorf("%d connections", n)
				}
			})
		})
	}
}
