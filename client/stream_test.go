package client_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

func impatient(t *testing.T, h http.HandlerFunc) *caller {
	return newCaller(t, client.Service{Servers: []string{serve(t, httpapi.Deadline(h).ServeHTTP).addr}, ReadTimeout: brief},
		commands(t, resilience.Settings{Timeout: brief}))
}

func TestResponseStreamOutlivesEveryTimeout(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	for _, front := range []string{"raw", "forward"} {
		t.Run(front, func(t *testing.T) {
			t.Parallel()
			left := make(chan struct{})
			c := impatient(t, func(w http.ResponseWriter, r *http.Request) {
				defer close(left)
				_ = http.NewResponseController(w).Flush()
				select {
				case <-time.After(2 * brief):
				case <-r.Context().Done():
					return
				}
				_, _ = io.WriteString(w, "event\n")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})
			send := c.RoundTrip
			if front == "forward" {
				send = c.forward
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := send(c.request(ctx, "GET", "/", nil))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "event\n" {
				t.Fatalf("read %q, %v", line, err)
			}
			if n := c.Stats()[0].Instances[0].Active; n != 1 {
				t.Errorf("an open stream counts as %d", n)
			}
			cancel()
			<-left
			if _, err := resp.Body.Read(make([]byte, 1)); !errors.Is(err, context.Canceled) {
				t.Errorf("read after cancel: %v", err)
			}
			c.wantIdle()
		})
	}
}

func stall(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", "10")
	_, _ = io.WriteString(w, "half")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func TestStalledBodyOfKnownLengthTimesOut(t *testing.T) {
	t.Parallel()
	c := impatient(t, stall)
	c.get().wantErr(t, client.ErrTimeout)
	c.wantIdle()
}

func TestTypedCallRetriesABodyThatBreaksOff(t *testing.T) {
	t.Parallel()
	cut := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, "half")
	}
	for want, h := range map[string]http.HandlerFunc{"broken, answered": cut, "timed out, answered": stall} {
		c := newCaller(t, client.Service{
			Servers: []string{serve(t, h).addr, serve(t, answer(200, "whole")).addr}, Balancer: inOrder, ReadTimeout: brief,
		}, client.Options{})
		c.via("typed", "GET", nil).want(t, 200, "whole")
		c.wantOutcomes(want)
	}
}

func TestTypedResponseIsBounded(t *testing.T) {
	t.Parallel()
	for _, size := range []int{100, 10_000} { // with and without a stated length
		text := strings.Repeat("x", size)
		with := func(status, limit int) (*caller, result) {
			c := newCaller(t, client.Service{Servers: []string{serve(t, answer(status, text)).addr}, MaxResponseBytes: int64(limit)}, client.Options{})
			return c, c.via("typed", "GET", nil)
		}
		_, got := with(200, size)
		got.want(t, 200, text)
		_, got = with(404, 10)
		got.want(t, 404, text[:10])
		c, got := with(200, size-1)
		got.wantErr(t, client.ErrResponseTooLarge)
		c.wantOutcomes("answered")
		c.via("typed", "HEAD", nil).want(t, 200, "")
	}
}

func TestSlowUploadOutlivesEveryTimeout(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		body, w := io.Pipe()
		go func() {
			_, _ = io.WriteString(w, "up")
			time.Sleep(2 * brief)
			_, _ = io.WriteString(w, "load")
			_ = w.Close()
		}()
		impatient(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.Context().Err() == nil {
				_, _ = w.Write(body)
			}
		}).via(front, "POST", body).want(t, 200, "upload")
	})
}

func TestUploadStillEnds(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		done := make(chan struct{})
		defer close(done)
		deaf := serve(t, func(http.ResponseWriter, *http.Request) { <-done })
		c := newCaller(t, client.Service{Servers: []string{deaf.addr}, ReadTimeout: time.Hour}, commands(t, resilience.Settings{Timeout: brief}))

		// When the instance stops reading, or has it all and does not answer.
		c.via(front, "POST", io.LimitReader(rand.Reader, 1<<30)).wantErr(t, client.ErrTimeout)
		c.via(front, "POST", io.LimitReader(rand.Reader, 10)).wantErr(t, client.ErrTimeout)

		// When the body is stuck and the caller gives up.
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		stuck, _ := io.Pipe()
		c.fronts()[front](c.request(ctx, "POST", "/", stuck)).wantErr(t, client.ErrTimeout)
		c.wantIdle()
	})
}

func TestFullDuplex(t *testing.T) {
	t.Parallel()
	inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
		rc := http.NewResponseController(w)
		_ = rc.EnableFullDuplex()
		_ = rc.Flush()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = rc.Flush() {
			fmt.Fprintln(w, lines.Text())
		}
	})
	c := newCaller(t, client.Service{Servers: []string{inst.addr}}, client.Options{})
	body, w := io.Pipe()
	resp, err := c.forward(c.request(t.Context(), "POST", "/", body))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for _, line := range []string{"ping", "pong"} {
		if fmt.Fprintln(w, line); !lines.Scan() || lines.Text() != line {
			t.Fatalf("read %q, %v", lines.Text(), lines.Err())
		}
	}
}

