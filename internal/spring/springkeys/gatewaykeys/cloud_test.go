package gatewaykeys_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
	"github.com/virga/virga/internal/test/testkit"
)

func describe(t *testing.T, s gateway.Settings) (lines []string) {
	t.Helper()
	table, err := s.Table()
	if err != nil {
		t.Fatal(err)
	}
	for _, rt := range table {
		lines = append(lines, fmt.Sprint(rt.ID, " ", rt.Location, " ", rt.Predicates, rt.Filters, rt.Notes))
	}
	return lines
}

func TestRoutesUnderEveryPrefix(t *testing.T) {
	for _, prefix := range []string{"", ".server.webflux", ".mvc", ".server.webmvc"} {
		s, r := readGateway(t, "a.yml", "spring.cloud.gateway"+prefix+`:
  default-filters: SecureHeaders
  routes:
  - id: orders
    uri: lb://orders
    predicates: [{name: Path, args: {pattern: '/a/{id:\d{1,3}}'}}, {name: Method, args: {methods: [GET, PUT]}}]
    filters: [{name: StripPrefix, args: {_genkey_0: 1}}, {name: Retry, args: {backoff: {first-backoff: 1ms}, typo: 1}}]
    metadata: {response-timeout: 200, team: red}
  - {id: orders, uri: 'http://old:8080', order: -1, predicates: Method=GET}
  - {uri: 'lb://off', enabled: false}
  - {uri: 'no://op', predicates: Path=/b}
`)
		want := `orders-2 http://old:8080 [Method=GET] [SecureHeaders] []
orders orders [Path=pattern:/a/{id:\d{1,3}} Method=methods:GET,methods:PUT] [SecureHeaders StripPrefix=****** Retry=backoff.first-backoff:1ms,typo:1] [Retry: the argument typo has no effect]
route-3 no://op [Path=/b] [SecureHeaders] []`
		if got := strings.Join(describe(t, s), "\n"); got != want || r.Err() != nil || len(r.Unread()) > 0 {
			t.Errorf("%s: %v, unread %v, got\n%s", prefix, r.Err(), r.Unread(), got)
		}
		if got := fmt.Sprint(s.Routes[0].ReadTimeout, s.Routes[1].ReadTimeout, s.IgnoredServices); got != "200ms 24h0m0s [*]" {
			t.Errorf("%s: got %s", prefix, got)
		}
	}
}

func TestRoutesFromVariablesAndAMap(t *testing.T) {
	s, r := readGateway(t, "a.properties", "spring.cloud.gateway.mvc.routes-map.old.uri=lb://old\nspring.cloud.gateway.mvc.routes-map.old.predicates=Method=GET",
		"SPRING_CLOUD_GATEWAY_ROUTES_0_URI=lb://a", "SPRING_CLOUD_GATEWAY_ROUTES_0_PREDICATES_0=Path=/a/**", "SPRING_CLOUD_GATEWAY_ROUTES_0_FILTERS_0=StripPrefix=1")
	if got := fmt.Sprint(describe(t, s)); r.Err() != nil || got != "[old old [Method=GET] [] [] route-0 a [Path=/a/**] [StripPrefix=1] []]" {
		t.Errorf("%v: got %s", r.Err(), got)
	}
}

func TestAProfileReplacesTheWholeListOfRoutes(t *testing.T) {
	s, _ := readGateway(t, "a.yml", `
spring.cloud.gateway.routes: [{id: a, uri: 'lb://a', filters: [StripPrefix=1]}, {id: b, uri: 'lb://b'}]
---
spring.cloud.gateway.routes: [{id: c, uri: 'lb://c'}]
`)
	if got := fmt.Sprint(describe(t, s)); got != "[c c [] [] []]" {
		t.Error(got)
	}
}

