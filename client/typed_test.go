package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/go-kit/kit/endpoint"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

type typedQuote struct {
	Price int `json:"price"`
}

// typedAPIs numbers the APIs, since hystrix-go shares a circuit among all users
// of its name.
var typedAPIs atomic.Int64

// typedService returns a client on which "quotes" is h, and the URL of h.
func typedService(t *testing.T, s client.Service, h http.HandlerFunc) (*client.Client, string) {
	t.Helper()
	srv := httptest.NewServer(h)
	t.Cleanup(srv.Close)
	s.Servers = []string{srv.URL}
	if s.ReadTimeout == 0 {
		s.ReadTimeout = testkit.MaxWait
	}
	c, err := client.New(client.Settings{Services: map[string]client.Service{"quotes": s}, DisableFastPath: !testkit.FastPath()}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c, srv.URL
}

func typedAPI(c *client.Client, service string, opts ...client.Option) *client.API {
	return client.NewAPI(c, fmt.Sprint("Quotes", typedAPIs.Add(1)), service, opts...)
}

func typedGet[Result any](api *client.API) *client.Method[string, Result] {
	return client.NewMethod[string, Result](api, "Get", "GET /quotes/{id}", func(r *client.Request, id string) { r.Path("id", id) })
}

// typedStatus answers with the status that the path ends in.
func typedStatus(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/quotes/"))
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"price":7,"code":"c%d","message":"said %[1]d"}`, status)
}

func typedEchoTarget(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.RequestURI, r.Header["X-Mark"])
}

func TestTypedRejectionsNeitherCountNorFallBack(t *testing.T) {
	c, _ := typedService(t, client.Service{Retry: &client.Retry{}}, typedStatus)
	get := typedGet[typedQuote](typedAPI(c, "quotes"))
	var cause error
	get.Fallback = func(_ context.Context, _ string, err error) (typedQuote, error) {
		cause = err
		return typedQuote{Price: -1}, nil
	}
	for i := range 100 {
		status := []int{400, 404, 409}[i%3]
		_, err := get.Call(t.Context(), strconv.Itoa(status))
		answer, ok := errors.AsType[*httpapi.Error](err)
		if !ok || answer.Status != status || answer.Code != fmt.Sprint("c", status) || !strings.Contains(string(answer.Body), `"price":7`) {
			t.Fatalf("call %d: %v", i, err)
		}
		if _, err := get.Call(t.Context(), ".."); !errors.Is(err, client.ErrArgument) {
			t.Fatalf("call %d: %v", i, err)
		}
	}
	if quote, err := get.Call(t.Context(), "200"); err != nil || quote.Price != 7 || cause != nil {
		t.Fatalf("got %v, %v, with a fallback for %v", quote, err, cause)
	}
	testkit.Eventually(t, "503s to open the breaker", func() bool {
		if quote, err := get.Call(t.Context(), "503"); err != nil || quote.Price != -1 {
			t.Fatalf("got %v, %v", quote, err)
		}
		return errors.Is(cause, resilience.ErrOpen)
	})
}

func TestTypedFailureIsPassedOnByAHandler(t *testing.T) {
	c, _ := typedService(t, client.Service{}, typedStatus)
	get := typedGet[typedQuote](typedAPI(c, "quotes"))
	ctx := httpapi.WithErrorHook(t.Context(), func(*http.Request, int, error) {})
	for id, want := range map[string]string{
		"409": "409 c409: said 409", "500": "502 Bad Gateway", "503": "503 Service Unavailable", "302": "502 Bad Gateway", "": "400 Bad Request",
	} {
		_, err := get.Call(ctx, id)
		w := httptest.NewRecorder()
		httpapi.WriteError(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), err)
		if got := httpapi.ReadError(w.Result()).Error(); got != want {
			t.Errorf("%v became %s, want %s", err, got, want)
		}
	}
}

func TestTypedDecode404(t *testing.T) {
	plain, _ := typedService(t, client.Service{}, typedStatus)
	lenient, _ := typedService(t, client.Service{Decode404: new(true)}, typedStatus)
	for name, api := range map[string]*client.API{
		"option":  typedAPI(plain, "quotes", client.WithDecode404()),
		"setting": typedAPI(lenient, "quotes"),
	} {
		if quote, err := typedGet[*typedQuote](api).Call(t.Context(), "404"); quote != nil || err != nil {
			t.Errorf("%s: got %v, %v", name, quote, err)
		}
		if _, err := typedGet[*typedQuote](api).Call(t.Context(), "410"); err == nil {
			t.Errorf("%s: 410 is no error", name)
		}
		if _, err := typedGet[struct{}](api).Call(t.Context(), "404"); err == nil {
			t.Errorf("%s: 404 is no error for a method without a result", name)
		}
	}
}

func TestTypedAnswers(t *testing.T) {
	c, _ := typedService(t, client.Service{MaxResponseBytes: 100}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"/quotes/mark":    "\uFEFF{\"price\":1}",
			"/quotes/accept":  fmt.Sprintf(`{"price":%d}`, len(r.Header.Get("Accept"))),
			"/quotes/html":    "<html>",
			"/quotes/partial": `{"price":1,"price":"x"}`,
			"/quotes/large":   strings.Repeat(" ", 99) + "{}",
		}[r.URL.Path])
	})
	get := typedGet[typedQuote](typedAPI(c, "quotes"))
	for id, want := range map[string]struct {
		price int
		err   string
	}{
		"mark": {1, "<nil>"}, "empty": {0, "<nil>"}, "accept": {len("application/json"), "<nil>"},
		"html": {0, `decoding the 200 answer, of type "text/html`}, "partial": {0, `field "price": want a whole number`},
		"large": {0, client.ErrResponseTooLarge.Error()},
	} {
		if quote, err := get.Call(t.Context(), id); quote.Price != want.price || !strings.Contains(fmt.Sprint(err), want.err) {
			t.Errorf("%s: got %v, %v", id, quote, err)
		}
	}
}

