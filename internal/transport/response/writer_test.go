package response_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/internal/transport/response"
)

func TestStatusIsZeroUntilTheResponseBegins(t *testing.T) {
	for name, c := range map[string]struct {
		use  func(*response.Writer)
		want int
	}{
		"header":        {func(w *response.Writer) { w.Header().Set("A", "b") }, 0},
		"early hints":   {func(w *response.Writer) { w.WriteHeader(http.StatusEarlyHints) }, 0},
		"empty copy":    {func(w *response.Writer) { _, _ = w.ReadFrom(strings.NewReader("")) }, 0},
		"failed hijack": {func(w *response.Writer) { _, _, _ = w.Hijack() }, 0},
		"status":        {func(w *response.Writer) { w.WriteHeader(http.StatusTeapot); w.Flush() }, 418},
		"string":        {func(w *response.Writer) { _, _ = io.WriteString(w, "a") }, 200},
		"copy":          {func(w *response.Writer) { _, _ = w.ReadFrom(strings.NewReader("a")) }, 200},
		"flush":         {(*response.Writer).Flush, 200},
	} {
		w := response.Wrap(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		if c.use(w); w.Status() != c.want {
			t.Errorf("%s: got %d, want %d", name, w.Status(), c.want)
		}
	}
}

type middleware struct{ http.ResponseWriter }

func (m middleware) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func TestTheFirstRouteReachesEveryWriter(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	outer := response.Wrap(httptest.NewRecorder(), r)
	inner := response.Wrap(middleware{outer}, r)
	response.SetRoute(middleware{inner}, "/first")
	response.SetRoute(inner, "/second")
	if outer.Route() != "/first" || inner.Route() != "/first" {
		t.Errorf("got %q and %q", outer.Route(), inner.Route())
	}
}
