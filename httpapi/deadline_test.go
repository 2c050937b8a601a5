package httpapi_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/virga/virga/httpapi"
)

func TestTimeoutIsRoundedUp(t *testing.T) {
	for left, want := range map[time.Duration]string{
		-1500 * time.Microsecond: "0", 0: "0", 1: "1", time.Millisecond: "1", 2999001 * time.Microsecond: "3000",
	} {
		if got := httpapi.FormatTimeout(left); got != want {
			t.Errorf("FormatTimeout(%v) = %s, want %s", left, got, want)
		}
	}
}

func FuzzTimeout(f *testing.F) {
	for _, seed := range []string{"250", "0", "-3", "", "1.5", "soon", "9223372036854775807", "9223372036854"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h := http.Header{httpapi.TimeoutHeader: {text}}
		left, ok := httpapi.Timeout(h)
		if left < 0 || !ok && left != 0 {
			t.Fatalf("Timeout(%q) = %v, %v", text, left, ok)
		}
		httpapi.SetTimeout(h, left)
		if again, ok := httpapi.Timeout(h); !ok || again != left {
			t.Fatalf("%v came back as %v", left, again)
		}
	})
}

func withTimeout(ms string, h http.Handler) *httptest.ResponseRecorder {
	r, w := quietRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	r.Header.Set(httpapi.TimeoutHeader, ms)
	h.ServeHTTP(w, r)
	return w
}

// underDeadline lists the ways in which work comes to run under the header.
func underDeadline(work func(context.Context)) map[string]http.Handler {
	plain := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { work(r.Context()) })
	typed := httpapi.Handle(http.StatusOK, nil, func(ctx context.Context, _ struct{}) (struct{}, error) {
		work(ctx)
		return struct{}{}, nil
	})
	return map[string]http.Handler{
		"middleware":       httpapi.Deadline(plain),
		"middleware twice": httpapi.Deadline(httpapi.Deadline(plain)),
		"typed":            typed,
		"both":             httpapi.Deadline(typed),
	}
}

func TestDeadlineEndsWorkAndTravelsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		handlers := underDeadline(func(ctx context.Context) {
			runs++
			start := time.Now()
			child, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			time.Sleep(100 * time.Millisecond)
			next := http.Header{}
			httpapi.SetDeadline(child, next)
			if got := next.Get(httpapi.TimeoutHeader); got != "150" || ctx.Err() != nil {
				t.Errorf("passed on %q ms with error %v, want 150", got, ctx.Err())
			}
			<-child.Done()
			for _, err := range []error{ctx.Err(), child.Err(), context.Cause(ctx), context.Cause(child)} {
				if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 250*time.Millisecond {
					t.Errorf("ended after %v with %v", time.Since(start), err)
				}
			}
		})
		for _, h := range handlers {
			withTimeout("250", h)
		}
		if runs != len(handlers) {
			t.Errorf("ran %d times", runs)
		}
	})
}

func TestPollingSeesTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, h := range underDeadline(func(ctx context.Context) {
			time.Sleep(time.Second)
			if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				t.Errorf("Err() = %v", ctx.Err())
			}
			select {
			case <-ctx.Done():
			default:
				t.Error("Err is set while Done is open")
			}
		}) {
			withTimeout("250", h)
		}
	})
}

func TestContextEndsWithTheHandlerOrItsParent(t *testing.T) {
	var kept context.Context
	for name, h := range underDeadline(func(ctx context.Context) { kept = ctx }) {
		withTimeout("600000", h)
		if <-kept.Done(); !errors.Is(kept.Err(), context.Canceled) {
			t.Errorf("%s: Err() = %v", name, kept.Err())
		}
	}
	parent, leave := context.WithCancel(t.Context())
	r := httptest.NewRequestWithContext(parent, http.MethodGet, "/", nil)
	httpapi.SetTimeout(r.Header, time.Hour)
	underDeadline(func(ctx context.Context) {
		if leave(); !errors.Is(ctx.Err(), context.Canceled) {
			t.Errorf("after the caller left, Err() = %v", ctx.Err())
		}
	})["middleware"].ServeHTTP(httptest.NewRecorder(), r)
}