func TestTypedFixedURL(t *testing.T) {
	c, url := typedService(t, client.Service{}, typedEchoTarget)
	for want, api := range map[string]*client.API{
		"/v1/quotes/a%2Fb[]":    typedAPI(c, url+"/v1/"),
		"/v%202/quotes/a%2Fb[]": typedAPI(c, "unlisted", client.WithURL(url+"/v%202")),
		"/quotes/a%2Fb[]":       typedAPI(c, "quotes", client.WithURL("")),
	} {
		if got, err := typedGet[string](api).Call(t.Context(), "a/b"); got != want {
			t.Errorf("got %q, %v; want %s", got, err, want)
		}
	}
	if _, err := typedGet[string](typedAPI(c, "quotes", client.WithURL("ftp://x"))).Call(t.Context(), "1"); err == nil {
		t.Error("a malformed URL was ignored")
	}
}

func TestTypedPathGoesBeforeEachRoute(t *testing.T) {
	c, _ := typedService(t, client.Service{}, typedEchoTarget)
	for path, want := range map[string]string{
		"/accounts": "/accounts/quotes/7[]", "my shop/v1/": "/my%20shop/v1/quotes/7[]", "": "/quotes/7[]", "/": "/quotes/7[]",
	} {
		if got, err := typedGet[string](typedAPI(c, "quotes", client.WithPath(path))).Call(t.Context(), "7"); got != want {
			t.Errorf("got %q, %v; want %s", got, err, want)
		}
	}
}

func TestTypedCallsShareNothing(t *testing.T) {
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, r *http.Request) {
		typedEchoTarget(w, r)
		_, _ = io.Copy(w, r.Body)
	})
	post := client.NewMethod[int64, string](typedAPI(c, "quotes"), "Post", "POST /{id}", func(r *client.Request, n int64) {
		id := fmt.Sprint(n)
		if r.Path("id", id); n%2 == 0 {
			r.Query("q", id)
			r.Header("X-Mark", id)
			r.Text(id)
		}
	})
	var calls atomic.Int64
	parallel(8, 400, func() {
		n := calls.Add(1)
		want := fmt.Sprintf("/%d[]", n)
		if n%2 == 0 {
			want = fmt.Sprintf("/%d?q=%[1]d[%[1]d]%[1]d", n)
		}
		if got, err := post.Call(t.Context(), n); got != want {
			t.Errorf("got %q, %v; want %s", got, err, want)
		}
	})
}

