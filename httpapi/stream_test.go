package httpapi_test

import (
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/httpapi"
)

func TestASilentEventStreamGetsHeartbeatsAndNoDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := httpapi.Handle(http.StatusOK, nil, func(ctx context.Context, _ struct{}) (iter.Seq2[int, error], error) {
			return func(yield func(int, error) bool) {
				time.Sleep(40 * time.Second)
				yield(1, ctx.Err())
			}, nil
		})
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		httpapi.SetTimeout(r.Header, time.Second)
		h.ServeHTTP(w, r)
		if got := w.Body.String(); got != ":\n\n:\n\ndata: 1\n\n" {
			t.Errorf("got %q", got)
		}
	})
}
