package shed_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/shed"
)

func Example() {
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "in stock") })
	shedder := shed.New(shed.Options{})

	mux := http.NewServeMux()
	mux.Handle("/", httpapi.Deadline(shedder.Wrap(api)))
	mux.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {}) // never shed

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/stock/7", nil))
	fmt.Println(w.Body, shedder.Stats().Refused)
	// Output: in stock 0
}
