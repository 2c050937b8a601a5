package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
)

// A stubborn value ignores the end of its call. Decoding one takes two receives
// from stuck.
type stubborn struct{}

var stuck = make(chan struct{})

func stick() error {
	stuck <- struct{}{}
	stuck <- struct{}{}
	return nil
}

func (*stubborn) UnmarshalJSON([]byte) error { return stick() }

func TestTheUsersOwnCodeCannotHoldACallThatHasEnded(t *testing.T) {
	c, _ := typedService(t, client.Service{}, answer(http.StatusOK, `{"Items":[{}]}`))
	for name, call := range map[string]func(context.Context) error{
		"decoder": func(ctx context.Context) error {
			_, err := typedGet[struct{ Items []*stubborn }](typedAPI(c, "quotes")).Call(ctx, "1")
			return err
		},
		"trace": func(ctx context.Context) error {
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { _ = stick() }})
			_, err := typedGet[typedQuote](typedAPI(c, "quotes")).Call(ctx, "1")
			return err
		},
		"interceptor": func(ctx context.Context) error {
			api := typedAPI(c, "quotes", client.WithInterceptors(func(*http.Request) error { return stick() }))
			_, err := typedGet[typedQuote](api).Call(ctx, "1")
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- call(ctx) }()
		<-stuck
		cancel()
		testkit.Eventually(t, "the call with a stuck "+name, func() bool { return len(ended) > 0 })
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", name, err)
		}
		<-stuck
	}
}

func TestALargeResultIsDecodedWhole(t *testing.T) {
	const count = 100_000
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "["+strings.Repeat(`{"price":1},`, count)+`{"price":7}]`)
	})
	got, err := typedGet[[]typedQuote](typedAPI(c, "quotes")).Call(t.Context(), "1")
	if err != nil || len(got) != count+1 || got[count].Price != 7 {
		t.Errorf("got %d quotes, %v", len(got), err)
	}
}
