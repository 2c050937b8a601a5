package http1

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// echo answers with who served the request, and its body.
func echo(w http.ResponseWriter, r *http.Request) {
	content, _ := io.ReadAll(r.Body)
	fmt.Fprint(w, map[bool]string{true: "own", false: "net/http"}[isOwn(w)], " ", string(content))
}

func post(size int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", size)
}

func TestAnUnusualRequestTakesTheConnectionToNetHTTPWithAllThatFollows(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		_, addr := l.start(t, serving(echo))
		c := l.dial(t, addr)
		c.send(post(1) + "a\r\n" + get + "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n0\r\n\r\n" + post(1) + "c")
		for _, want := range []string{"own a", "own ", "net/http b", "net/http c"} {
			c.expect(want)
		}
	})
}

func TestRequestsMayBeCutAnywhere(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
		r := rand.New(rand.NewPCG(3, 4))
		for range 200 {
			var stream string
			bodies := make([]string, 5)
			for i := range bodies {
				bodies[i] = strings.Repeat(pick(r, "x", get), r.IntN(15))
				stream += post(len(bodies[i])) + bodies[i]
			}
			c := l.dial(t, addr)
			for stream != "" {
				n := 1 + r.IntN(len(stream))
				c.send(stream[:n])
				stream = stream[n:]
			}
			for _, body := range bodies {
				c.expect(body)
			}
			_ = c.Close()
		}
	})
}

func TestAHeadInPiecesIsStillOrdinary(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		s, addr := l.start(t, serving(echo))
		c := l.dial(t, addr)
		for range 50 {
			for _, piece := range []string{"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: ", strings.Repeat("x", 4000), "\r\n\r", "\n"} {
				c.send(piece)
			}
			c.expect("own ")
		}
		c.send("GET / HTTP/1.1\r\nHost: a\n\n")
		c.expect("net/http ")

		c = l.dial(t, addr)
		c.send(get + "GET / HTTP/1.1\r\n")
		c.expect("own ")
		ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
		defer cancel()
		if err := s.Shutdown(ctx); err != nil {
			t.Errorf("half a head delays the shutdown: %v", err)
		}
	})
}

func TestAHangUpEndsTheContext(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		for name, request := range map[string]string{"get": get, "whole body": post(1) + "a", "part of a body": post(2) + "a"} {
			t.Run(name, func(t *testing.T) {
				begun, ended := make(chan bool), make(chan error)
				_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) {
					derived, cancel := context.WithCancel(r.Context())
					defer cancel()
					begun <- isOwn(w)
					_, _ = io.ReadAll(r.Body)
					<-derived.Done()
					ended <- r.Context().Err()
				}))
				c := l.dial(t, addr)
				if c.send(request); !receive(t, begun) {
					t.Error("the request was handed over")
				}
				_ = c.Close()
				if err := receive(t, ended); !errors.Is(err, context.Canceled) {
					t.Errorf("got %v", err)
				}
			})
		}
	})
}

// watched reports whether a goroutine is reading the connection of w.
func watched(w http.ResponseWriter) bool {
	watch := &w.(*response).conn.watch
	watch.mu.Lock()
	defer watch.mu.Unlock()
	return watch.ended != nil
}

func TestTheWatchForAHangUpLosesNothing(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		slow := make(chan struct{})
		_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) {
			content, _ := io.ReadAll(r.Body)
			testkit.Eventually(t, "the watch", func() bool { return watched(w) })
			slow <- struct{}{}
			<-slow
			fmt.Fprint(w, string(content), r.Context().Err())
		}))
		c := l.dial(t, addr)
		c.send(post(1) + "a")
		for _, step := range []struct{ during, want, after string }{{post(1) + "b", "a<nil>", ""}, {"", "b<nil>", get}, {"", "<nil>", ""}} {
			receive(t, slow)
			c.send(step.during)
			slow <- struct{}{}
			c.expect(step.want)
			c.send(step.after)
		}
	})
}

