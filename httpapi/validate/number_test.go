package validate_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/httpapi/validate"
)

func TestAJSONNumberIsCheckedAsANumber(t *testing.T) {
	type args struct {
		Price *json.Number `json:"price" validate:"required,min=0,max=99.5"`
	}
	handler := httpapi.Handle(http.StatusOK,
		validate.Args(func(p *httpapi.Params) (a args) {
			httpapi.BindPointer(&a.Price, p.Query("price"), httpapi.ParseString)
			return a
		}),
		func(_ context.Context, a args) (args, error) { return a, nil })
	for price, want := range map[string]string{
		"0":                     `{"price":0}`,
		"19.900000000000000001": `{"price":19.900000000000000001}`,
		".5":                    `{"price":0.5}`,
		"1&price=2":             `{"price":1}`,
		"100":                   `"must be at most 99.5"`,
		"":                      `"is required"`,
		"cheap":                 `want a finite number`,
	} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?price="+price, nil))
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("price=%s: got %s, want %s", price, w.Body, want)
		}
	}
}

func TestAZeroJSONNumberIsNotAbsent(t *testing.T) {
	type item struct {
		Price json.Number `validate:"omitempty,gt=0"`
	}
	v, err := validate.New[item]()
	if err != nil {
		t.Fatal(err)
	}
	for price, valid := range map[json.Number]bool{"": true, "0": false, "0.5": true} {
		if err := v.Check(&item{price}); (err == nil) != valid {
			t.Errorf("%q: got %v", price, err)
		}
	}
}
