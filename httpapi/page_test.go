package httpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/virga/virga/httpapi"
)

// readPageable returns false if the query is refused.
func readPageable(t *testing.T, query string) (got httpapi.Pageable, ok bool) {
	h := httpapi.Handle(http.StatusOK, func(p *httpapi.Params) (paging httpapi.Pageable) {
		httpapi.BindPageable(&paging, p.Query("page"), p.Query("size"), p.Query("sort"))
		return paging
	}, func(_ context.Context, paging httpapi.Pageable) (struct{}, error) {
		got, ok = paging, true
		return struct{}{}, nil
	})
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?"+query, nil))
	return got, ok
}

func TestPageableIsReadAsSpringReadsIt(t *testing.T) {
	for query, want := range map[string]string{
		"":                                   "{0 20 []} true",
		"page=-1&size=0&sort=":               "{0 20 []} true",
		"page=99999999999&size=x":            "{0 20 []} true",
		"page=3&size=5000":                   "{3 2000 []} true",
		"sort=a,b,DESC&sort=c.d,ignorecase":  "{0 20 [a,desc b,desc c.d,asc,ignorecase]} true",
		"sort=.,desc":                        "{0 20 []} true",
		"sort=a%3Bdrop":                      "{0 0 []} false",
		"sort=" + strings.Repeat("a,", 1000): "{0 0 []} false",
	} {
		if got := fmt.Sprint(readPageable(t, query)); got != want {
			t.Errorf("%.40s: got %s, want %s", query, got, want)
		}
	}
}

func TestASortThatNamesNoPropertyGetsTheDefault(t *testing.T) {
	h := httpapi.Handle(http.StatusOK, func(p *httpapi.Params) (paging httpapi.Pageable) {
		httpapi.BindPageable(&paging, p.Query("page"), p.Query("size"), p.Query("sort").Or("name"))
		return paging
	}, func(_ context.Context, paging httpapi.Pageable) (string, error) { return fmt.Sprint(paging.Sort), nil })
	for query, want := range map[string]string{"sort=,desc": "[name,asc]", "sort=&sort=": "[name,asc]", "sort=&sort=a": "[a,asc]"} {
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?"+query, nil)); w.Body.String() != want {
			t.Errorf("%s: got %s, want %s", query, w.Body, want)
		}
	}
}

func FuzzSort(f *testing.F) {
	for _, seed := range []string{"a,desc", "a.b,c,asc,ignorecase", ",", "desc,desc", "a'--"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, _ := readPageable(t, "sort="+url.QueryEscape(text))
		for _, order := range first.Sort {
			again, _ := readPageable(t, "sort="+order.String())
			if strings.ContainsAny(order.Property, " '\";-()\n") || len(again.Sort) != 1 || again.Sort[0] != order {
				t.Errorf("%q gave %+v, and then %+v", text, order, again.Sort)
			}
		}
	})
}

func TestPageIsReadFromEachOfSpringsShapes(t *testing.T) {
	want := httpapi.NewPage([]int{7}, httpapi.Pageable{Page: 2, Size: 3}, 7)
	own, err := json.Marshal(want)
	if text := string(own); err != nil || !strings.Contains(text, `"totalPages":3,"numberOfElements":1,"first":false,"last":true`) || !strings.Contains(text, `"offset":6`) ||
		!strings.Contains(text, `"page":{"number":2,"size":3,"totalElements":7,"totalPages":3}`) {
		t.Errorf("got %s, %v", own, err)
	}
	for _, text := range []string{
		string(own),
		`{"content":["7"],"page":{"size":3,"number":2,"totalElements":7,"totalPages":3}}`,
		`{"content":[7],"pageable":"INSTANCE","sort":[],"size":3,"number":2,"totalElements":7}`,
	} {
		var got httpapi.Page[int]
		if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}
