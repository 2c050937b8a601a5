package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/httpapi"
)

var errNoUser = httpapi.NewError(http.StatusNotFound, "no_user", "no such user")

func received(status int, contentType, body string) *httpapi.Error {
	return httpapi.ReadError(&http.Response{
		StatusCode: status,
		Header:     http.Header{"Content-Type": {contentType}, httpapi.RefusedHeader: {"draining"}},
		Body:       io.NopCloser(strings.NewReader(body)),
	})
}

func TestErrorSurvivesTheWire(t *testing.T) {
	sent := errNoUser.Withf("no user <%d>", 11)
	sent.Details = json.RawMessage(`{"id":11}`)
	s := serve(t, "/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		httpapi.WriteError(w, r, fmt.Errorf("looking up: %w", sent))
	}))
	resp, _ := s.do(http.MethodGet, "/", nil)
	got := httpapi.ReadError(resp)
	if got.Error() != "404 no_user: no user <11>" || string(got.Details) != `{"id":11}` {
		t.Errorf("got %v with details %s", got, got.Details)
	}
	for target, want := range map[error]bool{
		errNoUser:                             true,
		httpapi.NewError(404, "", ""):         true,
		httpapi.NewError(404, "no_order", ""): false,
		httpapi.NewError(410, "no_user", ""):  false,
	} {
		if errors.Is(got, target) != want {
			t.Errorf("errors.Is(%v) = %v", target, !want)
		}
	}
	if errNoUser.Message != "no such user" || errNoUser.Details != nil {
		t.Errorf("the sentinel changed: %#v", errNoUser)
	}
}

type coded struct {
	status int
	inner  error
}

func (c coded) Error() string   { return "secret wrapper" }
func (c coded) StatusCode() int { return c.status }
func (c coded) Unwrap() error   { return c.inner }

func TestWhatCallersAreTold(t *testing.T) {
	secret := errors.New("secret")
	conflict := received(409, "application/json", `{"code":"taken","message":"try another","trace":"secret"}`)
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"plain":            {secret, "500 Internal Server Error"},
		"cause":            {errNoUser.Wrap(secret), "404 no_user: no such user"},
		"wrapping text":    {fmt.Errorf("secret: %w", errNoUser), "404 no_user: no such user"},
		"own 5xx":          {httpapi.NewError(503, "closed", "back at nine"), "503 closed: back at nine"},
		"outermost":        {httpapi.NewError(422, "bad_order", "").Wrap(errNoUser), "422 bad_order"},
		"downstream 4xx":   {coded{409, conflict}, "409 taken: try another"},
		"overruled":        {coded{504, conflict}, "504 Gateway Timeout"},
		"downstream 500":   {received(500, "application/json", `{"message":"secret"}`), "502 Bad Gateway"},
		"downstream 503":   {received(503, "text/plain", "secret"), "503 Service Unavailable"},
		"downstream 302":   {received(302, "text/plain", "secret"), "502 Bad Gateway"},
		"status coder":     {coded{429, nil}, "429 Too Many Requests"},
		"not a failure":    {httpapi.NewError(200, "secret", ""), "500 Internal Server Error"},
		"no status":        {&httpapi.Error{Message: "secret"}, "500 Internal Server Error"},
		"broken details":   {&httpapi.Error{Status: 400, Code: "bad", Details: []byte("{")}, "400 bad"},
		"deadline":         {fmt.Errorf("secret: %w", context.DeadlineExceeded), "504 Gateway Timeout"},
		"inner cancelling": {context.Canceled, "500 Internal Server Error"},
		"body limit":       {&http.MaxBytesError{Limit: 1}, "413 Request Entity Too Large"},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, "/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { httpapi.WriteError(w, r, c.err) }))
			resp, body := s.do(http.MethodGet, "/", nil)
			if got := httpapi.ReadError(resp).Error(); got != c.want || strings.Contains(body, "secret") {
				t.Errorf("got %s, want %s", body, c.want)
			}
			if _, ok := httpapi.Refused(resp); ok {
				t.Error("a downstream refusal was passed on")
			}
			if s.log() != c.err.Error()+"\n" {
				t.Errorf("the hook got %q", s.log())
			}
		})
	}
}

func TestReadErrorOfOtherServers(t *testing.T) {
	for _, c := range []struct{ contentType, body, want string }{
		{"application/json", `{"timestamp":1718000000000,"status":404,"error":"Not Found","message":"No user 7","path":"/get/7"}`, "404 Not Found: No user 7"},
		{"application/json", `{"timestamp":"2024-06-10T06:13:20.000+00:00","status":404,"error":"Not Found","path":"/x"}`, "404 Not Found"},
		{"application/problem+json", `{"type":"about:blank","title":"Gone","status":404,"detail":"Sold out"}`, "404 Not Found: Sold out"},
		{"application/json", `{"code":40401,"message":{"en":"x"}}`, "404 40401"},
		{"application/json", `[1]`, "404 Not Found"},
		{"text/plain; charset=utf-8", "404 page\r\nnot found\n", "404 Not Found: 404 page not found"},
		{"text/html", "<h1>Whitelabel Error Page</h1>", "404 Not Found"},
		{"", "", "404 Not Found"},
	} {
		if e := received(404, c.contentType, c.body); e.Error() != c.want || string(e.Body) != c.body {
			t.Errorf("%s: got %q with body %q, want %q", c.body, e, e.Body, c.want)
		}
	}
	if e := received(500, "text/plain", strings.Repeat("é", 1<<20)); len(e.Body) != 64<<10 || len(e.Message) > 1<<10 {
		t.Errorf("kept %d bytes of body and %d of message", len(e.Body), len(e.Message))
	}
}

func FuzzReadError(f *testing.F) {
	f.Add(`{"code":-1,"message":"a\u0000","details":[1, 2]}`)
	f.Add("plain \xff text")
	f.Fuzz(func(t *testing.T, body string) {
		first, w := received(409, "text/plain", body), httptest.NewRecorder()
		httpapi.WriteError(w, quietRequest(http.MethodGet, "/", nil), first)
		if second := httpapi.ReadError(w.Result()); len(body) < 8<<10 && second.Error() != first.Error() {
			t.Fatalf("%q was passed on as %q", first, second)
		}
	})
}

func TestLogErrorsKeepsErrorLevelForServerFaults(t *testing.T) {
	var log bytes.Buffer
	ctx, leave := context.WithCancel(httpapi.WithErrorHook(t.Context(), httpapi.LogErrors(slog.New(slog.NewTextHandler(&log, nil)))))
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/reset/token?key=token", nil)
	r.Pattern = "GET /reset/{code}"
	httpapi.WriteError(httptest.NewRecorder(), r, errNoUser)
	httpapi.WriteError(httptest.NewRecorder(), r, errors.New("disk full"))
	leave()
	httpapi.WriteError(httptest.NewRecorder(), r, ctx.Err())

	const want = `level=ERROR msg="request failed" route="GET /reset/{code}" status=500 error="disk full"` + "\n"
	if got := log.String(); !strings.HasSuffix(got, want) || strings.Count(got, "\n") != 1 {
		t.Errorf("logged %s", got)
	}
}