func TestDiscoveryLocator(t *testing.T) {
	const locator = "spring.cloud.gateway.discovery.locator: "
	for keys, want := range map[string]string{
		"{enabled: true}": "[ReactiveCompositeDiscoveryClient_a a [Path=/a/**] [StripPrefix=1] []]",
		"{enabled: true}\neureka.client.service-url.defaultZone: http://127.0.0.1/eureka/":                                                                                                               "[ReactiveCompositeDiscoveryClient_a a [Path=/a/**,/A/**] [StripPrefix=1] []]",
		`{enabled: true, route-id-prefix: r-, url-expression: "'lb:ws://' + serviceId", predicates: [{name: Path, args: {pattern: "'/api/'+serviceId.toUpperCase()+'/**'"}}], filters: [StripPrefix=2]}`: "[r-a a [Path=pattern:/api/A/**] [StripPrefix=2] []]",
	} {
		s, r := readGateway(t, "a.yml", locator+keys)
		if r.Err() != nil || s.IgnoredServices != nil {
			t.Fatal(r.Err(), s.IgnoredServices)
		}
		if got := fmt.Sprint(describe(t, gateway.Settings{Routes: []gateway.Route{s.Automatic("a")}})); got != want {
			t.Errorf("%s: got %s", keys, got)
		}
	}
}

