package gateway

import (
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
)

const caseRoutes = `
spring.cloud.gateway.server.webflux:
  trusted-proxies: 127\.0\.0\.1
  discovery.locator: {enabled: true, lower-case-service-id: true}
  filter.local-response-cache.enabled: true
  global-filter.local-response-cache.enabled: false
  filter.secure-headers: {frame-options: SAMEORIGIN, disable: x-download-options}
  set-status.original-status-header-name: X-Was
  globalcors.cors-configurations:
    '[/cors/**]': {allowedOrigins: 'https://app.example', allowedMethods: [GET, PUT], allowedHeaders: '*', exposedHeaders: X-A, allowCredentials: true, maxAge: 60}
    '[/sites/**]': {allowedOriginPatterns: 'https://*.example:[*]'}
  routes:
  - {id: plain, uri: BACKEND, predicates: ['Path=/plain/**,/cors/**,/sites/**']}
  - id: own-cors
    uri: BACKEND
    predicates: [Path=/own/**]
    metadata.cors: {allowedOrigins: '*', allowedMethods: POST}
  - {id: empty, uri: 'no://op', predicates: [Path=/empty], filters: [SetStatus=418, 'AddResponseHeader=X-Backend,none']}
  - {id: redirect, uri: 'no://op', predicates: [Path=/redirect], filters: ['RedirectTo=307,https://other.example/x,true']}
  - {id: set-redirect, uri: 'no://op', predicates: [Path=/set-redirect], filters: ['SetResponseHeader=X-A,1', 'RedirectTo=302,/x']}
  - {id: secure-redirect, uri: 'no://op', predicates: [Path=/secure-redirect], filters: [SecureHeaders, 'RedirectTo=302,/x']}
  - {id: secure, uri: BACKEND, predicates: [Path=/secure], filters: [SecureHeaders]}
  - {id: rest, uri: BACKEND, predicates: ['Path=/rest/{*rest}'], filters: ['SetPath=/to{rest}', 'AddRequestHeader=X-Rest,{rest}']}
  - {id: one, uri: BACKEND, predicates: ['Path=/one/{id}'], filters: ['SetPath=/to/{id}', 'AddRequestParameter=id,{id}']}
  - {id: exact, uri: BACKEND, predicates: ['Path=/exact,false']}
  - {id: tenant, uri: BACKEND, predicates: ['Host={tenant}.tenants.example'], filters: ['PrefixPath=/{tenant}']}
  - {id: office, uri: BACKEND, predicates: [Path=/office, XForwardedRemoteAddr=10.1.0.0/16], filters: ['AddRequestHeader=X-Office,yes']}
  - {id: never, uri: 'lb://orders', predicates: [Path=/weight, 'Weight=group,0']}
  - {id: always, uri: 'lb://stock', predicates: [Path=/weight, 'Weight=group,5']}
  - {id: none, uri: 'lb://nobody', predicates: [Path=/none]}
  - {id: refused, uri: 'http://CLOSED', predicates: [Path=/refused]}
  - {id: slow, uri: BACKEND, predicates: [Path=/slow], metadata: {response-timeout: 300}}
  - id: size
    uri: BACKEND
    predicates: [Path=/size]
    filters: [{name: RequestSize, args: {maxSize: 1KB}}, RequestHeaderSize=200B]
  - {id: json, uri: BACKEND, predicates: [Path=/json], filters: ['RemoveJsonAttributesResponseBody=secret,id']}
  - {id: json-deep, uri: BACKEND, predicates: [Path=/deep], filters: ['RemoveJsonAttributesResponseBody=secret,true']}
  - {id: cache, uri: BACKEND, predicates: [Path=/cache/**], filters: ['LocalResponseCache=1h,1MB', RemoveResponseHeader=Pragma]}
  - {id: retry, uri: 'lb://orders', predicates: [Path=/retry], filters: [Retry=2]}
  - id: retry-some
    uri: BACKEND
    predicates: [Path=/retry-some]
    filters:
    - name: Retry
      args: {retries: 1, series: '', statuses: 'BAD_GATEWAY,CONFLICT', methods: [GET, POST], backoff: {firstBackoff: 5ms, maxBackoff: 10ms, factor: 2, basedOnPreviousValue: false}}
  - id: breaker
    uri: BACKEND
    predicates: ['Path=/breaker/{id}']
    filters:
    - AddRequestHeader=X-Before,yes
    - {name: CircuitBreaker, args: {name: breaker, fallbackUri: 'forward:/fallback', statusCodes: [500, NOT_FOUND]}}
    - AddRequestHeader=X-After,yes
  - {id: fallback, uri: 'lb://stock', predicates: [Path=/fallback], filters: [FallbackHeaders]}
  - {id: bare-breaker, uri: BACKEND, predicates: [Path=/bare], filters: [{name: CircuitBreaker, args: {statusCodes: 502}}]}
  - id: limit
    uri: BACKEND
    predicates: [Path=/limit]
    filters:
    - name: RequestRateLimiter
      args: {key-resolver: '#{@customer}', redis-rate-limiter: {replenishRate: 1, burstCapacity: 4000, requestedTokens: 1000}}
`

