package httpapi_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/httpapi"
)

func Example() {
	type Bin struct {
		Row int `json:"row"`
	}
	errNoBin := httpapi.NewError(http.StatusNotFound, "no_bin", "no such bin")

	mux := http.NewServeMux()
	mux.Handle("GET /bins/{row}", httpapi.Handle(http.StatusOK,
		func(p *httpapi.Params) (row int) {
			httpapi.Bind(&row, p.Path("row"), httpapi.ParseInt)
			return row
		},
		func(_ context.Context, row int) (Bin, error) {
			if row > 9 {
				return Bin{}, errNoBin.Withf("there is no row %d", row)
			}
			return Bin{Row: row}, nil
		}))

	for _, path := range []string{"/bins/4", "/bins/12", "/bins/top"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Code == http.StatusOK {
			fmt.Print(w.Body)
			continue
		}
		err := httpapi.ReadError(w.Result())
		fmt.Println(errors.Is(err, errNoBin), err)
	}
	// Output:
	// {"row":4}
	// true 404 no_bin: there is no row 12
	// false 400 invalid_parameter: path variable "row" is not valid: want a whole number
}
