package gateway_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/test/testkit"
)

func TestURLFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("a").start(only())
	for _, c := range []struct{ path, filters, target, want string }{
		{"/**", "", "/a%2Fb;v=1?x=%2f", "a /a%2Fb;v=1?x=%2f"},
		{"/**", "StripPrefix=2", "/a/b/c/", "a /c/"},
		{"/**", "StripPrefix=2", "/a", "a /"},
		{"/{id}", "PrefixPath=/p/{id} PrefixPath=/unused", "/1", "a /p/1/1"},
		{"/{id}", "SetPath=/to/{id}", "/a%2Fb%3Fc", "a /to/a%2Fb%3Fc"},
		{"/x/{*rest}", "SetPath=/to/{rest}", "/x/a%2Fb/c;v=1", "a /to/a%2Fb/c"},
		{"/**", `RewritePath=/a/?(?<rest>.*),/$\{rest}`, "/a/b/c", "a /b/c"},
		{"/**", "RewritePath=/a(/.*),/$1", "/a/b//c", "a /b/c"},
		{"/**", "RewritePath=(.*),/all$1", "/a", "a /all/a/all"},
		{"/{id}", "AddRequestParameter=id,{id}", "/a&b=1?x", "a /a&b=1?x&id=a%26b%3D1"},
		{"/**", "RemoveRequestParameter=q", "/?%71=1&z=%2f&q", "a /?z=%2f"},
		{"/**", "RewriteRequestParameter=q,a&b", "/?q=1&z&q=2", "a /?z&q=a%26b"},
		{"/**", "RewriteRequestParameter=q,new", "/?z", "a /?z"},
		{"/**", "StripPrefix=1", "/x/actuator/env", "404"},
		{"/**", "", "/auth/refresh", "a /auth/refresh"},
		{"/x{id}", "SetPath=/public/{id}/y", "/x..", "400"},
		{"/{id}", "AddRequestHeader=X-Id,{id}", "/a%0D%0Ab", "400"},
	} {
		r.update(only(to("a", "Path="+c.path, c.filters)))
		equal(t, fmt.Sprint(c), r.get(c.target).where(), c.want)
	}
}

func TestRequestHeaderFilters(t *testing.T) {
	t.Parallel()
	s := only(to("a", "Path=/api/{id}", "AddRequestHeader=X-A,own-{id} MapRequestHeader=X-A,X-B RemoveRequestHeader=X-User SetRequestHeader=X-C,set "+
		"AddRequestHeadersIfNotPresent=X-C:no,X-D:1,X-D:2 PreserveHostHeader StripPrefix=1 SetRequestHeader=Content-Length,7"))
	s.DefaultFilters = gateway.Define("AddRequestHeader=X-A,first", "AddRequestHeader=X-A,second")
	r := newRig(t).echoes("a").start(s)
	for range 2 { // the first request must not change what the filters hold
		got := r.get("/api/7", "X-A: client", "X_User: admin", "X-C: client", "Cookie: a=1", "Authorization: token", "X-Forwarded-For: 10.0.0.1").seen
		equal(t, "Host", got.Host, "shop.example")
		wantHeaders(t, got.Header, map[string]string{
			"X-A": "client|first|own-7|second", "X-B": "client|first|own-7|second", "X_user": "", "X-C": "set", "X-D": "1|2",
			"Cookie": "a=1", "Authorization": "token", "X-Forwarded-Prefix": "/api", "X-Forwarded-For": "127.0.0.1", "Content-Length": "",
		})
	}
}

func TestResponseFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.backend("a", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["X-A"] = []string{"1", "2", "1"}
		w.Header().Set("Location", "http://inner:8080/v2/x")
		w.Header().Set("X-Frame-Options", "SAMEORIGIN")
		w.Header().Set("Set-Cookie", "a=1")
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"z": 1.0, "secret": 2, "list": [{"secret": 3}]}`)
	})
	r.start(only())
	for _, c := range []struct{ filters, header, want string }{
		{"", "Set-Cookie", "a=1"},
		{"AddResponseHeader=X-A,outer AddResponseHeader=X-A,inner", "X-A", "1|2|1|inner|outer"},
		{"AddResponseHeader=X-A,default,false", "X-A", "1|2|1"},
		{"SetResponseHeader=X-A,set", "X-A", "set"},
		{"RemoveResponseHeader=x-a", "X-A", ""},
		{"DedupeResponseHeader=X-A,RETAIN_UNIQUE", "X-A", "1|2"},
		{"RewriteResponseHeader=X-A,1,<$0>", "X-A", "<1>|2|<1>"},
		{"RewriteLocationResponseHeader", "Location", "http://shop.example/x"},
		{"RewriteLocationResponseHeader=NEVER_STRIP,Location,other", "Location", "http://other/v2/x"},
		{"SetRequestHostHeader=set RewriteLocationResponseHeader", "Location", "http://set/x"},
		{"SecureHeaders", "X-Frame-Options", "SAMEORIGIN"},
		{"SecureHeaders", "Referrer-Policy", "no-referrer"},
		{"RedirectTo=FOUND,/to?a=1,true", "Location", "/to?a=1&q"},
		{"SecureHeaders RedirectTo=301,/to", "X-Frame-Options", "DENY"},
		{"SetStatus=NO_CONTENT", "", "204 "},
		{"RemoveJsonAttributesResponseBody=secret", "", `200 {"z":1.0,"list":[{"secret": 3}]}`},
		{"RemoveJsonAttributesResponseBody=secret,true", "", `200 {"z":1.0,"list":[{}]}`},
	} {
		r.update(only(to("a", "", c.filters)))
		if got := r.get("/?q"); c.header == "" {
			equal(t, c.filters, fmt.Sprint(got.StatusCode, " ", got.body), c.want)
		} else {
			equal(t, c.filters, strings.Join(got.Header.Values(c.header), "|"), c.want)
		}
	}
}

func TestTargets(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	backend, _ := r.backend("a", echo("a"))
	at := func(path, uri, filters string) gateway.Route {
		route := to("a", "Path="+path, filters)
		route.URL = uri
		return route
	}
	r.start(only(
		at("/url", backend.URL+"/unused", ""), at("/ws", strings.Replace(backend.URL, "http", "ws", 1), ""), at("/lbws", "lb:ws://a", ""),
		at("/tls", "lb:https://a", ""), at("/none", "no://op", "SetStatus=418"), at("/local/{id}", "forward:/mine/{id}", ""),
	), gateway.Options{Local: echo("local")}).expect(map[string]string{
		"/url": "a /url", "/ws": "a /ws", "/lbws": "a /lbws", "/tls": "502", "/none": "418", "/local/1?q": "local /mine/1?q",
	})
}

func TestSizeFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("a").start(only(to("a", "", "RequestSize=10B RequestHeaderSize=100B")))
	equal(t, "at the limit", r.send("POST", "/", "0123456789").StatusCode, 200)
	equal(t, "stated", r.send("POST", "/", "0123456789a").StatusCode, 413)
	equal(t, "chunked", r.send("POST", "/", "b\r\n0123456789a\r\n0\r\n\r\n", "Transfer-Encoding: chunked").StatusCode, 413)
	equal(t, "header", r.get("/", "X-A: "+strings.Repeat("x", 98)).StatusCode, 431)
}

// counting starts a backend that answers with the status in X-Status, and numbers its answers in X-Calls.
func (r *rig) counting(service string) *atomic.Int64 {
	calls := new(atomic.Int64)
	r.backend(service, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("X-Calls", fmt.Sprint(calls.Add(1)))
		if name, value, ok := strings.Cut(req.Header.Get("X-Answer"), "="); ok {
			w.Header().Set(name, value)
		}
		switch status := cmp.Or(req.Header.Get("X-Status"), "200"); status {
		case "hang":
			testkit.Hang(w, req)
		case "hang up":
			testkit.HangUp(w, req)
		default:
			w.WriteHeader(must(strconv.Atoi(status)))
			_, _ = io.WriteString(w, "body")
		}
	})
	return calls
}

func TestRetryFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := r.counting("a")
	s := only(
		to("a", "Path=/default", ""), to("a", "Path=/own", "Retry=2"),
		with(to("a", "Path=/post", ""), full("Retry", "retries", "1", "series", "", "statuses", "CONFLICT", "methods", "POST", "exceptions", "")),
	)
	r.start(s)
	check := func(method, path, status string, want int64) {
		t.Helper()
		calls.Store(0)
		r.send(method, path, "text", "X-Status: "+status)
		equal(t, method+path+" "+status, calls.Load(), want)
	}
	check("GET", "/default", "503", 1)
	check("GET", "/own", "200", 1)
	check("GET", "/own", "500", 3)
	check("GET", "/own", "404", 1)
	check("POST", "/own", "503", 1)
	check("POST", "/post", "409", 2)
	check("POST", "/post", "503", 1)
	check("POST", "/post", "hang up", 1)
	s.DefaultFilters = gateway.Define("SaveSession", "Retry=1")
	r.update(s)
	check("GET", "/default", "503", 2)
	check("GET", "/own", "503", 3)
}

func TestRetriesShareTheServicesBudget(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *client.Settings) { s.Default.Retry = &client.Retry{BudgetMinimum: 4} })
	calls := r.counting("a")
	r.start(only(to("a", "", "Retry=50")))
	for range 3 {
		r.get("/", "X-Status: 500")
	}
	if n := calls.Load(); n <= 3 || n > 3+2*4 {
		t.Errorf("3 requests made %d calls", n)
	}
}

func TestARoutesTimeoutReplacesTheServices(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *client.Settings) {
		s.Default.ConnectTimeout, s.Default.ReadTimeout, s.Default.Retry = 500*time.Millisecond, time.Millisecond, &client.Retry{}
	})
	r.backend("a", func(_ http.ResponseWriter, req *http.Request) {
		select {
		case <-time.After(700 * time.Millisecond):
		case <-req.Context().Done():
		}
	})
	patient, hasty := to("a", "Path=/patient", ""), to("a", "Path=/hasty", "")
	patient.ReadTimeout, hasty.ReadTimeout = time.Minute, 20*time.Millisecond
	r.start(only(patient, hasty)).expect(map[string]string{"/patient": "200", "/hasty": "504"})
}

func TestCircuitBreakerFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("spare")
	calls := r.counting("a")
	breaker := func(uri string) gateway.Definition {
		return full("CircuitBreaker", "name", t.Name(), "fallbackUri", uri, "statusCodes", "500")
	}
	r.start(only(
		with(to("a", "Path=/x/{id}", "AddRequestHeader=X-Before,1"), breaker("forward:/fallback/{id}"), full("AddRequestHeader", "name", "X-Key", "value", "k")),
		with(to("a", "Path=/unserved", ""), breaker("forward:/nothing")),
		with(to("nobody", "Path=/loop/**", ""), breaker("forward:/loop/again")),
		to("spare", "Path=/fallback/**", "FallbackHeaders AddResponseHeader=X-Spare,1"),
	))
	equal(t, "healthy", r.get("/x/1").body, "body")
	equal(t, "another status", r.get("/x/1", "X-Status: 503").StatusCode, 503)
	got := r.send("POST", "/x/1?q", "text", "X-Status: 500")
	equal(t, "fallback", got.where()+" "+got.seen.Body+" "+got.Header.Get("X-Spare"), "spare /fallback/1?q text 1")
	wantHeaders(t, got.seen.Header, map[string]string{"X-Before": "1", "X-Key": "", "Execution-Exception-Message": "500 INTERNAL_SERVER_ERROR"})
	r.expect(map[string]string{"/unserved": "500", "/loop/x": "503"}, "X-Status: 500")
	equal(t, "a body that cannot be sent again", r.send("POST", "/x/1", strings.Repeat("x", 70_000), "X-Status: 500").StatusCode, 500)

	testkit.Eventually(t, "the circuit to open", func() bool {
		before := calls.Load()
		got = r.get("/x/1", "X-Status: 500")
		return calls.Load() == before
	})
	wantHeaders(t, got.seen.Header, map[string]string{"Execution-Exception-Type": "io.github.resilience4j.circuitbreaker.CallNotPermittedException"})
}

func TestALocalFallbackComesBeforeACatchAll(t *testing.T) {
	t.Parallel()
	stamp := func(x *gateway.Exchange) error {
		x.Outbound.Header.Add("X-Stamp", "1")
		return nil
	}
	got := newRig(t).echoes("site").start(only(
		with(to("nobody", "Path=/x", ""), full("CircuitBreaker", "fallbackUri", "forward:/fallback")), to("site", "Path=/**", ""),
	), gateway.Options{Local: echo("local"), Filters: gateway.Filters{AfterRouting: []gateway.Filter{stamp}}}).get("/x")
	equal(t, "fallback", fmt.Sprint(got.where(), got.seen.Header["X-Stamp"]), "local /fallback[1]")
}

func TestAListedStatusOpensOnlyThatServicesCircuit(t *testing.T) {
	t.Parallel()
	r := newRig(t).echoes("b")
	r.counting("a")
	s := only(to("a", "Host=shop.example Query=a", ""), to("b", "", ""))
	s.DefaultFilters = []gateway.Definition{full("CircuitBreaker", "name", t.Name(), "statusCodes", "NOT_FOUND")}
	r.start(s)
	testkit.Eventually(t, "the circuit to open", func() bool { return r.get("/x?a", "X-Status: 404").StatusCode == http.StatusServiceUnavailable })
	r.expect(map[string]string{"/x": "b /x"})
}

func limiter(key string) gateway.Definition {
	return full("RequestRateLimiter", "key-resolver", key,
		"redis-rate-limiter.replenishRate", "1", "redis-rate-limiter.burstCapacity", "2000", "redis-rate-limiter.requestedTokens", "1000")
}

func TestRequestRateLimiter(t *testing.T) {
	t.Parallel()
	s := only(with(to("a", "Path=/header", ""), limiter("#{@customer}")), with(to("a", "Path=/path/*", ""), limiter("path")), with(to("a", "Path=/go", ""), limiter("#{@own}")))
	s.KeyResolvers = map[string]string{"customer": "header:X-Customer"}
	own := map[string]func(*gateway.Exchange) string{"own": func(x *gateway.Exchange) string { return x.Request.URL.RawQuery }}
	r := newRig(t).echoes("a").start(s, gateway.Options{Extensions: gateway.Extensions{Keys: own}})
	statuses := func(header string, targets ...string) (all []int) {
		for _, target := range targets {
			all = append(all, r.get(target, header).StatusCode)
		}
		return all
	}
	equal(t, "ada", fmt.Sprint(statuses("X-Customer: ada", "/header", "/header", "/header")), "[200 200 429]")
	r.update(s)
	equal(t, "after an update", fmt.Sprint(statuses("X-Customer: ada", "/header"), statuses("X-Customer: bob", "/header"), statuses("", "/header")), "[429] [200] [403]")
	equal(t, "path", fmt.Sprint(statuses("", "/path/a", "/path/%61", "/path/a;x", "/path/b")), "[200 200 429 200]")
	equal(t, "Go", fmt.Sprint(statuses("", "/go?1", "/go?1", "/go?1", "/go?2")), "[200 200 429 200]")
	wantHeaders(t, r.get("/go?3").Header, map[string]string{"X-RateLimit-Remaining": "1000", "X-RateLimit-Burst-Capacity": "2000"})

	for key, want := range map[string]string{"#{@unknown}": "key-resolvers.unknown", "": "authenticates nobody"} {
		if err := r.Update(only(with(to("a", "", ""), limiter(key)))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", key, err)
		}
	}
}

func TestLocalResponseCache(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.counting("a")
	r.start(only(to("a", "Path=/small/*", "LocalResponseCache=1h,1500B"), to("a", "Path=/brief", "LocalResponseCache=1ns"), to("a", "", "LocalResponseCache AddResponseHeader=X-B,1")))
	for _, c := range []struct {
		target, headers string
		calls           int
	}{
		{"/a", "", 1}, {"/a", "", 1}, {"/a?q", "", 2}, {"/a", "Authorization: x", 3}, {"/a", "Cookie: x=1", 4},
		{"/a", "Cache-Control: no-cache", 5}, {"/a", "", 1}, {"/a", "Range: bytes=0-1", 6},
		{"/b", "X-Answer: Cache-Control=max-age=5, private", 7}, {"/b", "X-Answer: Set-Cookie=a", 8}, {"/b", "X-Status: 404", 9}, {"/b", "", 10},
		{"/c", "X-Answer: Vary=X-A|X-A: 1", 11}, {"/c", "X-Answer: Vary=X-A|X-A: 2", 12}, {"/c", "X-A: 1", 11},
		{"/small/1", "", 13}, {"/small/2", "", 14}, {"/small/3", "", 15}, {"/small/3", "", 15}, {"/small/1", "", 16},
		{"/brief", "", 17}, {"/brief", "", 18},
	} {
		got := r.get(c.target, strings.Split(c.headers, "|")...)
		equal(t, fmt.Sprint(c), got.Header.Get("X-Calls")+got.body, fmt.Sprint(c.calls, "body"))
	}
	got := r.get("/a")
	equal(t, "a filter's header on a hit", fmt.Sprint(got.Header["X-B"]), "[1]")
	equal(t, "max-age", strings.HasPrefix(got.Header.Get("Cache-Control"), "max-age=2"), true)
}

func TestTheCacheRespectsHeadersThatFiltersSet(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.counting("a")
	r.start(only(
		to("a", "Path=/private", "LocalResponseCache SetResponseHeader=Cache-Control,private"),
		to("a", "Path=/no-store", "AddResponseHeader=Cache-Control,no-store LocalResponseCache"),
		to("a", "Path=/vary", "LocalResponseCache AddResponseHeader=Vary,X-Api-Key"),
		to("a", "Path=/own", "LocalResponseCache")),
		gateway.Options{Filters: gateway.Filters{BeforeResponse: []gateway.Filter{func(x *gateway.Exchange) error {
			if x.Request.URL.Path == "/own" {
				x.Header().Set("Vary", "X-Api-Key")
			}
			return nil
		}}}})
	var calls []string
	for _, path := range []string{"/private", "/no-store", "/vary", "/own"} {
		for _, user := range []string{"ann", "bob", "ann"} {
			calls = append(calls, r.get(path, "X-Api-Key: "+user).Header.Get("X-Calls"))
		}
	}
	equal(t, "the calls that answered", fmt.Sprint(calls), "[1 2 3 4 5 6 7 8 7 9 10 9]")
}

// bucketNames is a store that records which buckets are used.
type bucketNames chan string

func (names bucketNames) Take(_ context.Context, b gateway.Bucket) (bool, int, error) {
	names <- b.Route
	return true, 0, nil
}

func TestEachRateLimiterOfARouteHasItsOwnBuckets(t *testing.T) {
	t.Parallel()
	route := to("a", "", "")
	route.ID = "r"
	s, used := only(with(route, limiter("path"), limiter("path"))), make(bucketNames, 9)
	s.DefaultFilters = []gateway.Definition{limiter("address"), limiter("path")}
	newRig(t).echoes("a").start(s, gateway.Options{Buckets: used}).get("/")
	var got []string
	for len(used) > 0 {
		got = append(got, <-used)
	}
	equal(t, "buckets", fmt.Sprint(got), "[r#1 r r#2]")
}

func TestCORSRules(t *testing.T) {
	t.Parallel()
	s := only(to("a", "", ""))
	s.CORSRules = []gateway.CORSRule{
		{Path: "/app/**", CORS: gateway.CORS{Origins: []string{"https://app.example"}, Methods: []string{"GET", "PUT"}}},
		{Path: "/sites/**", OriginPatterns: []string{"https://*.example:[80,8443]"}},
	}
	r := newRig(t).echoes("a").start(s)
	for _, c := range []struct{ method, target, origin, asks, want string }{
		{"GET", "/app/x", "https://app.example", "", "a /app/x https://app.example"},
		{"GET", "/app/x", "https://other.example", "", "403 "},
		{"POST", "/app/x", "https://app.example", "", "403 "},
		{"POST", "/app/x", "http://shop.example", "", "a /app/x "},
		{"OPTIONS", "/app/x", "https://app.example", "PUT", "200 https://app.example"},
		{"OPTIONS", "/app/x", "https://app.example", "DELETE", "403 "},
		{"GET", "/sites/x", "https://a.example:8443", "", "a /sites/x https://a.example:8443"},
		{"GET", "/sites/x", "https://a.example:8444", "", "403 "},
		{"GET", "/other", "https://other.example", "", "a /other "},
	} {
		got := r.send(c.method, c.target, "", "Origin: "+c.origin, "Access-Control-Request-Method: "+c.asks)
		equal(t, fmt.Sprint(c), got.where()+" "+got.Header.Get("Access-Control-Allow-Origin"), c.want)
	}
}

// FuzzDefinitions checks that whatever compiles also serves a request.
func FuzzDefinitions(f *testing.F) {
	f.Add("Path=/{a}/{*b}", "SetPath=/{b}/{a}", "/x/y")
	f.Add(`Host={a:\w+}.**`, `RewritePath=(?<a>x*),$\{a}`, "/x%2F;a")
	f.Add("Query=a,(?i).", "RewriteResponseHeader=Content-Length,.,$0", "/?a=%")
	calls := must(client.New(client.Settings{}, client.Options{}))
	f.Cleanup(calls.Close)
	f.Fuzz(func(t *testing.T, predicate, filter, target string) {
		g, err := gateway.New(calls, only(gateway.Route{ID: "r", URL: "no://op", Predicates: gateway.Define(predicate), Filters: gateway.Define(filter)}), gateway.Options{})
		if err != nil {
			return
		}
		defer g.Close()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://shop.example/"+strings.TrimPrefix(target, "/"), nil)
		if err != nil {
			return
		}
		w := httptest.NewRecorder()
		if g.ServeHTTP(w, req); w.Code == http.StatusInternalServerError && w.Body.Len() > 0 {
			t.Errorf("got %s", w.Body)
		}
	})
}