func TestExpiredWorkIsRefused(t *testing.T) {
	for name, h := range underDeadline(func(context.Context) { t.Error("the work ran") }) {
		for _, ms := range []string{"0", "-20"} {
			resp := withTimeout(ms, h).Result()
			if reason, ok := httpapi.Refused(resp); !ok || reason != httpapi.Expired || resp.StatusCode != http.StatusGatewayTimeout {
				t.Errorf("%s with %s ms: got %d %q", name, ms, resp.StatusCode, reason)
			}
		}
	}
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(b []byte) (int, error) {
	time.Sleep(time.Second)
	return r.Reader.Read(b)
}

func TestWorkThatExpiresWhileItsBodyArrivesIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := quietRequest(http.MethodPost, "/", slowReader{iotest.OneByteReader(strings.NewReader("12"))}), httptest.NewRecorder()
		httpapi.SetTimeout(r.Header, 1500*time.Millisecond)
		httpapi.Handle(http.StatusOK, body[int], echo[int]).ServeHTTP(w, r)
		if reason, _ := httpapi.Refused(w.Result()); reason != httpapi.Expired {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	})
}

func TestUnreadableTimeoutSetsNoDeadline(t *testing.T) {
	for _, ms := range []string{"", "soon", "99999999999999999"} {
		for name, h := range underDeadline(func(ctx context.Context) {
			next := http.Header{httpapi.TimeoutHeader: {"7"}}
			if httpapi.SetDeadline(ctx, next); len(next) > 0 {
				t.Errorf("%q became %v", ms, next)
			}
		}) {
			if w := withTimeout(ms, h); w.Code != http.StatusOK {
				t.Errorf("%s with %q: status %d", name, ms, w.Code)
			}
		}
	}
}

func TestStreamOutlivesTheDeadline(t *testing.T) {
	for name, start := range map[string]func(http.ResponseWriter){
		"flush":  func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"header": func(w http.ResponseWriter) { w.WriteHeader(http.StatusOK) },
		"write":  func(w http.ResponseWriter) { _, _ = w.Write([]byte("data")) },
		"copy":   func(w http.ResponseWriter) { _, _ = io.CopyN(w, strings.NewReader("data"), 4) },
		"hijack": func(w http.ResponseWriter) { _, _, _ = http.NewResponseController(w).Hijack() },
	} {
		synctest.Test(t, func(t *testing.T) {
			withTimeout("250", httpapi.Deadline(httpapi.Deadline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				done := r.Context().Done()
				start(w)
				select {
				case <-done:
					t.Errorf("%s: the stream was ended: %v", name, r.Context().Err())
				case <-time.After(time.Minute):
				}
				if _, ok := r.Context().Deadline(); ok {
					t.Errorf("%s: the deadline remains", name)
				}
			}))))
		})
	}
}

func TestStreamKeepsItsOwnTimeLimit(t *testing.T) {
	for name, value := range map[string]string{"Accept": "text/event-stream", "Upgrade": "websocket"} {
		synctest.Test(t, func(t *testing.T) {
			r, start := quietRequest(http.MethodGet, "/", nil), time.Now()
			r.Header.Set(name, value)
			httpapi.SetTimeout(r.Header, time.Second)
			httpapi.Deadline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
				defer cancel()
				w.WriteHeader(http.StatusOK)
				<-ctx.Done()
			})).ServeHTTP(httptest.NewRecorder(), r)
			if took := time.Since(start); took != time.Minute {
				t.Errorf("%s: the stream lasted %v", value, took)
			}
		})
	}
}

func TestLateAnswerDoesNotReviveTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		withTimeout("250", httpapi.Deadline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			time.Sleep(time.Second)
			w.WriteHeader(http.StatusOK)
			if r.Context().Err() == nil {
				t.Error("the context is alive")
			}
		})))
	})
}

func TestRefusal(t *testing.T) {
	for _, reason := range []httpapi.Refusal{httpapi.Draining, httpapi.Overloaded} {
		w := httptest.NewRecorder()
		httpapi.Refuse(w, reason)
		got, ok := httpapi.Refused(w.Result())
		if e := httpapi.ReadError(w.Result()); !ok || got != reason || e.Status != http.StatusServiceUnavailable || e.Code != string(reason) {
			t.Errorf("%s arrived as %q, %v", reason, got, e)
		}
	}
	if _, ok := httpapi.Refused(&http.Response{StatusCode: http.StatusOK, Header: http.Header{httpapi.RefusedHeader: {"draining"}}}); ok {
		t.Error("a success counts as refused")
	}
}