func TestALargeUnreadBodyCostsTheConnectionButNotTheAnswer(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		_, addr := l.start(t, serving(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "no") }))
		c := l.dial(t, addr)
		c.send(post(maxDiscard-1) + strings.Repeat(get, maxDiscard)[:maxDiscard-1])
		if c.expect("no") {
			t.Error("a small body closed the connection")
		}
		if c.send(post(maxDiscard) + strings.Repeat(get, 1000)); !c.expect("no") {
			t.Error("the answer does not say that it is the last")
		}
		c.expectEnd()
	})
}

func TestAReaderThatOutlivesItsHandlerGetsNothingOfTheNextRequest(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		late := make(chan error)
		_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			go func() {
				_, err := io.ReadAll(r.Body)
				late <- err
			}()
			testkit.Eventually(t, "the read", func() bool {
				b := r.Body.(*body)
				if b.mu.TryLock() {
					b.mu.Unlock()
					return false
				}
				return true
			})
		}))
		c := l.dial(t, addr)
		c.send(post(100))
		c.expect("")
		if err := receive(t, late); err == nil {
			t.Error("the body seemed whole")
		}
		c.expectEnd()
	})
}

func TestAKeptResponseWriterCannotReachAnotherCaller(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		var kept http.ResponseWriter
		_, addr := l.start(t, serving(func(w http.ResponseWriter, _ *http.Request) {
			if kept == nil {
				kept = w
				return
			}
			kept.WriteHeader(http.StatusTeapot)
			_, err := kept.Write([]byte("secret"))
			fmt.Fprint(w, err)
		}))
		c := l.dial(t, addr)
		c.send(get + get)
		c.expect("")
		c.expect(errFinished.Error())
	})
}

func TestHijackGivesWhatWasSentAheadAndNoDeadline(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		std := serving(func(w http.ResponseWriter, _ *http.Request) {
			control := http.NewResponseController(w)
			testkit.Eventually(t, "the watch", func() bool { return watched(w) })
			_ = control.SetWriteDeadline(time.Unix(1, 0))
			conn, buffers, err := control.Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			if _, err := w.Write([]byte("x")); !errors.Is(err, http.ErrHijacked) {
				t.Errorf("got %v", err)
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, buffers)
			}()
		})
		s, addr := l.start(t, std)
		c := l.dial(t, addr)
		c.send(get + "ahead")
		if _, err := c.in.Peek(len("ahead")); err != nil {
			t.Fatal(err)
		}
		if err := s.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		c.send(" and after")
		_ = c.CloseWrite()
		if got, err := io.ReadAll(c.in); string(got) != "ahead and after" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestFilesAreSentWhole(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		content := bytes.Repeat([]byte("0123456789"), 300_000)
		name := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
		_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, name) }))
		c := l.dial(t, addr)
		for _, last := range []int{4, wireBytes, len(content) - 1, 4} {
			c.send(fmt.Sprintf("GET /f HTTP/1.1\r\nHost: a\r\nRange: bytes=3-%d\r\n\r\n", last))
			c.expect(string(content[3 : last+1]))
		}
	})
}

func TestAPanicIsLoggedAndCostsOnlyItsConnection(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		lines, w := io.Pipe()
		std := serving(func(w http.ResponseWriter, r *http.Request) {
			if fmt.Fprint(w, "begun"); r.Method == http.MethodPost {
				panic("boom")
			}
		})
		std.ErrorLog = log.New(w, "", 0)
		_, addr := l.start(t, std)
		c := l.dial(t, addr)
		c.send(post(0))
		line := make([]byte, 64<<10)
		if n, _ := lines.Read(line); !bytes.Contains(line[:n], []byte("boom")) || !bytes.Contains(line[:n], []byte("TestAPanicIsLogged")) {
			t.Errorf("logged %s", line[:n])
		}
		c.expectEnd()
		c = l.dial(t, addr)
		c.send(get)
		c.expect("begun")
	})
}