func TestUpgradeGivesAWritableBody(t *testing.T) {
	t.Parallel()
	c := impatient(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		all, _ := io.ReadAll(rw)
		_, _ = conn.Write(all)
	})
	req := c.request(t.Context(), "GET", "/", nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := c.forward(req)
	if err != nil {
		t.Fatal(err)
	}
	conn := resp.Body.(interface {
		io.Writer
		CloseWrite() error
	})
	time.Sleep(brief + brief/2)
	_, _ = io.WriteString(conn, "late")
	_ = conn.CloseWrite()
	finish(resp, nil).want(t, 101, "late")
	c.wantIdle()
}

func TestForwardAltersNothing(t *testing.T) {
	t.Parallel()
	var seen *http.Request
	inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		seen = r
		w.WriteHeader(http.StatusEarlyHints)
		h := w.Header()
		h.Set("Trailer", "X-Sum")
		h.Set("Content-Encoding", "gzip")
		h.Set("Location", "/elsewhere")
		answer(302, "not gzip")(w, r)
		h.Set("X-Sum", "down")
	})
	c := newCaller(t, client.Service{
		Servers: []string{inst.addr}, Header: http.Header{"X-Feign": {"1"}}, Query: url.Values{"feign": {"1"}},
	}, client.Options{})

	var hints []int
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
		hints = append(hints, status)
		return nil
	}})
	req := c.request(ctx, "POST", "/", &oneShot{Reader: strings.NewReader("x")})
	req.URL = &url.URL{Opaque: "/a%2fb/100%25/{é}", RawQuery: "b=%zz;a=&a"}
	req.Host, req.Header, req.Trailer = "shop.example", http.Header{"X-Mine": {"1", "2"}}, http.Header{"X-Sum": {"up"}}
	resp, err := c.Forward(req, client.Route{Service: c.name})
	finish(resp, err).want(t, 302, "not gzip")

	if seen.RequestURI != "/a%2fb/100%25/{é}?b=%zz;a=&a" || seen.Host != "shop.example" || seen.Trailer.Get("X-Sum") != "up" ||
		!reflect.DeepEqual(seen.Header, http.Header{"X-Mine": {"1", "2"}}) {
		t.Errorf("the instance saw %s for %s with %v and %v", seen.RequestURI, seen.Host, seen.Header, seen.Trailer)
	}
	if resp.Trailer.Get("X-Sum") != "down" || resp.Request.URL.Host != inst.addr || !reflect.DeepEqual(hints, []int{103}) {
		t.Errorf("trailer %v from %s, hints %v", resp.Trailer, resp.Request.URL, hints)
	}
}

func TestRouteChoices(t *testing.T) {
	t.Parallel()
	t.Run("no retry", func(t *testing.T) {
		t.Parallel()
		c := newCaller(t, client.Service{
			Servers: []string{stopped(t), serve(t, answer(503, "")).addr, serve(t, echo).addr}, Balancer: inOrder, Retry: retries(0, 2),
		}, client.Options{})
		finish(c.Forward(c.request(t.Context(), "GET", "/", nil), client.Route{Service: c.name, NoRetry: true})).want(t, 503, "")
	})
	t.Run("small body is resent", func(t *testing.T) {
		t.Parallel()
		draining := serve(t, func(w http.ResponseWriter, _ *http.Request) { httpapi.Refuse(w, httpapi.Draining) })
		c := newCaller(t, client.Service{Servers: []string{draining.addr, serve(t, echo).addr}, Balancer: inOrder}, client.Options{})
		req := c.request(t.Context(), "POST", "/", &oneShot{Reader: strings.NewReader("x")})
		req.ContentLength = 1
		finish(c.forward(req)).want(t, 200, "x")
	})
	t.Run("URL with its own timeout", func(t *testing.T) {
		t.Parallel()
		c := newCaller(t, client.Service{}, client.Options{})
		target, _ := url.Parse(serve(t, testkit.Hang).URL)
		got := finish(c.Forward(c.request(t.Context(), "POST", "/", nil), client.Route{URL: target, ReadTimeout: 10 * time.Millisecond}))
		if e, ok := errors.AsType[*client.Error](got.err); !ok || e.StatusCode() != 504 || e.Service != target.Host || e.Elapsed > 20*time.Second {
			t.Errorf("error = %v", got.err)
		}
	})
	t.Run("limit", func(t *testing.T) {
		t.Parallel()
		arrived := make(chan struct{})
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				close(arrived)
				testkit.Hang(w, r)
			}
		})
		c := newCaller(t, client.Service{Servers: []string{inst.addr}}, client.Options{})
		send := func(method string, limit int, body io.Reader) result {
			return finish(c.Forward(c.request(t.Context(), method, "/", body), client.Route{Service: c.name, MaxConcurrent: limit}))
		}
		go send("GET", 1, nil)
		<-arrived
		body := &oneShot{Reader: strings.NewReader("x")}
		send("POST", 1, body).wantErr(t, resilience.ErrRejected)
		if n := body.closes.Load(); n != 1 {
			t.Errorf("the body was closed %d times", n)
		}
		send("POST", 2, nil).want(t, 200, "")
	})
}
