package faults

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func serve(ctx context.Context, i *Injector) (status int, took time.Duration) {
	w, start := httptest.NewRecorder(), time.Now()
	i.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })).
		ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return w.Code, time.Since(start)
}

func TestHeldRequestsMeetTheNewestFault(t *testing.T) {
	for name, c := range map[string]struct {
		first, afterASecond Fault
		status              int
		took                time.Duration
	}{
		"none":           {Fault{}, Fault{Status: 500}, 204, 0},
		"fail":           {Fault{Status: 503}, Fault{}, 503, 0},
		"slow then fail": {Fault{Delay: time.Millisecond, Status: 502}, Fault{}, 502, time.Millisecond},
		"healed":         {Fault{Delay: time.Hour}, Fault{}, 204, time.Second},
		"made to fail":   {Fault{Delay: time.Hour}, Fault{Status: 500}, 500, time.Second},
		"shortened":      {Fault{Delay: time.Hour}, Fault{Delay: 3 * time.Second}, 204, 3 * time.Second},
		"deadline":       {Fault{Delay: time.Hour}, Fault{Delay: time.Hour}, 504, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var i Injector
				i.Set(c.first)
				defer time.AfterFunc(time.Second, func() { i.Set(c.afterASecond) }).Stop()
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				if status, took := serve(ctx, &i); status != c.status || took != c.took {
					t.Errorf("got %d after %v, want %d after %v", status, took, c.status, c.took)
				}
				if i.Requests() != 1 || i.Active() != 0 {
					t.Errorf("%d requests, %d active", i.Requests(), i.Active())
				}
			})
		})
	}
}

func TestControl(t *testing.T) {
	var i Injector
	post := func(body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		i.Control().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		return w
	}
	const full = `{"delayMs":1500,"status":503}`
	want := Fault{Delay: 1500 * time.Millisecond, Status: 503}
	if w := post(full); w.Code != http.StatusOK || i.Fault() != want {
		t.Errorf("answered %s, and holds %+v", w.Body, i.Fault())
	}
	for _, bad := range []string{``, `{"status":42}`, `{"delay":1}`, `{"delayMs":-1}`, `{"share":2}`} {
		if w := post(bad); w.Code != http.StatusBadRequest || i.Fault() != want {
			t.Errorf("%s: answered %d, and holds %+v", bad, w.Code, i.Fault())
		}
	}
	if post(`{}`); i.Fault() != (Fault{}) {
		t.Errorf("still holds %+v", i.Fault())
	}
}
