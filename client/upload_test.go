package client_test

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

func TestStalledUploadsTakeUpNoSlots(t *testing.T) {
	t.Parallel()
	const slots = 3
	for _, front := range []string{"raw", "forward"} {
		for _, length := range []int64{100, 100_000} {
			if front == "forward" && length == 100 {
				continue // it is read before the call begins
			}
			commands, err := resilience.NewSet(resilience.Config{
				Commands: map[string]resilience.Settings{resilience.Default: {MaxConcurrent: slots}},
				Pools:    map[string]resilience.PoolSettings{resilience.Default: {CoreSize: slots}},
			}, resilience.Options{})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(commands.Close)
			c := newCaller(t, client.Service{Servers: []string{serve(t, echo).addr}}, client.Options{Commands: commands})

			var uploads sync.WaitGroup
			var senders []*io.PipeWriter
			for i := range 3 * slots {
				body, sender := io.Pipe()
				senders = append(senders, sender)
				req := c.request(t.Context(), "POST", "/", body)
				req.ContentLength = length
				uploads.Go(func() {
					if got := c.fronts()[front](req); int64(len(got.body)) != length {
						t.Errorf("%s: an upload got %d with %d bytes, error %v", front, got.status, len(got.body), got.err)
					}
				})
				testkit.Eventually(t, "the upload to wait for its sender", func() bool {
					s := c.Stats()
					return len(s) > 0 && s[0].Instances[0].Active == i+1 && commands.Stats().Commands[0].Running == 0
				})
			}
			c.via(front, "GET", nil).want(t, 200, "")
			for _, sender := range senders {
				_, _ = sender.Write(make([]byte, length))
				_ = sender.Close()
				testkit.Eventually(t, "the call to go on", func() bool { return commands.Stats().Commands[0].Running == 0 })
			}
			uploads.Wait()
		}
	}
}

func TestAnInstanceThatReadsAnUploadSteadilyIsWaitedFor(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	const size = 4 << 20 // socket buffers take in all or most of it at once
	eachFront(t, func(t *testing.T, front string) {
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
			tick := time.NewTicker(50 * time.Millisecond)
			defer tick.Stop()
			var total int64
			for n := int64(1); n > 0; total += n {
				<-tick.C
				n, _ = io.CopyN(io.Discard, r.Body, 64<<10)
			}
			fmt.Fprint(w, total)
		})
		c := newCaller(t, client.Service{Servers: []string{inst.addr}, ConnectTimeout: brief, ReadTimeout: 2 * brief}, client.Options{})
		var body io.Reader = bytes.NewReader(make([]byte, size))
		if front == "forward" {
			body = &oneShot{Reader: body}
		}
		c.via(front, "POST", body).want(t, 200, fmt.Sprint(size))
	})
}

func TestAnUploadToAStoppedInstanceGetsNoExtraTime(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	c := newCaller(t, client.Service{Servers: []string{frozen(t)}, ReadTimeout: time.Second}, client.Options{})
	c.post(&oneShot{Reader: bytes.NewReader(make([]byte, 32<<20))}).wantErr(t, client.ErrTimeout)
	// The megabytes in the buffers would earn a live instance over ten seconds.
	if took := c.last().Duration; took > 8*time.Second {
		t.Errorf("the call took %v", took)
	}
}

// leaving returns an HTTP/2 instance that stops listening at its first request.
// Once it has some of that, it sends a GOAWAY whose last stream is lastStream, and
// hangs up.
func leaving(t *testing.T, lastStream uint32) string {
	donor := httptest.NewUnstartedServer(nil)
	donor.EnableHTTP2 = true
	donor.StartTLS()
	donor.Close()
	ln := testkit.Listen(t)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = ln.Close()
		serving.Wait()
	})
	serving.Go(func() {
		var conn *tls.Conn
		for preface := int64(0); preface == 0; { // the first connections only ask for HTTP/1.1
			raw, err := ln.Accept()
			if err != nil {
				return
			}
			conn = tls.Server(raw, donor.TLS)
			defer conn.Close()
			preface, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
		}
		_ = ln.Close()
		framer := http2.NewFramer(conn, conn)
		_ = framer.WriteSettings()
		for {
			frame, err := framer.ReadFrame()
			if err != nil {
				return
			}
			headers, _ := frame.(*http2.HeadersFrame)
			if frame.Header().Type == http2.FrameData || headers != nil && headers.StreamEnded() {
				_ = framer.WriteGoAway(lastStream, http2.ErrCodeNo, nil)
				_ = conn.CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
			}
		}
	})
	return "https://" + ln.Addr().String()
}

func TestAStreamThatWasNotAcceptedGoesElsewhere(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	large := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	digest := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%x", sha256.Sum256(body))
	}
	eachFront(t, func(t *testing.T, front string) {
		for _, content := range [][]byte{nil, large[:10], large[:100_000], large} {
			for _, kind := range []string{"in memory", "streamed", "with a key", "accepted"} {
				other := serve(t, digest)
				var lastStream uint32
				if kind == "accepted" {
					lastStream = 1
				}
				c := newCaller(t, client.Service{
					Servers: []string{leaving(t, lastStream), other.addr}, Balancer: inOrder, TLS: &client.TLS{InsecureSkipVerify: true},
				}, client.Options{})
				var body io.Reader = bytes.NewReader(content)
				if kind == "streamed" {
					body = &oneShot{Reader: body}
				}
				req := c.request(t.Context(), "POST", "/", body)
				if kind == "with a key" {
					req.Header.Set("Idempotency-Key", "7")
				}
				got := c.fronts()[front](req)
				if kind == "accepted" {
					if got.err == nil || other.hits.Load() != 0 {
						t.Errorf("%d bytes that may have been applied were sent again: %v", len(content), got)
					}
					continue
				}
				got.want(t, 200, fmt.Sprintf("%x", sha256.Sum256(content)))
				c.wantOutcomes("not sent, answered")
				if streamed, ok := body.(*oneShot); ok {
					testkit.Eventually(t, "the body to be closed once", func() bool { return streamed.closes.Load() == 1 })
				}
			}
		}
	})
}

func TestAResponseThatStallsInsideItsLengthFails(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "half")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		c := newCaller(t, client.Service{Servers: []string{inst.addr}, ReadTimeout: brief}, client.Options{})
		if got := c.via(front, "POST", strings.NewReader("x")); !errors.Is(got.err, client.ErrTimeout) {
			t.Errorf("got %v", got)
		}
	})
}
