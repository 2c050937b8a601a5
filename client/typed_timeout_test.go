package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
)

// A stubborn value ignores the end of its call, and decodes only once released.
type stubborn struct{}

var releaseStubborn = make(chan struct{})

func (*stubborn) UnmarshalJSON([]byte) error {
	<-releaseStubborn
	return nil
}

func TestTheUsersOwnCodeCannotHoldACallPastItsDeadline(t *testing.T) {
	c, _ := typedService(t, client.Service{}, answer(http.StatusOK, `{"Items":[{}]}`))
	stuck := client.WithInterceptors(func(*http.Request) error { return new(stubborn).UnmarshalJSON(nil) })
	for name, call := range map[string]func(context.Context) error{
		"decoder": func(ctx context.Context) error {
			_, err := typedGet[struct{ Items []*stubborn }](typedAPI(c, "quotes")).Call(ctx, "1")
			return err
		},
		"trace": func(ctx context.Context) error {
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { <-releaseStubborn }})
			_, err := typedGet[typedQuote](typedAPI(c, "quotes")).Call(ctx, "1")
			return err
		},
		"interceptor": func(ctx context.Context) error {
			_, err := typedGet[typedQuote](typedAPI(c, "quotes", stuck)).Call(ctx, "1")
			return err
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", name, err)
		}
		cancel()
		releaseStubborn <- struct{}{}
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
