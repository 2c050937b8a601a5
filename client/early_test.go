package client_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/testkit"
)

// stalling answers at once, except at /stall.
func stalling(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/stall" {
		testkit.Hang(w, r)
	}
}

func TestRetryThatWouldComeTooLateIsMadeEarly(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		quick := serve(t, answer(200, ""))
		const deadline = 6 * time.Second
		c := newCaller(t, client.Service{Servers: []string{quick.addr}, Balancer: inOrder}, client.Options{})
		c.get().want(t, 200, "")
		if err := c.Update(c.settings(client.Service{Servers: []string{serve(t, testkit.Hang).addr, quick.addr}, Balancer: inOrder, ReadTimeout: deadline})); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), deadline)
		defer cancel()
		c.fronts()[front](c.request(ctx, "GET", "/", nil)).want(t, 200, "")
		c.wantOutcomes("canceled, answered")
		c.wantIdle()
	})
}

func TestWhatIsNotRetriedEarly(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		method string
		retry  *client.Retry
		warm   bool
	}{
		"POST":                   {"POST", nil, true},
		"retries are off":        {"GET", retries(0, 0), true},
		"nothing has been quick": {"GET", nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := serve(t, stalling)
			c := newCaller(t, client.Service{Servers: []string{serve(t, stalling).addr, other.addr}, Balancer: inOrder, Retry: tt.retry}, client.Options{})
			if tt.warm {
				c.get().want(t, 200, "")
			}
			ctx, cancel := context.WithTimeout(t.Context(), brief)
			defer cancel()
			finish(c.RoundTrip(c.request(ctx, tt.method, "/stall", strings.NewReader("")))).wantErr(t, client.ErrTimeout)
			if n := other.hits.Load(); n != 0 {
				t.Errorf("the other instance got %d requests", n)
			}
		})
	}
}
