package springkeys

import (
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/lb"
)

func callReader(t *testing.T, name, text string, environ ...string) *Reader {
	t.Helper()
	snapshot, err := configcenter.Parse(name, text, environ...)
	if err != nil {
		t.Fatal(err)
	}
	return NewReader(snapshot)
}

// readCalls also checks that every key was read, and none was bad.
func readCalls(t *testing.T, name, text string, environ ...string) client.Settings {
	t.Helper()
	r := callReader(t, name, text, environ...)
	s := Client(r, nil)
	if err, unread := r.Err(), r.Unread(); err != nil || len(unread) > 0 {
		t.Fatalf("error %v, unread %v", err, unread)
	}
	return s
}

func TestClientDefaults(t *testing.T) {
	got, want := readCalls(t, "a.yml", "").For("stock"), client.Settings{}.For("stock")
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestClientRibbonKeys(t *testing.T) {
	s := readCalls(t, "a.yml", `
ribbon:
  ReadTimeout: 900
  ConnectTimeout: 1s
  MaxAutoRetries: 2
  OkToRetryOnAllOperations: true
  retryableStatusCodes: 500, 429
  IsSecure: true
  eureka.enabled: false
shop-users:
  ribbon:
    listOfServers: 127.0.0.1:1, https://127.0.0.1:2,
    ReadTimeout: 0
    MaxAutoRetriesNextServer: 0
    OkToRetryOnAllOperations: false
    retryableStatusCodes: ""
    IsSecure: false
    MaxConnectionsPerHost: 7
    ConnIdleEvictTimeMilliSeconds: 100
    NFLoadBalancerRuleClassName: com.netflix.loadbalancer.RandomRule
virga:
  lb.services.bare.rule: round-robin
  client:
    hedge.percentile: 99
    retry.backoff: 1s
    services.stock:
      hedge.enabled: true
      retry: {budget-percent: 5, max-backoff: 10}
      max-response-size: 1KB
`, "BILLING_API_RIBBON_READTIMEOUT=70")

	users := s.For("shop-users")
	wantRetry := client.Retry{SameInstance: 2, Backoff: time.Second, MaxBackoff: time.Second, BudgetPercent: 20, BudgetMinimum: 100}
	if len(users.Servers) != 2 || users.ReadTimeout != 24*time.Hour || users.ConnectTimeout != time.Second ||
		!reflect.DeepEqual(*users.Retry, wantRetry) || *users.Secure || users.MaxConnections != 7 ||
		users.IdleTimeout != 100*time.Millisecond || users.Balancer.Rule != lb.Random {
		t.Errorf("shop-users: %+v, retry %+v", users, users.Retry)
	}
	stock := s.For("stock")
	if *stock.Hedge != (client.Hedge{Enabled: true, Percentile: 99}) || stock.MaxResponseBytes != 1024 || !*stock.Secure ||
		stock.Retry.BudgetPercent != 5 || stock.Retry.Backoff != 10*time.Millisecond || !stock.Retry.AllMethods ||
		!reflect.DeepEqual(stock.Retry.Statuses, []int{500, 429}) {
		t.Errorf("stock: %+v, retry %+v", stock, stock.Retry)
	}
	if got := s.For("billing-api").ReadTimeout; got != 70*time.Millisecond {
		t.Errorf("read timeout from the environment = %v", got)
	}
	if got := s.For("bare").Balancer.Rule; got != lb.RoundRobin {
		t.Errorf("rule = %q", got)
	}
	if other := s.For("other"); other.ReadTimeout != 900*time.Millisecond || other.Hedge.Enabled || len(other.Servers) > 0 {
		t.Errorf("other: %+v", other)
	}
}

func TestClientFeignKeys(t *testing.T) {
	const text = `
stock.ribbon.ReadTimeout=1
stock.ribbon.ConnectTimeout=2
PREFIX.circuitbreaker.enabled=false
PREFIX.client.config.default.readTimeout=3
PREFIX.client.config.default.loggerLevel=basic
PREFIX.client.config.default.defaultRequestHeaders.x-team=north
PREFIX.client.config.default.defaultRequestHeaders.Accept=a/b
PREFIX.client.config.users.read-timeout=4
PREFIX.client.config.users.logger-level=NONE
PREFIX.client.config.users.dismiss404=true
PREFIX.client.config.users.followRedirects=false
PREFIX.client.config.users.url=127.0.0.1:9/base
PREFIX.client.config.users.default-request-headers.X-Team[0]=south
PREFIX.client.config.users.default-request-headers.X-Team[1]=east
PREFIX.client.config.users.default-query-parameters.apiKey=k
`
	for _, prefix := range []string{"feign", "spring.cloud.openfeign"} {
		text := strings.ReplaceAll(text, "PREFIX", prefix)
		s := readCalls(t, "a.properties", text)
		if stock := s.For("stock"); stock.ReadTimeout != 3*time.Millisecond || stock.ConnectTimeout != 2*time.Millisecond ||
			!*stock.Log || *stock.Breaker || *stock.Decode404 || stock.Header.Get("X-Team") != "north" {
			t.Errorf("%s: stock: %+v", prefix, stock)
		}
		if users := s.For("users"); users.ReadTimeout != 4*time.Millisecond || *users.Log || !*users.Decode404 ||
			users.URL != "http://127.0.0.1:9/base" || !reflect.DeepEqual(users.Query, url.Values{"apiKey": {"k"}}) ||
			!reflect.DeepEqual(users.Header, http.Header{"X-Team": {"south", "east"}, "Accept": {"a/b"}}) {
			t.Errorf("%s: users: %+v", prefix, users)
		}
		if gateway := GatewayClient(callReader(t, "a.properties", text), nil).For("stock"); gateway.ReadTimeout != time.Millisecond || !*gateway.Breaker {
			t.Errorf("%s: the gateway obeys Feign: %+v", prefix, gateway)
		}
	}
}

func TestClientKeysThatAreNotActedOnStayUnread(t *testing.T) {
	r := callReader(t, "a.properties", `
feign.client.config.users.errorDecoder=com.example.Decoder
zuul.ribbon.eager-load.enabled=true
stock.ribbon.ReadTimeOutMs=5
ribbon.eureka.enabled=false
spring.cloud.loadbalancer.configurations=our-own
`)
	if s := Client(r, nil); r.Err() != nil || len(r.Unread()) != 5 || len(s.Services) != 1 {
		t.Errorf("error %v, unread %v, services %v", r.Err(), r.Unread(), s.Services)
	}
}

func TestClientBadKeysAreNamed(t *testing.T) {
	for _, line := range []string{
		"stock.ribbon.ReadTimeout=soon",
		"ribbon.ConnectTimeout=-5",
		"ribbon.MaxAutoRetries=1000",
		"ribbon.retryableStatusCodes=500,5xx",
		"stock.ribbon.listOfServers=a:1,b:99999",
		"stock.ribbon.listOfServers=http://user:hunter2@a",
		"feign.client.config.stock.url=http://user:hunter2@a",
		"feign.client.config.stock.loggerLevel=LOUD",
		"feign.client.config.stock.defaultRequestHeaders.X-Token=hunter2\\nX: y",
		"virga.client.hedge.percentile=100",
		"virga.client.retry.backoff=48h",
		"virga.client.tls.ca-file=missing.pem",
		"virga.client.services.stock.tls.key-file=key.pem",
	} {
		r := callReader(t, "a.properties", "\n"+line)
		Client(r, nil)
		key, _, _ := strings.Cut(line, "=")
		if err := r.Err(); err == nil || !strings.Contains(err.Error(), "a.properties:2: "+key) ||
			strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: error = %v", line, err)
		}
	}
}