func TestSilentCallersAreCutOff(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		for name, c := range map[string]struct {
			header, idle time.Duration
			sent         string
		}{
			"new":               {header: 20 * time.Millisecond, idle: time.Hour},
			"idle":              {header: time.Hour, idle: 20 * time.Millisecond, sent: get},
			"within the head":   {header: 200 * time.Millisecond, idle: time.Hour, sent: get + "GET / HT"},
			"within the fields": {header: 200 * time.Millisecond, idle: time.Hour, sent: get + "GET / HTTP/1.1\r\nHo"},
		} {
			t.Run(name, func(t *testing.T) {
				_, addr := l.start(t, &http.Server{Handler: http.HandlerFunc(echo), ReadHeaderTimeout: c.header, IdleTimeout: c.idle})
				caller := l.dial(t, addr)
				caller.send(c.sent)
				if _, err := io.ReadAll(caller); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

func TestTheLimitOnHeadersHolds(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		std := serving(echo)
		std.MaxHeaderBytes = 100
		_, addr := l.start(t, std)
		c := l.dial(t, addr)
		c.send("GET / HTTP/1.1\r\nHost: a\r\nX: " + strings.Repeat("x", 6000) + "\r\n\r\n")
		c.expect("431 Request Header Fields Too Large")
	})
}

func TestShutdownFinishesRequestsInFlightOnEitherSide(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		begun, finish := make(chan struct{}), make(chan struct{})
		s, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				begun <- struct{}{}
				<-finish
			}
			echo(w, r)
		}))
		idle, own, handed := l.dial(t, addr), l.dial(t, addr), l.dial(t, addr)
		idle.send(get)
		idle.expect("own ")
		own.send(post(0))
		handed.send("POST / HTTP/1.1\r\nHost: a\r\nPragma: x\r\n\r\n")
		receive(t, begun)
		receive(t, begun)

		hasty, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if err := s.Shutdown(hasty); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		idle.expectEnd()
		close(finish)
		if err := s.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if !own.expect("own ") || !handed.expect("net/http ") {
			t.Error("an answer does not say that it is the last")
		}
		own.expectEnd()
		handed.expectEnd()
	})
}

// A failingListener reports an error when it is closed, as one that was closed before does.
type failingListener struct{ net.Listener }

func (l failingListener) Close() error {
	_ = l.Listener.Close()
	return net.ErrClosed
}

func TestShutdownWaitsForRequestsIfTheListenerFailsToClose(t *testing.T) {
	var l link
	begun := make(chan struct{})
	s, _ := l.start(t, serving(func(_ http.ResponseWriter, r *http.Request) {
		close(begun)
		<-r.Context().Done()
	}))
	ln := failingListener{testkit.Listen(t)}
	var running sync.WaitGroup
	defer running.Wait()
	defer s.Close()
	running.Go(func() { _ = s.Serve(ln) })
	l.dial(t, ln.Addr().String()).send(get)
	receive(t, begun)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Shutdown = %v, want it to wait for the request", err)
	}
}

func TestCloseEndsRequestsInFlight(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		running := make(chan struct{})
		s, addr := l.start(t, serving(func(_ http.ResponseWriter, r *http.Request) {
			running <- struct{}{}
			<-r.Context().Done()
			running <- struct{}{}
		}))
		c := l.dial(t, addr)
		c.send(get)
		receive(t, running)
		_ = s.Close()
		receive(t, running)
		c.expectEnd()
	})
}

func TestAHandlerThatGoesOnWorkingIsNotHeldBack(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) {
			for range 70 {
				fmt.Fprintf(w, "%100s", "")
			}
			<-r.Context().Done()
		}))
		c := l.dial(t, addr)
		c.send(get)
		if _, err := c.in.Peek(2 * heldBytes); err != nil {
			t.Error(err)
		}
	})
}

func TestOnlyANewConnectionTurnsToHTTP2(t *testing.T) {
	var l link
	std := serving(echo)
	std.Protocols = new(http.Protocols)
	std.Protocols.SetHTTP1(true)
	std.Protocols.SetUnencryptedHTTP2(true)
	_, addr := l.start(t, std)
	const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	fresh, used := l.dial(t, addr), l.dial(t, addr)
	fresh.send(preface)
	if frame, err := fresh.in.Peek(4); err != nil || frame[3] != 4 {
		t.Errorf("got %q, %v; want a SETTINGS frame", frame, err)
	}
	used.send(get + preface)
	used.expect("own ")
	used.expectEnd()
}
