package routecheck_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/routecheck"
)

func TestCloudRoutes(t *testing.T) {
	const wide = "{id: a, uri: 'lb://a', predicates: ['Path=/x/{*rest}']}"
	for yaml, want := range map[string]string{
		"routes: [" + wide + ", {id: b, uri: 'lb://b', predicates: [Path=/x/y, Method=GET]}]":                          "route b (/x/y) is shadowed",
		"routes: [" + wide + ", {id: b, uri: 'lb://b', predicates: ['Path=/x/y,/z']}]":                                 "",
		"routes: [" + wide + ", {id: b, uri: 'lb://b', order: -1, predicates: [Path=/x/y]}]":                           "",
		"routes: [{id: a, uri: 'lb://a', predicates: [Method=GET]}, {id: b, uri: 'lb://b'}]":                           "",
		"routes: [{id: a, uri: '${LATER}'}, {id: b, uri: 'lb://b', filters: [Own]}]":                                   "route b: Own: there is no such filter",
		"routes: [{id: a, uri: 'lb://a', filters: ['AddRequestHeader=X-A,b,c']}]":                                      "argument 3 has no effect",
		"routes: [{id: a, uri: 'lb://a', filters: [{name: CircuitBreaker, args: {fallbackUri: 'forward:/f'}}]}]":       "no route serves the fallback /f",
		"globalcors.cors-configurations.[/**]: {allowedOriginPatterns: '*', allowCredentials: true}":                   "any site can act as the user",
		"routes: [{id: a, uri: 'lb://a', filters: [CircuitBreaker=slow], metadata: {response-timeout: 3000}}]":         "the read timeout of 3000 ms can never fire",
		"routes: [{id: a, uri: 'lb://a', filters: [CircuitBreaker=slow, Retry=3], metadata: {response-timeout: 600}}]": "only 2 of 4 attempts",
		"routes: [{id: a, uri: 'lb://a', filters: [{name: Retry, args: {retries: 1, methods: POST}}]}]":                "retries a POST, so it may be applied 2 times",
		"routes: [{id: a, uri: 'forward:/b', predicates: [Path=/a]}]":                                                  "virga gateway refuses it",
		"httpclient.response-timeout: 5s\n  routes: [{id: a, uri: 'lb://a', filters: [CircuitBreaker=slow]}]":          "",
		"httpclient.response-timeout: 5s\n  routes: [{id: a, uri: 'lb://a', filters: [CircuitBreaker=slow, Retry=1]}]": "set metadata.response-timeout of route a to 500 ms",
		"routes: [{id: a, uri: 'lb://a', filters: [CircuitBreaker=slow, Retry=1], metadata: {response-timeout: 400}}]": "",
	} {
		s, err := configcenter.Parse("a.yml", "hystrix.command.slow.execution.isolation.thread.timeoutInMilliseconds: 1000\nspring.cloud.gateway:\n  "+yaml)
		if err != nil {
			t.Fatal(err)
		}
		_, findings := routecheck.Check(s)
		if got := fmt.Sprint(findings); len(findings) != min(len(want), 1) || !strings.Contains(got, want) || want != "" && !strings.Contains(got, "a.yml") {
			t.Errorf("%s: got %s", yaml, got)
		}
	}
}

func TestABreakerNamedAfterItsServiceGetsTheDefaultTimeLimit(t *testing.T) {
	s, err := configcenter.Parse("a.yml", `
resilience4j.timelimiter.configs.default.timeout-duration: 2s
spring.cloud.gateway.routes: [{id: orders, uri: 'lb://orders', filters: [CircuitBreaker=orders], metadata: {response-timeout: 3000}}]`)
	if err != nil {
		t.Fatal(err)
	}
	if _, findings := routecheck.Check(s); !strings.Contains(fmt.Sprint(findings), "the read timeout of 3000 ms can never fire") {
		t.Errorf("got %v", findings)
	}
}
