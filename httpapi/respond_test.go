package httpapi_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

func returning[T any](t *testing.T, value func() T) *server {
	t.Helper()
	return serve(t, "/", httpapi.Handle(http.StatusOK, func(*httpapi.Params) int { return 0 },
		func(context.Context, int) (T, error) { return value(), nil }))
}

// failsOnce returns its text together with its error, and then ends.
type failsOnce struct {
	text string
	err  error
}

func (f *failsOnce) Read(p []byte) (int, error) {
	n, err := copy(p, f.text), f.err
	f.text, f.err = "", io.EOF
	return n, err
}

func TestADownloadsErrorIsNeverLost(t *testing.T) {
	s := returning(t, func() io.ReadCloser { return io.NopCloser(&failsOnce{"part", errors.New("bad checksum")}) })
	resp, err := http.Get(s.URL)
	if err == nil {
		defer resp.Body.Close()
		_, err = io.ReadAll(resp.Body)
	}
	if err == nil {
		t.Error("a part was taken for the whole")
	}

	s = returning(t, func() io.ReadCloser { return io.NopCloser(&failsOnce{"", fmt.Errorf("store: %w", io.EOF)}) })
	if resp, _ := s.do(http.MethodGet, "/", nil); resp.StatusCode != http.StatusInternalServerError {
		t.Errorf("a wrapped EOF gives %d", resp.StatusCode)
	}
}

func TestAnEventKeepsALastCarriageReturn(t *testing.T) {
	s := returning(t, func() iter.Seq2[string, error] {
		return func(yield func(string, error) bool) { _ = yield("a\r", nil) && yield("b", nil) }
	})
	if _, got := s.do(http.MethodGet, "/", nil); strings.Count(got, "data:") != 3 {
		t.Errorf("got %q", got)
	}
}

func TestAnETagMayHaveAComma(t *testing.T) {
	s := returning(t, func() httpapi.Response[string] {
		return httpapi.Response[string]{Header: http.Header{"Etag": {`"a,b"`}}}
	})
	for known, want := range map[string]int{`"x", W/"a,b"`: 304, `*`: 304, `"a","b"`: 200} {
		if resp, _ := s.do(http.MethodGet, "/", nil, "If-None-Match", known); resp.StatusCode != want {
			t.Errorf("%s: got %d", known, resp.StatusCode)
		}
	}
}

func TestAFieldIsWrittenByTheMethodsOfItsPointer(t *testing.T) {
	type money struct {
		Amount big.Int
		Rate   big.Rat
	}
	s := returning(t, func() money { return money{*big.NewInt(12), *big.NewRat(1, 3)} })
	if _, got := s.do(http.MethodGet, "/", nil); got != `{"Amount":12,"Rate":"1/3"}` {
		t.Errorf("got %s", got)
	}
}

// panicsOnClose blocks in Read until it is closed.
type panicsOnClose struct{ *io.PipeReader }

func (p panicsOnClose) Close() error {
	_ = p.PipeReader.Close()
	panic("broken Close")
}

func TestADownloadsPanicIsReportedWhenItsCallerLeaves(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	s := returning(t, func() io.ReadCloser {
		leave()
		r, _ := io.Pipe()
		return panicsOnClose{r}
	})
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
	testkit.Answer(s.Client().Do(req))
	testkit.Eventually(t, "the panic to be reported", func() bool { return strings.Contains(s.log(), "broken Close") })
}

func TestADownloadMayReadAnUpload(t *testing.T) {
	s := serve(t, "/", httpapi.Handle(http.StatusOK, func(p *httpapi.Params) httpapi.File { return p.StreamFile("doc") },
		func(_ context.Context, f httpapi.File) (io.ReadCloser, error) { return io.NopCloser(f.Content), nil }))
	text := strings.Repeat("x", 100_000)
	body := "--b\r\nContent-Disposition: form-data; name=doc; filename=a\r\n\r\n" + text + "\r\n--b--\r\n"
	if _, got := s.do(http.MethodPost, "/", strings.NewReader(body), "Content-Type", "multipart/form-data; boundary=b"); got != text {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestAWriterThatCannotFlushIsReported(t *testing.T) {
	events := httpapi.Handle(http.StatusOK, nil, func(context.Context, int) (iter.Seq2[int, error], error) {
		return func(func(int, error) bool) {}, nil
	})
	for want, wrap := range map[bool]func(http.ResponseWriter) http.ResponseWriter{
		false: func(w http.ResponseWriter) http.ResponseWriter { return w },
		true:  func(w http.ResponseWriter) http.ResponseWriter { return struct{ http.ResponseWriter }{w} },
	} {
		s := serve(t, "/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { events.ServeHTTP(wrap(w), r) }))
		if s.do(http.MethodGet, "/", nil); strings.Contains(s.log(), "Unwrap") != want {
			t.Errorf("the log is %q", s.log())
		}
	}
}

func TestAnErrorFormatThatPanicsGivesWayToTheDefault(t *testing.T) {
	s := serve(t, "/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := httpapi.WithErrorFormat(r.Context(), func(*http.Request, *httpapi.Error) (string, any) { panic("broken format") })
		httpapi.WriteError(w, r.WithContext(ctx), httpapi.NewError(http.StatusConflict, "taken", ""))
	}))
	if resp, body := s.do(http.MethodGet, "/", nil); resp.StatusCode != http.StatusConflict || !strings.Contains(body, "taken") || !strings.Contains(s.log(), "broken format") {
		t.Errorf("got %d %s, and the log is %q", resp.StatusCode, body, s.log())
	}
}

func TestForSelectsAMethodByItsArgsOrAPointerToThem(t *testing.T) {
	csv := httpapi.WithContentType("text/csv")
	for i, opt := range []httpapi.Option{httpapi.For[int](csv), httpapi.For[*int](csv), httpapi.For[string](csv)} {
		s := serve(t, "/", httpapi.Handle(http.StatusOK, nil, func(context.Context, int) ([]byte, error) { return nil, nil }, opt))
		if resp, _ := s.do(http.MethodGet, "/", nil); (resp.Header.Get("Content-Type") == "text/csv") != (i < 2) {
			t.Errorf("option %d gives %v", i, resp.Header)
		}
	}
}
