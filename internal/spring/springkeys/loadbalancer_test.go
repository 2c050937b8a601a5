package springkeys

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

func TestLoadBalancerRetriesFillRibbonsSettings(t *testing.T) {
	s := readCalls(t, "a.yml", `
ribbon: {MaxAutoRetries: 9, OkToRetryOnAllOperations: true}
users.ribbon.MaxAutoRetries: 4
spring.cloud.loadbalancer:
  retry: {maxRetriesOnSameServiceInstance: 1, retryable-status-codes: [500, 429], avoid-previous-instance: true}
  cache: {ttl: 5s, enabled: false}
  eager-load.clients: [stock, users]
  clients:
    stock.retry:
      retry-on-all-operations: false
      backoff: {enabled: true, min-backoff: 1s}
    off.retry.enabled: false
`, "SPRING_CLOUD_LOADBALANCER_CLIENTS_STOCK_RETRY_MAXRETRIESONNEXTSERVICEINSTANCE=3")
	stock := s.For("stock").Retry
	if stock.SameInstance != 1 || stock.NextInstance != 3 || stock.AllMethods || !slices.Equal(stock.Statuses, []int{500, 429}) ||
		stock.Backoff != time.Second || stock.MaxBackoff != time.Second {
		t.Errorf("stock: %+v", stock)
	}
	if users := s.For("users").Retry; users.SameInstance != 4 || !users.AllMethods || users.Backoff != client.DefaultRetry().Backoff {
		t.Errorf("users: %+v", users)
	}
	if n := s.For("off").Retry.Attempts(); n != 1 {
		t.Errorf("with retries off: %d attempts", n)
	}
}

func TestLoadBalancerConfigurations(t *testing.T) {
	s := readCalls(t, "a.yml", `
spring.cloud.loadbalancer:
  zone: east
  configurations: health-check
  hint.hinted: blue
  health-check:
    path: {default: ping, exempt: "", deep: "/ready?all"}
    interval: 3s
  clients:
    deep.health-check: {port: 9001, refetch-instances: true, repeat-health-check: false, refetch-instances-interval: 7s}
    zoned.configurations: Zone-Preference
    weighted.configurations: weighted
    same.configurations: same-instance-preference
    few: {configurations: subset, subset.size: 3}
    sticky: {configurations: request-based-sticky-session, sticky-session.add-service-instance-cookie: true}
`)
	type settings struct {
		lb.Settings
		client.Affinity
		client.HealthCheck
	}
	ping := client.HealthCheck{Path: "/ping", Interval: 3 * time.Second}
	for name, want := range map[string]settings{
		"other":    {HealthCheck: ping},
		"exempt":   {},
		"deep":     {HealthCheck: client.HealthCheck{Path: "/ready?all", Port: 9001, Interval: 7 * time.Second}},
		"hinted":   {HealthCheck: ping, Affinity: client.Affinity{Hint: "blue", HintHeader: "X-SC-LB-Hint"}},
		"zoned":    {Settings: lb.Settings{Zone: "east"}},
		"weighted": {Settings: lb.Settings{Rule: lb.RoundRobin}},
		"same":     {Settings: lb.Settings{Rule: lb.SameInstance}},
		"few":      {Settings: lb.Settings{Subset: lb.Subset{Size: 3}}},
		"sticky":   {Affinity: client.Affinity{Cookie: "sc-lb-instance-id", SendCookie: "sc-lb-instance-id"}},
	} {
		own := s.For(name)
		if got := (settings{*own.Balancer, *own.Affinity, *own.HealthCheck}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestSimpleInstances(t *testing.T) {
	s := readCalls(t, "a.yml", `
spring.cloud.discovery.client.simple.instances:
  user-center:
    - uri: https://a
      instance-id: first
      metadata: {zone: east, weight: 3}
    - {host: b, port: 81, service-id: other}
    - {host: "::1", secure: true}
    - {uri: "http://c:80", secure: true}
`, "SPRING_CLOUD_DISCOVERY_CLIENT_SIMPLE_INSTANCES_STOCK_0_URI=http://d:82")
	for name, want := range map[string][]registry.Instance{
		"user-center": {
			{ID: "first", Host: "a", Port: 443, Secure: true, Zone: "east", Weight: 3, Metadata: map[string]string{"zone": "east", "weight": "3"}},
			{ID: "b:81", Host: "b", Port: 81},
			{ID: "[::1]:443", Host: "::1", Port: 443, Secure: true},
			{ID: "c:80", Host: "c", Port: 80, Secure: true},
		},
		"stock": {{ID: "d:82", Host: "d", Port: 82}},
	} {
		if got := s.For(name); !slices.EqualFunc(got.Instances, want, registry.Instance.Equal) || !got.DiscoveryFirst {
			t.Errorf("%s: got %+v", name, got.Instances)
		}
	}
}

func TestAListOfInstancesComesWholeFromOneSource(t *testing.T) {
	const list = simpleClient + "instances.stock"
	r := callReader(t, "a.properties", list+"[0].uri=http://a\n"+list+"[0].metadata.zone=east\n"+list+"[1].uri=http://b\n#---\n"+list+"[0].uri=http://c")
	if got := Client(r, nil).For("stock").Instances; r.Err() != nil || len(got) != 1 || got[0].Host != "c" || got[0].Zone != "" {
		t.Errorf("got %+v, %v", got, r.Err())
	}
}

func TestFeignCompressionAndRedirects(t *testing.T) {
	s := readCalls(t, "a.yml", `
spring.cloud.openfeign:
  compression: {request: {enabled: true, mime-types: text/csv}, response.enabled: true}
  httpclient.follow-redirects: false
  client.config.stock.follow-redirects: true
`)
	want := client.Compression{Responses: true, Requests: true, MinBytes: 2048, MediaTypes: []string{"text/csv"}}
	if stock := s.For("stock"); !reflect.DeepEqual(*stock.Compression, want) || stock.Redirects != client.RedirectsToAnyHost || s.For("other").Redirects != client.NoRedirects {
		t.Errorf("got %+v, redirects %v", stock.Compression, stock.Redirects)
	}
}

func TestBadLoadBalancerKeysAreNamed(t *testing.T) {
	for _, line := range []string{
		loadBalancer + "clients.stock.retry.max-retries-on-same-service-instance=-1",
		loadBalancer + "retry.retryable-status-codes=200",
		loadBalancer + "hint-header-name=a b",
		loadBalancer + "health-check.path.default=/%zz",
		loadBalancer + "health-check.interval=0",
		simpleClient + "instances.stock[0].uri=lb://stock",
		simpleClient + "instances.stock[0].port=80",
	} {
		r := callReader(t, "a.properties", line)
		Client(r, nil)
		key, _, _ := strings.Cut(line, "=")
		if key, _, _ = strings.Cut(key, "["); r.Err() == nil || !strings.Contains(r.Err().Error(), key) {
			t.Errorf("%s: %v", line, r.Err())
		}
	}
}