func TestCloudErrorsNameTheLineAndTheRoute(t *testing.T) {
	for keys, want := range map[string]string{
		"routes:\n- id: a\n  uri: lb://a\n  filters:\n  - StripPrefix=1\n  - AuthFilter\n  predicates: Path=/**": "a.yml:7: spring.cloud.gateway.routes[0].filters[1]: route a: AuthFilter: there is no such filter",
		"default-filters: [Own]\nroutes: [{id: a, uri: 'lb://a', predicates: Path=/**}]":                         "a.yml:2: spring.cloud.gateway.default-filters[0]: route a: Own",
		"routes: [{id: a, uri: 'lb://a', filter: [Auth]}]":                                                       "filter[0]: there is no such key",
		"routes: [{id: a}]": "route a has no uri",
		"routes: [{id: a, uri: 'ftp://a', predicates: Path=/**}]":                             "routes[0].uri: route a: want a URI",
		"routes: [{id: a, uri: '${MISSING}'}]":                                                "MISSING",
		"trusted-proxies: '(?!a)'":                                                            "trusted-proxies: the regular expression",
		"discovery.locator: {enabled: true, include-expression: \"metadata['edge']\"}":        "every service would be exposed",
		"discovery.locator: {enabled: true, url-expression: uri}":                             "may only join",
		"discovery.locator: {enabled: true, filters: [Own]}":                                  "Own: there is no such filter",
		"globalcors.cors-configurations.[/**]: {allowedOrigins: '*', allowCredentials: true}": "any site",
	} {
		_, r := readGateway(t, "a.yml", "spring.cloud.gateway:\n  "+strings.ReplaceAll(keys, "\n", "\n  "))
		if err := r.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

func TestCloudSettings(t *testing.T) {
	s, r := readGateway(t, "a.yml", `
slow.ribbon.ReadTimeout: 9000
spring.cloud.gateway:
  httpclient: {connect-timeout: 700, response-timeout: 3s, pool: {type: fixed, max-connections: 9, max-idle-time: 4s}}
  x-forwarded.prefix-enabled: false
  filter.local-response-cache: {enabled: true, time-to-live: 1m}
  globalcors.cors-configurations:
    '[/a-b/**]': {allowed-origin-patterns: 'https://*.example:[80,81], http://b', max-age: 60}
    '[/ab/**]': {allowedOrigins: [https://a]}
  routes: [{uri: 'lb://a', predicates: Path=/a}, {uri: 'lb://slow', predicates: Path=/b}]
`)
	calls := springkeys.GatewayClient(r, nil).For("a")
	got := fmt.Sprint(s.Routes[0].ReadTimeout, s.Routes[1].ReadTimeout, calls.ConnectTimeout, calls.MaxConnections, calls.IdleTimeout,
		s.OmittedProxyHeaders, s.DefaultFilters, s.FilterArgs, s.CORSRules[0].OriginPatterns, s.CORSRules[0].MaxAge == time.Minute, len(s.CORSRules))
	want := "3s 0s 700ms 9 4s [X-Forwarded-Prefix] [{LocalResponseCache []}] map[LocalResponseCache:[{time-to-live 1m false}]] [https://*.example:[80,81] http://b] true 2"
	if got != want || r.Err() != nil || len(r.Unread()) > 0 {
		t.Errorf("%v, unread %v, got %s", r.Err(), r.Unread(), got)
	}
}

func TestHTTPClientTLSIsOnlyForAGateway(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ca.pem")
	certificate, _, _ := testkit.Certificate(t)
	if err := os.WriteFile(file, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	_, r := readGateway(t, "a.yml", "spring.cloud.gateway.httpclient.ssl: {use-insecure-trust-manager: true, trustedX509Certificates: ['file:"+file+"']}")
	edge, other := springkeys.GatewayClient(r, nil).For("a").TLS, springkeys.Client(r, nil).For("a").TLS
	if r.Err() != nil || edge.CAFile != file || !edge.InsecureSkipVerify || other.CAFile != "" || other.InsecureSkipVerify {
		t.Errorf("%v: the gateway has %+v, and a service %+v", r.Err(), edge, other)
	}
	for _, key := range []string{"key-store", "ssl-bundle"} {
		_, r = readGateway(t, "a.yml", "spring.cloud.gateway.httpclient.ssl."+key+": missing")
		if springkeys.GatewayClient(r, nil); r.Err() == nil || !strings.Contains(r.Err().Error(), "ssl."+key) {
			t.Errorf("%s: got %v", key, r.Err())
		}
	}
}

func TestAZuulGatewayLeavesRedisAlone(t *testing.T) {
	_, r := readGateway(t, "a.yml", "spring.data.redis: {host: redis, password: '${NOT_SET}'}")
	if got := gatewaykeys.Redis(r); got.Addrs != nil || r.Err() != nil {
		t.Errorf("got %v, %v", got.Addrs, r.Err())
	}
}

func TestAReplacementMayNameAGroupWithoutAnEscape(t *testing.T) {
	for filter, want := range map[string]string{
		"'RewritePath=/a/(?<rest>.*), /${base}/${rest}'":                                         "/v1/${rest}",
		"{name: RewritePath, args: {regexp: '/a/(?<rest>.*)', replacement: '/${base}/${rest}'}}": "/v1/${rest}",
		"'RewritePath=/a/(?<rest>.*), /${rets}'":                                                 "${rets} has no value",
	} {
		s, r := readGateway(t, "a.yml", "base: v1\nspring.cloud.gateway.routes: [{uri: 'lb://a', predicates: [Path=/a/**], filters: ["+filter+"]}]")
		got := fmt.Sprint(r.Err())
		if r.Err() == nil {
			got = s.Routes[0].Filters[0].Args.Get("replacement", 1)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", filter, got)
		}
	}
}

func TestOverridingOnlyAURIOpensNoRoute(t *testing.T) {
	_, r := readGateway(t, "a.yml", "spring.cloud.gateway.routes: [{uri: 'lb://a', predicates: [Path=/a/**]}]", "SPRING_CLOUD_GATEWAY_ROUTES_0_URI=lb://b")
	if err := r.Err(); err == nil || !strings.Contains(err.Error(), "has no predicates") {
		t.Errorf("got %v", err)
	}
}

func TestLosingTheRoutesInNacosExposesNoService(t *testing.T) {
	const nacos = "spring.cloud.nacos.config: {server-addr: '127.0.0.1:1', file-extension: yml}\n"
	for keys, refused := range map[string]bool{"": true, "zuul.prefix: /api": false, "spring.cloud.gateway.discovery.locator.enabled: false": false} {
		if _, r := readGateway(t, "a.yml", nacos+keys); (r.Err() != nil) != refused {
			t.Errorf("%q: got %v", keys, r.Err())
		}
	}
}
