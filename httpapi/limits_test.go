package httpapi_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

func count[T any](_ context.Context, items []T) (int, error) { return len(items), nil }

func TestABodyIsLimitedByTheMemoryOfItsValues(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	type order struct{ ID, Name, City, Street, Note string }
	decode := func(p *httpapi.Params) (orders []order) {
		httpapi.BindBody(&orders, p)
		return orders
	}
	s := serve(t, "POST /", httpapi.Handle(http.StatusOK, decode, count[order]))
	resp, _ := s.do("POST", "/", strings.NewReader("["+strings.Repeat("{},", 1<<20)+"{}]"))
	wantError(t, resp, http.StatusRequestEntityTooLarge, "bytes of memory")
	if _, got := s.do("POST", "/", strings.NewReader("["+strings.Repeat(`{"ID":"12345"},`, 499_999)+"{}]")); got != "500000" {
		t.Errorf("an ordinary body gave %s", got)
	}
}

func TestAListInAFormIsLimited(t *testing.T) {
	decode := func(p *httpapi.Params) (ids []int) {
		httpapi.BindList(&ids, p.Form("id"), httpapi.ParseInt[int])
		return ids
	}
	s := serve(t, "POST /", httpapi.Handle(http.StatusOK, decode, count[int]))
	resp, _ := s.do("POST", "/", strings.NewReader("id="+strings.Repeat("1,", 3<<20)))
	wantError(t, resp, http.StatusBadRequest, "limit of 2097152 items")
}
