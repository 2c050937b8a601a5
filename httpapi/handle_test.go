package httpapi_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-kit/kit/endpoint"
	kithttp "github.com/go-kit/kit/transport/http"

	"github.com/virga/virga/httpapi"
)

type search struct {
	Shop  int8
	Text  string
	Page  uint16     `json:",omitempty"`
	Max   *float32   `json:",omitempty"`
	IDs   []int      `json:",omitempty"`
	Tags  []string   `json:",omitempty"`
	Since *time.Time `json:",omitempty"`
	Exact bool       `json:",omitempty"`
}

func decodeSearch(p *httpapi.Params) (s search) {
	httpapi.Bind(&s.Shop, p.Path("shop"), httpapi.ParseInt)
	httpapi.Bind(&s.Text, p.Query("q"), httpapi.ParseString)
	httpapi.BindOptional(&s.Page, p.Query("page"), httpapi.ParseUint)
	httpapi.BindPointer(&s.Max, p.Query("max"), httpapi.ParseFloat)
	httpapi.BindList(&s.IDs, p.Query("id"), httpapi.ParseInt)
	httpapi.BindList(&s.Tags, p.Query("tag[]"), httpapi.ParseString)
	httpapi.BindPointer(&s.Since, p.Query("since"), httpapi.ParseText)
	httpapi.BindOptional(&s.Exact, p.Header("x-exact"), httpapi.ParseBool)
	return s
}

func body[T any](p *httpapi.Params) (v T) {
	httpapi.BindBody(&v, p)
	return v
}