func post(target, body string, headers ...string) request {
	return request{method: "POST", target: target, body: body, headers: headers}
}

func preflight(target, origin, method string, headers ...string) request {
	return request{method: "OPTIONS", target: target, headers: append(headers, "Origin: "+origin, "Access-Control-Request-Method: "+method)}
}

func testCases(t *testing.T, r *rig) {
	gateways := r.start(t, strings.ReplaceAll(caseRoutes, "CLOSED", testkit.FreeAddr(t)))
	const document, isJSON = `{"z":1,"secret":2,"list":[{"secret":3,"id":4}],"id":"é"}`, "X-Answer: Content-Type=application/json"
	for _, c := range []struct {
		request
		want string // a line of the result
	}{
		{get("/orders/a/b?x=1"), "GET /a/b"},
		{get("/orders"), "GET /"},
		{get("/plain/a%2Fb;v=1/caf%C3%A9?x=%2f&y"), "query x=%2f&y"},
		{get("/plain/a//b"), "GET /plain/a/b"},
		{get("/empty"), "answer X-Was: [200]"},
		{get("/redirect?a=1"), "answer Location: https://other.example/x?a=1"},
		{get("/secure", "X-Answer: Referrer-Policy=origin"), "answer X-Frame-Options: SAMEORIGIN"},
		{get("/rest/a/b%20c"), "X-Rest: /a/b c"},
		{get("/rest"), "GET /to"},
		{get("/one/12"), "query id=12"},
		{get("/exact/"), "404"},
		{request{method: "GET", host: "acme.tenants.example", target: "/x"}, "GET /acme/x"},
		{get("/office", "X-Forwarded-For: 10.1.0.1, 10.2.0.1"), "404"},
		{get("/weight"), "answer X-Backend: stock"},
		{get("/none"), "503"},
		{get("/slow"), "504"},
		{post("/size", strings.Repeat("x", 1024)), "200"},
		{post("/size", strings.Repeat("x", 1500)), "413"},
		{get("/size", "X-Long: "+strings.Repeat("x", 200)), "431"},
		{post("/json", document, isJSON), `{"z":1,"list":[{"secret":3,"id":4}]}`},
		{post("/deep", document, isJSON), `{"z":1,"list":[{"id":4}],"id":"é"}`},
		{get("/retry", "X-Count: a", "X-Status: 500"), "answer X-Calls: 3"},
		{get("/retry", "X-Count: b", "X-Status: 404"), "answer X-Calls: 1"},
		{post("/retry", "text", "X-Count: c", "X-Status: 503"), "answer X-Calls: 1"},
		{get("/plain", "X-Count: d", "X-Status: 503"), "answer X-Calls: 1"},
		{post("/retry-some", "text", "X-Count: e", "X-Status: 409"), "answer X-Calls: 2"},
		{get("/retry-some", "X-Count: f", "X-Status: 503"), "answer X-Calls: 1"},
		{get("/breaker/1"), "X-After: yes"},
		{get("/breaker/1", "X-Status: 503"), "503"},
		{get("/breaker/1?q=1", "X-Status: 404"), "GET /fallback"},
		{post("/breaker/1", "text", "X-Status: 500"), `body "text"`},
		{get("/cors/x", "Origin: https://app.example"), "answer Access-Control-Allow-Credentials: true"},
		{get("/cors/x", "Origin: https://other.example"), "403"},
		{post("/cors/x", "", "Origin: https://app.example"), "403"},
		{post("/cors/x", "", "Origin: http://shop.example:8000"), "200"},
		{preflight("/cors/x", "https://app.example", "DELETE"), "403"},
		{get("/sites/x", "Origin: https://a.b.example:8443"), "200"},
		{get("/sites/x", "Origin: https://example.org"), "403"},
		{preflight("/sites/x", "https://a.example", "GET", "Access-Control-Request-Headers: x-a"), "403"},
		{preflight("/own/x", "https://any.example", "POST"), "answer Access-Control-Allow-Origin: *"},
		{get("/limit"), "403"},
	} {
		if got, _ := gateways.compare(t, c.request); !slices.Contains(got, c.want) {
			t.Errorf("%q: no line %q in %q", c.request, c.want, got)
		}
	}
	t.Run("cache", func(t *testing.T) { testCache(t, gateways) })
	t.Run("shared buckets", func(t *testing.T) { testSharedBuckets(t, gateways) })
	t.Run("departures", func(t *testing.T) { testDepartures(t, gateways, r.generation) })
}

