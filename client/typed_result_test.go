package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
)

func TestAnAnswerIsLimitedByTheMemoryOfItsValues(t *testing.T) {
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "["+strings.Repeat("{},", 99_999)+"{}]")
	})
	type bulky struct{ Prices [200]int }
	if _, err := typedGet[[]bulky](typedAPI(c, "quotes")).Call(t.Context(), "all"); !errors.Is(err, client.ErrResponseTooLarge) {
		t.Errorf("large structs: %v", err)
	}
	if quotes, err := typedGet[[]typedQuote](typedAPI(c, "quotes")).Call(t.Context(), "all"); len(quotes) != 100_000 {
		t.Errorf("small structs: got %d, %v", len(quotes), err)
	}
}

func TestA401ToTheClientsOwnTokenIsNotPassedOn(t *testing.T) {
	c, _ := typedService(t, client.Service{}, typedStatus)
	for want, rejected := range map[int]func(){http.StatusUnauthorized: nil, http.StatusBadGateway: func() {}} {
		c.SetTokenSource(func(context.Context, client.Destination) (client.Token, error) {
			return client.Token{Value: "t", Rejected: rejected}, nil
		})
		_, err := typedGet[string](typedAPI(c, "quotes")).Call(t.Context(), "401")
		if got := httpapi.PublicError(t.Context(), err).Status; got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
