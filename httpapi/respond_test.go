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