// testCache compares only which requests reach the backend, since max-age depends on the clock.
func testCache(t *testing.T, gateways pair) {
	// For each gateway, this has the case's number for each answer that the backend has given.
	answers, latest := map[string]map[string]int{gateways.java: {}, gateways.virga: {}}, 0
	for _, c := range []struct {
		request
		calls int
	}{
		{get("/cache/a"), 1}, {get("/cache/a"), 1}, {get("/cache/a?q"), 2}, {get("/cache/a", "Authorization: other"), 3},
		{get("/cache/a", "Cookie: a=1"), 4}, {get("/cache/a", "Cache-Control: no-cache"), 5}, {get("/cache/a"), 1}, {post("/cache/a", ""), 6},
		{get("/cache/b", "X-Answer: Cache-Control=private"), 7}, {get("/cache/b"), 8}, {get("/cache/c", "X-Status: 404"), 9}, {get("/cache/c"), 10},
		{get("/cache/d", "X-Answer: Vary=X-A", "X-A: 1"), 11}, {get("/cache/d", "X-Answer: Vary=X-A", "X-A: 2"), 12}, {get("/cache/d", "X-A: 1"), 11},
	} {
		c.headers = append(c.headers, "X-Count: cache")
		var want int // zero for a new answer
		if c.calls <= latest {
			want = c.calls
		}
		latest = max(latest, c.calls)
		for gateway, known := range answers {
			ask := func() (earlier int) {
				got := send(t, gateway, c.request)
				id := got[slices.IndexFunc(got, func(line string) bool { return strings.HasPrefix(line, "answer X-Calls: ") })]
				if earlier = known[id]; earlier == 0 {
					known[id] = c.calls
				}
				return earlier
			}
			got := ask()
			// Spring stores a response after it has sent it, so the next request may come too soon.
			for try := 0; try < 10 && gateway == gateways.java && want != 0 && got == 0; try++ {
				got = ask()
			}
			if got != want {
				t.Errorf("%q, to Spring: %t: got the answer to call %d, want %d, where 0 is a new one", c.request, gateway == gateways.java, got, want)
			}
		}
	}
}

func testSharedBuckets(t *testing.T, gateways pair) {
	for i, want := range []string{"200", "200", "200", "200", "429", "429"} {
		got := send(t, []string{gateways.java, gateways.virga}[i%2], get("/limit", "X-Customer: ada"))
		if got[0] != want || !slices.Contains(got, "answer X-Ratelimit-Burst-Capacity: 4000") {
			t.Errorf("request %d: want %s, got %q", i, want, got)
		}
	}
}

// testDepartures holds both sides of the differences that docs/gateway-routes.md lists.
func testDepartures(t *testing.T, gateways pair, g spring.Generation) {
	either := func(boot3, boot4 string) string {
		return map[spring.Generation]string{spring.Boot3: boot3, spring.Boot4: boot4}[g]
	}
	for _, c := range []struct {
		request
		java, virga string // a line of each result
	}{
		{get("/secure/"), either("200", "404"), "200"},
		{get("/set-redirect"), either("500", "302"), "302"},
		{get("/secure-redirect"), either("answer Referrer-Policy: no-referrer", "302"), "answer Referrer-Policy: no-referrer"},
		{get("/refused"), "500", "502"},
		{get("/bare", "X-Status: 502"), "500", "502"},
		{get("/plain/actuator/env"), "200", "404"},
		{get("/plain/a/../b"), "200", "400"},
		{get("/one/a%2Fb"), "GET /to/a/b", "GET /to/a%2Fb"},
		{get("/rest/%C3%A9"), "X-Rest: /\xe9", "X-Rest: /é"},
		{get("/one/a&admin=1"), either("query id=a&admin=1", "query id=a%26admin%3D1"), "query id=a%26admin%3D1"},
		{request{method: "GET", host: "ACME.Tenants.example", target: "/x"}, "404", "GET /acme/x"},
		{get("/office", "X-Forwarded-For: 10.1.0.1"), either("X-Forwarded-For: 10.1.0.1", "X-Forwarded-For: 127.0.0.1"), "X-Forwarded-For: 10.1.0.1, 127.0.0.1"},
		{preflight("/plain", "https://app.example", "PUT"), either("403", "200"), "OPTIONS /plain"},
		{preflight("/cors/x", "https://app.example", "PUT"), "answer Access-Control-Allow-Methods: GET,PUT", "answer Access-Control-Allow-Methods: PUT"},
	} {
		if java, virga := send(t, gateways.java, c.request), send(t, gateways.virga, c.request); !slices.Contains(java, c.java) || !slices.Contains(virga, c.virga) {
			t.Errorf("%q: want %q and %q\nSpring: %q\nvirga:  %q", c.request, c.java, c.virga, java, virga)
		}
	}
}
