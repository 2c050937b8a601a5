package resilience_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

func TestWithTimeoutHasNoBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nap := func(_ context.Context, d time.Duration) (string, error) {
			time.Sleep(d)
			return "real", nil
		}
		excuse := func(_ context.Context, d time.Duration, cause error) (string, error) {
			return fmt.Sprint(d, " ", cause), nil
		}
		f := resilience.WithTimeout(time.Millisecond, nap, excuse)
		for range 100 {
			value, _ := f(t.Context(), time.Second)
			want(t, "value", value, "1s timed out")
		}
		value, _ := f(t.Context(), 0)
		want(t, "value", value, "real")
		_, err := resilience.WithTimeout(0, nap, nil)(t.Context(), 0)
		wantIs(t, err, resilience.ErrTimeout)
		time.Sleep(time.Second)
	})
}

func TestMiddlewareCancelsTheEndpoint(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		protect := resilience.Middleware(command(t, s).Circuit(), func(_ context.Context, request any, cause error) (any, error) {
			return fmt.Sprint(request, " ", cause), nil
		})
		response, _ := protect(func(ctx context.Context, _ any) (any, error) { return hang(ctx) })(t.Context(), 7)
		want(t, "response", response, any("7 timed out"))
	})
}

func TestHandler(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Mine", "mine")
			w.WriteHeader(code)
			_, _ = io.WriteString(w, "body")
		}
	}
	fallback := func(w http.ResponseWriter, _ *http.Request, _ error) { _, _ = io.WriteString(w, "spare") }
	for _, tc := range []struct {
		name          string
		next          http.HandlerFunc
		bare, rescued string
		outcome       resilience.Outcome
	}{
		{"success", status(201), "201 mine body", "201 mine body", resilience.Success},
		{"silent", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Mine", "mine") }, "200 mine ", "200 mine ", resilience.Success},
		{"4xx", status(404), "404 mine body", "404 mine body", resilience.Invalid},
		{"5xx", status(502), "502 mine body", "200  spare", resilience.Failure},
		{"panic", func(http.ResponseWriter, *http.Request) { panic("secret") }, "500  Internal Server Error\n", "200  spare", resilience.Failure},
		{"late", func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * time.Second)
			status(200)(w, r)
		}, "504  Gateway Timeout\n", "200  spare", resilience.Timeout},
		{"stream", func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			time.Sleep(5 * time.Second)
			_, _ = fmt.Fprint(w, r.Context().Err())
		}, "200  <nil>", "200  <nil>", resilience.Success},
	} {
		t.Run(tc.name, func(t *testing.T) {
			eachIsolation(t, func(t *testing.T, s resilience.Settings) {
				answer := func(fallback func(http.ResponseWriter, *http.Request, error)) string {
					circuit, w := command(t, s).Circuit(), httptest.NewRecorder()
					resilience.Handler(circuit, tc.next, fallback).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
					want(t, "calls with outcome "+tc.outcome.String(), circuit.Stats().Outcomes[tc.outcome], 1)
					time.Sleep(time.Minute)
					return fmt.Sprint(w.Code, " ", w.Header().Get("X-Mine"), " ", w.Body)
				}
				want(t, "without a fallback", answer(nil), tc.bare)
				want(t, "with a fallback", answer(fallback), tc.rescued)
			})
		})
	}
}

func TestHandlerOnARealServer(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/trailer", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "X-Sum")
		_, _ = io.WriteString(w, "body")
		w.Header().Set("X-Sum", "42")
	})
	mux.HandleFunc("/torn", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		w.(http.Flusher).Flush()
		panic("torn")
	})
	mux.HandleFunc("/hijack", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nraw")
	})
	set := emptySet(t)
	circuit := define(t, set, resilience.Spec{Name: "site", Settings: resilience.Settings{Timeout: testkit.MaxWait}}).Circuit()
	server := httptest.NewServer(resilience.Handler(circuit, mux, nil))
	defer server.Close()
	get := func(path string) string {
		resp, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return fmt.Sprintf("%d %s %s %v", resp.StatusCode, body, resp.Trailer.Get("X-Sum"), err)
	}
	want(t, "trailer", get("/trailer"), "200 body 42 <nil>")
	want(t, "torn", get("/torn"), "200 half  unexpected EOF")
	want(t, "hijack", get("/hijack"), "200 raw  <nil>")
	update(t, set, resilience.Config{Commands: map[string]resilience.Settings{"site": {Breaker: resilience.BreakerSettings{ForceOpen: new(true)}}}})
	want(t, "open", get("/trailer"), "503 Service Unavailable\n  <nil>")
}
