package gatewaykeys_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
)

func readGateway(t *testing.T, name, text string, environ ...string) (gateway.Settings, *springkeys.Reader) {
	t.Helper()
	snapshot, err := configcenter.Parse(name, text, environ...)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(snapshot)
	return gatewaykeys.Gateway(r), r
}

func TestGatewayKeys(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	got, r := readGateway(t, "a.yml", `
zuul:
  prefix: /api
  stripPrefix: false
  ignoredServices: '*'
  ignored-patterns: [/**/admin/**, /x]
  sensitiveHeaders:
  ignoredHeaders: X-A, X-B
  addProxyHeaders: false
  addHostHeader: true
  retryable: false
  ribbonIsolationStrategy: SEMAPHORE
  host: {connect-timeout-millis: 300, socketTimeoutMillis: -1}
  semaphore.maxSemaphores: 50
  eureka.orders.semaphore.maxSemaphores: 5
  routes:
    orders: /buy/**
    uaa:
      url: http://auth.example:5000
      serviceId: unused
      stripPrefix: false
      retryable: true
      sensitiveHeaders:
    old: /old/** = billing
security.oauth2.resource.jwt.key-value: `+secret+`
spring.security.oauth2.resourceserver.jwt: {issuer-uri: us, audiences: [shop], jws-algorithms: HS256}
server.tomcat.accesslog.enabled: true
virga.gateway:
  trusted-proxies: 10.0.0.0/8, ::1
  exposed-paths: /api/uaa/refresh
  rewrite-locations: true
  max-body-size: 1MB
  client-timeout: 5s
  rate-limit: {per-client: 10, period: 60}
  cors: {allowed-origins: "https://a.example", allow-credentials: true, max-age: 60}
  fallbacks:
    default: {body: '{"success":false}'}
    orders: {status: 503, headers: {retry-after: 5}}
  routes.orders:
    rewrite: {pattern: '^/(?<id>\d+)', replacement: '/v2/$\{id}'}
    rate-limit.total: 100
    max-body-size: -1
  auth:
    jwt.claim-headers.tenantId: X-Tenant
    users: [{name: ann, password: "007", scopes: "a,b"}]
    rules: [{path: /api/uaa/**, methods: POST, public: true}]
`)
	want := gateway.Settings{
		Prefix: "/api", KeepPrefix: true, IgnoredServices: []string{"*"}, IgnoredPatterns: []string{"/**/admin/**", "/x"},
		ExposedPaths: []string{"/api/uaa/refresh"}, SensitiveHeaders: []string{}, IgnoredHeaders: []string{"X-A", "X-B"},
		NoProxyHeaders: true, PreserveHost: true, RewriteLocations: true, NoRetry: true, AccessLog: true,
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")},
		ConnectTimeout: 300 * time.Millisecond, ReadTimeout: 24 * time.Hour, ClientTimeout: 5 * time.Second,
		MaxConcurrent: map[string]int{"*": 50, "orders": 5}, MaxBodyBytes: 1 << 20,
		RateLimit: gateway.RateLimit{PerClient: 10, Period: time.Minute},
		CORS:      gateway.CORS{Origins: []string{"https://a.example"}, Credentials: true, MaxAge: time.Minute},
		Fallbacks: map[string]gateway.Reply{
			"*":      {Header: http.Header{}, Body: `{"success":false}`},
			"orders": {Status: 503, Header: http.Header{"Retry-After": {"5"}}},
		},
		Routes: []gateway.Route{
			{
				ID: "orders", Path: "/buy/**", Service: "orders", MaxBodyBytes: -1,
				Rewrite:   gateway.Rewrite{Pattern: `^/(?<id>\d+)`, Replacement: "/v2/${id}"},
				RateLimit: &gateway.RateLimit{PerClient: 10, Total: 100, Period: time.Minute},
			},
			{ID: "uaa", Path: "/uaa/**", URL: "http://auth.example:5000", KeepPrefix: true, Retry: new(true), SensitiveHeaders: []string{}},
			{ID: "old", Path: "/old/**", Service: "billing"},
		},
		Auth: gateway.Auth{
			JWT: gateway.JWT{
				Secret: secret, Issuer: "us", Audiences: []string{"shop"}, Algorithms: []string{"HS256"},
				ClaimHeaders: map[string]string{"tenantId": "X-Tenant"},
			},
			Users: []gateway.User{{Name: "ann", Password: "007", Scopes: []string{"a", "b"}}},
			Rules: []gateway.Rule{{Path: "/api/uaa/**", Methods: []string{"POST"}, Public: true}},
		},
	}
	if r.Err() != nil || len(r.Unread()) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("error %v, unread %v\n got %+v\nwant %+v", r.Err(), r.Unread(), got, want)
	}
}

func TestGatewayRoutesKeepTheirOrderInAnySpelling(t *testing.T) {
	s, r := readGateway(t, "a.properties", `
zuul.routes.zebra=/z/**
zuul.routes.shop.v2.service-id=shop
zuul.routes.apple.url=stock
zuul.routes[a.b].path=/ab/**
zuul.routes.mango.path=/m/**
zuul.servletPath=/
`, "ZUUL_ROUTES_USER_CENTER_PATH=/u/**", "ZUUL_ROUTES_MANGO_SERVICEID=billing")
	var got []string
	for _, route := range s.Routes {
		got = append(got, route.Path+"="+route.Service)
	}
	const want = "[/u/**=user-center /z/**=zebra /shop.v2/**=shop /apple/**=stock /ab/**=a.b /m/**=billing] [zuul.servletPath=/] <nil>"
	if got := fmt.Sprint(got, r.Unread(), r.Err()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestGatewayErrorsNameFileLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"zuul.routes.a: /a/**\nvirga.gateway.routes.a.rewrite.pattern: (":       "a.yml:2: virga.gateway.routes.a.rewrite.pattern: route a: ",
		"zuul.routes.a:\n  path: /a\n  url: forward:b":                          "a.yml:3: zuul.routes.a.url: route a: want a path after forward:",
		"zuul.routes.a.url: localhost:9000":                                     "a.yml:1: zuul.routes.a.url: route a: want a URL",
		"zuul.routes.a: /{":                                                     "a.yml:1: zuul.routes.a: route a: ",
		"zuul.routes.a.stripPrefix: maybe":                                      "a.yml:1: zuul.routes.a.stripPrefix: ",
		"virga.gateway.trusted-proxies: 10.*":                                   "a.yml:1: virga.gateway.trusted-proxies: ",
		`virga.gateway.fallbacks.a.body: {"success": false}`:                    "put quotes around JSON",
		"virga.gateway.auth.jwt.secret: hunter2":                                "a.yml:1: virga.gateway.auth.jwt.secret: a secret of under",
		"virga.gateway.auth.jwt.secret: ${UNSET:}":                              "a.yml:1: virga.gateway.auth.jwt.secret: the value is empty",
		"virga.gateway.auth.user: [{name: a, password: hunter2}]":               "a.yml:1: virga.gateway.auth.user[0].name: there is no such key",
		"virga.gateway.auth.users: ann:hunter2":                                 "a.yml:1: virga.gateway.auth.users: want a list",
		"virga.gateway.auth.rules: [{path: /a}]":                                "a.yml:1: virga.gateway.auth.rules[0].path: there are rules, but",
		"spring.security.oauth2.resourceserver.jwt.public-key-location: no.pem": "a.yml:1: spring.security.oauth2.resourceserver.jwt.public-key-location: open no.pem",
	} {
		_, r := readGateway(t, "a.yml", text)
		if got := fmt.Sprint(r.Err()); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