func TestTypedRoutesWrittenByHand(t *testing.T) {
	c, _ := typedService(t, client.Service{}, typedEchoTarget)
	for route, want := range map[string]string{
		"GET /größe/a%2Fb/{id}.json": "/gr%C3%B6%C3%9Fe/a%2Fb/x%2Fy.json",
		"GET /v1/{id}:run;v=1":       "/v1/x%2Fy:run;v=1",
		"GET /{id...}":               "/x/y",
		"GET /{key}":                 `the route has no path variable "id"`,
		"GET /{id}/{other}":          `path variable "other" is not set`,
		"GET /{id":                   "want variables of the form",
		"/{id}":                      `route "/{id}"`,
	} {
		got, err := client.NewMethod[string, string](typedAPI(c, "quotes"), "Get", route, func(r *client.Request, id string) {
			r.Path("id", id)
		}).Call(t.Context(), "x/y")
		if !strings.Contains(fmt.Sprint(got, err), want) {
			t.Errorf("%s: got %q, %v; want %s", route, got, err, want)
		}
	}
}

func TestTypedInterceptorsRunOnceInOrder(t *testing.T) {
	var attempts, runs atomic.Int32
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		typedEchoTarget(w, r)
	})
	errNoToken := errors.New("no token")
	mark := func(text string) client.Interceptor {
		return func(req *http.Request) error {
			if _, bounded := req.Context().Deadline(); !bounded || runs.Add(1) > 2 {
				return errNoToken
			}
			req.Header.Add("X-Mark", text)
			req.URL.RawQuery += text
			return nil
		}
	}
	get := typedGet[string](typedAPI(c, "quotes", client.WithInterceptors(mark("a"), mark("b"))))
	if got, err := get.Call(t.Context(), "1"); got != "/quotes/1?ab[a b]" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := get.Call(t.Context(), "1"); !errors.Is(err, errNoToken) || attempts.Load() != 2 {
		t.Errorf("got %v after %d attempts", err, attempts.Load())
	}
}

func TestTypedMiddleware(t *testing.T) {
	c, _ := typedService(t, client.Service{}, typedEchoTarget)
	mark := func(text string) endpoint.Middleware {
		return func(next endpoint.Endpoint) endpoint.Endpoint {
			return func(ctx context.Context, request any) (any, error) {
				if request == "wrong" {
					return 7, nil
				}
				return next(ctx, request.(string)+text)
			}
		}
	}
	get := typedGet[string](typedAPI(c, "quotes", client.WithMiddleware(mark("1"), mark("2"))))
	if got, err := get.Call(t.Context(), "0"); got != "/quotes/012[]" {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := get.Endpoint()(t.Context(), "0"); got != "/quotes/012[]" {
		t.Errorf("the endpoint gave %q, %v", got, err)
	}
	if _, err := get.Call(t.Context(), "wrong"); err == nil {
		t.Error("a response of the wrong type is no error")
	}
}

func typedUpload(c *client.Client) *client.Method[io.Reader, string] {
	return client.NewMethod[io.Reader, string](typedAPI(c, "quotes"), "Put", "PUT /sheet", func(r *client.Request, content io.Reader) {
		r.File("sheet", httpapi.File{Content: content})
	})
}

func typedCountUpload(w http.ResponseWriter, r *http.Request) {
	if file, header, err := r.FormFile("sheet"); err == nil {
		defer file.Close()
		fmt.Fprint(w, header.Filename, " ", header.Size)
	}
}

func TestTypedUploadThatCannotBeReadIsTheCallersFault(t *testing.T) {
	c, _ := typedService(t, client.Service{}, typedCountUpload)
	put := typedUpload(c)
	put.Fallback = func(context.Context, io.Reader, error) (string, error) { return "fallback", nil }
	errDisk := errors.New("disk failed")
	if got, err := put.Call(t.Context(), io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(errDisk))); !errors.Is(err, errDisk) {
		t.Errorf("got %q, %v", got, err)
	}
}