func TestParametersAreBound(t *testing.T) {
	s := serve(t, "GET /{shop}", httpapi.Handle(http.StatusOK, decodeSearch, echo[search]))
	for target, want := range map[string]string{
		"/7?q=":                           `{"Shop":7,"Text":""}`,
		"/-7?q=a+b%2B;c&q=second&x=%zz":   `{"Shop":-7,"Text":"a b+;c,second"}`,
		"/7?q&page=+1&page=2&tag[]=":      `{"Shop":7,"Text":"","Page":1}`,
		"/7?q&tag[]=a%2C+b,,c":            `{"Shop":7,"Text":"","Tags":["a","b","","c"]}`,
		"/7?q&since=2031-01-02":           `{"Shop":7,"Text":"","Since":"2031-01-02T00:00:00Z"}`,
		"/7?q&page=&max=&id=":             `{"Shop":7,"Text":""}`,
		"/7?q&page=010&max=0":             `{"Shop":7,"Text":"","Page":10,"Max":0}`,
		"/7?q&id=1,+2&id=3":               `{"Shop":7,"Text":"","IDs":[1,2,3]}`,
		"/7?q&tag%5B%5D=a,b&tag[]=":       `{"Shop":7,"Text":"","Tags":["a,b",""]}`,
		"/7?q&since=2031-01-02T03:04:05Z": `{"Shop":7,"Text":"","Since":"2031-01-02T03:04:05Z"}`,
	} {
		if _, got := s.do(http.MethodGet, target, nil); got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
	if _, got := s.do(http.MethodGet, "/7?q", nil, "X-Exact", "on"); !strings.Contains(got, `"Exact":true`) {
		t.Errorf("got %s", got)
	}
}

func TestBadParameterIsNamed(t *testing.T) {
	s := serve(t, "GET /{shop}", httpapi.Handle(http.StatusOK, decodeSearch, func(context.Context, search) (struct{}, error) {
		return struct{}{}, errors.New("the endpoint ran")
	}))
	for target, want := range map[string]string{
		"/x":                 `path variable "shop" is not valid: want a whole number`,
		"/128?q":             `path variable "shop" is not valid: the number is out of range`,
		"/7":                 `query parameter "q" is required`,
		"/7?q=50%":           `query parameter "q" is not valid`,
		"/7?q&page=-1":       `query parameter "page" is not valid: want a whole number that is not negative`,
		"/7?q&max=NaN":       `query parameter "max" is not valid: want a finite number`,
		"/7?q&max=1e39":      `query parameter "max" is not valid: the number is out of range`,
		"/7?q&id=1,x":        `query parameter "id" is not valid`,
		"/7?q&since=tuesday": `query parameter "since" is not valid`,
	} {
		resp, _ := s.do(http.MethodGet, target, nil)
		wantError(t, resp, http.StatusBadRequest, want)
	}
	resp, _ := s.do(http.MethodGet, "/7?q", nil, "X-Exact", "perhaps")
	wantError(t, resp, http.StatusBadRequest, `header "x-exact" is not valid: want true or false`)
}

// Feign sends an empty list as ?a, and a handler may take nil for "no filter".
func TestAnEmptyListIsNotAnAbsentOne(t *testing.T) {
	for query, absent := range map[string]bool{"": true, "b=1": true, "a": false, "a=": false} {
		var texts []string
		var numbers []int
		h := httpapi.Handle(http.StatusNoContent, func(p *httpapi.Params) struct{} {
			httpapi.BindList(&texts, p.Query("a"), httpapi.ParseString)
			httpapi.BindList(&numbers, p.Query("a"), httpapi.ParseInt)
			return struct{}{}
		}, echo[struct{}])
		h.ServeHTTP(httptest.NewRecorder(), quietRequest(http.MethodGet, "/?"+query, nil))
		if (texts == nil) != absent || (numbers == nil) != absent || len(texts)+len(numbers) > 0 {
			t.Errorf("%q: got %#v and %#v", query, texts, numbers)
		}
	}
}

func FuzzQueryAgreesWithNetURL(f *testing.F) {
	f.Add("a=1&b=2&%61=x+y&a&&a=%2B=")
	f.Add("a=%")
	f.Fuzz(func(t *testing.T, query string) {
		var got []string
		h := httpapi.Handle(http.StatusNoContent, func(p *httpapi.Params) struct{} {
			httpapi.BindList(&got, p.Query("a"), httpapi.ParseString)
			return struct{}{}
		}, echo[struct{}])
		r := quietRequest(http.MethodGet, "/", nil)
		r.URL.RawQuery = query
		h.ServeHTTP(httptest.NewRecorder(), r)
		if want, err := url.ParseQuery(query); err == nil && len(want["a"]) != 1 && !slices.Equal(got, want["a"]) {
			t.Fatalf("%q: got %q, want %q", query, got, want["a"])
		}
	})
}

type user struct {
	Name string `json:"name"`
	Age  int    `json:"age"`
}

func TestJSONBody(t *testing.T) {
	s := serve(t, "POST /", httpapi.Handle(http.StatusCreated, body[*user], echo[*user], httpapi.WithMaxBodyBytes(64)))
	for _, c := range []struct {
		contentType, body string
		status            int
		want              string
	}{
		{"Application/JSON; charset=UTF-8", `{"name":"Åsa","age":3,"new":1}`, 201, `{"name":"Åsa","age":3}`},
		{"application/merge-patch+json", "\uFEFF{\"age\":3}\r\n", 201, `{"name":"","age":3}`},
		{"application/json", "", 400, "a JSON body is required"},
		{"application/json", " null\n", 400, "a JSON body is required"},
		{"application/json", `{"age":"3","name":7}`, 201, `{"name":"7","age":3}`},
		{"application/json", `{"age":"x"}`, 400, `field \"age\": want a whole number`},
		{"application/json;charset=ISO-8859-1", "{\"name\":\"\xc5sa\"}", 201, `{"name":"Åsa","age":0}`},
		{`application/json; charset="gb2312"`, "{\"name\":\"\xd6\xd0\"}", 201, `{"name":"中","age":0}`},
		{"application/json", "{\"name\":\"\xc5sa\"}", 400, "not UTF-8"},
		{"application/json;charset=klingon", `{}`, 415, `the charset \"klingon\" is not supported`},
		{"application/json", `[]`, 400, "cannot be a JSON array"},
		{"application/json", `{} {}`, 400, "at byte 3"},
		{"application/json", `"` + strings.Repeat("x", 63) + `"`, 413, "over the limit of 64 bytes"},
		{"text/plain", `{}`, 415, "must be application/json"},
	} {
		// Hiding the reader's type hides its length, so the body is chunked.
		for _, content := range []io.Reader{strings.NewReader(c.body), struct{ io.Reader }{strings.NewReader(c.body)}} {
			if resp, got := s.do(http.MethodPost, "/", content, "Content-Type", c.contentType); resp.StatusCode != c.status || !strings.Contains(got, c.want) {
				t.Errorf("%s: got %d %s, want %d %s", c.body, resp.StatusCode, got, c.status, c.want)
			}
		}
	}
	resp, _ := s.do(http.MethodPost, "/", strings.NewReader("{}"), "Content-Encoding", "gzip")
	wantError(t, resp, http.StatusUnsupportedMediaType, "compressed")
	resp, _ = s.do(http.MethodPost, "/", strings.NewReader("{}"), "Origin", "http://page.example")
	wantError(t, resp, http.StatusUnsupportedMediaType, "must be application/json")
}

type created struct{ ID int }

func (c created) Headers() http.Header { return http.Header{"Location": {fmt.Sprint("/users/", c.ID)}} }

func TestResultFormats(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for _, c := range []struct {
		handler                 http.Handler
		sent, contentType, want string
	}{
		{httpapi.Handle(http.StatusOK, body[string], echo[string]), "<b>" + long, "text/plain; charset=utf-8", "<b>" + long},
		{httpapi.Handle(http.StatusOK, body[[]byte], echo[[]byte]), "\x00\xff", "application/octet-stream", "\x00\xff"},
		{httpapi.Handle(http.StatusOK, body[any], echo[any]), `"text"`, "application/json", `"text"`},
		{httpapi.Handle(http.StatusOK, body[[]int], echo[[]int]), `null`, "application/json", `[]`},
		{httpapi.Handle(http.StatusOK, nil, echo[struct{}]), "", "", ""},
	} {
		resp, got := serve(t, "/", c.handler).do(http.MethodPost, "/", strings.NewReader(c.sent))
		if got != c.want || resp.Header.Get("Content-Type") != c.contentType || resp.ContentLength < 0 {
			t.Errorf("got %.20q as %v, want %.20q", got, resp.Header, c.want)
		}
	}
	resp, _ := serve(t, "/", httpapi.Handle(http.StatusCreated, body[created], echo[created])).do(http.MethodPost, "/", strings.NewReader(`{"ID":4}`))
	if resp.StatusCode != http.StatusCreated || resp.Header.Get("Location") != "/users/4" {
		t.Errorf("got %d %v", resp.StatusCode, resp.Header)
	}
}

func TestServerFaultsAreLoggedAndHidden(t *testing.T) {
	for logged, fn := range map[string]func() (float64, error){
		"handle_test.go":         func() (float64, error) { panic("secret") },
		"unsupported value: NaN": func() (float64, error) { return math.NaN(), nil },
		"nil":                    func() (float64, error) { return 0, fmt.Errorf("%w", (*httpapi.Error)(nil)) },
	} {
		s := serve(t, "/", httpapi.Handle(http.StatusOK, nil, func(context.Context, struct{}) (float64, error) { return fn() }))
		if _, got := s.do(http.MethodGet, "/", nil); got != `{"status":500,"error":"Internal Server Error"}` || !strings.Contains(s.log(), logged) {
			t.Errorf("answered %s and logged %s", got, s.log())
		}
	}
}

func TestMiddlewareSeesArgumentsInOrder(t *testing.T) {
	mark := func(text string) endpoint.Middleware {
		return func(next endpoint.Endpoint) endpoint.Endpoint {
			return func(ctx context.Context, request any) (any, error) {
				if ctx.Value(kithttp.ContextKeyRequestAuthorization) != "Bearer good" {
					return nil, httpapi.NewError(http.StatusUnauthorized, "", "sign in")
				}
				return next(ctx, request.(string)+text)
			}
		}
	}
	s := serve(t, "/", httpapi.Handle(http.StatusOK, body[string], echo[string],
		httpapi.WithBefore(kithttp.PopulateRequestContext), httpapi.WithMiddleware(mark("1"), mark("2")), httpapi.WithMiddleware(mark("3"))))
	if _, got := s.do(http.MethodPost, "/", strings.NewReader("0"), "Authorization", "Bearer good"); got != "0123" {
		t.Errorf("got %s", got)
	}
	resp, _ := s.do(http.MethodPost, "/", nil)
	wantError(t, resp, http.StatusUnauthorized, "sign in")
}

func TestMiddlewareThatChangesATypeIsAFault(t *testing.T) {
	for _, wrong := range []endpoint.Middleware{
		func(next endpoint.Endpoint) endpoint.Endpoint {
			return func(ctx context.Context, _ any) (any, error) { return next(ctx, 7) }
		},
		func(endpoint.Endpoint) endpoint.Endpoint {
			return func(context.Context, any) (any, error) { return 7, nil }
		},
	} {
		s := serve(t, "/", httpapi.Handle(http.StatusOK, nil, echo[string], httpapi.WithMiddleware(wrong)))
		if resp, _ := s.do(http.MethodGet, "/", nil); resp.StatusCode != http.StatusInternalServerError || !strings.Contains(s.log(), "int") {
			t.Errorf("answered %d and logged %s", resp.StatusCode, s.log())
		}
	}
}
