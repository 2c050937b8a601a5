package client_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/client"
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
