package springkeys_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
)

var consulBase = registry.Instance{Service: "shop_business", Host: "127.0.0.1", Port: 8001}

func TestConsulKeys(t *testing.T) {
	r := readerOfYAML(t, `
virga.consul: {tls.ca-file: ca.pem, max-watches: 40}
spring.cloud.consul:
  host: consul.example
  port: 8501
  discovery:
    service-name: Shop.Business
    instance-id: shop:a1
    hostname: shop.example
    scheme: https
    deregister: false
    tags: [blue, zone=south]
    metadata: {Team: a, build.id: 00417, weight: 3}
    instance-group: retail
    query-passing: true
    consistency-mode: CONSISTENT
    default-query-tag: blue
    server-list-query-tags: {stock: green, ledger: ""}
    datacenters.stock: dc2
    health-check-path: /health
    health-check-interval: 15s
    health-check-critical-timeout: 3m
    health-check-headers: {X-Probe: [a, b], X-One: c}
    heartbeat: {enabled: true, ttl-value: 2, ttl-unit: m, interval-ratio: 0.5}
    catalog-services-watch-delay: 10
`, "CONSUL_TOKEN=secret")
	want := springkeys.ConsulConfig{
		Enabled: true, Register: true, Host: "consul.example", RenewInterval: time.Minute,
		Client: consul.Settings{
			Agent: consul.Agent{Address: "https://consul.example:8501", Token: "secret", CAFile: "ca.pem"},
			Check: consul.Check{
				TTL: 2 * time.Minute, Path: "/health", Interval: 15 * time.Second, DeregisterAfter: 3 * time.Minute,
				Header: map[string][]string{"X-Probe": {"a", "b"}, "X-One": {"c"}},
			},
			Query:       consul.Query{Tags: []string{"blue"}},
			Queries:     map[string]consul.Query{"stock": {Tags: []string{"green"}, Datacenter: "dc2"}, "ledger": {Tags: []string{}}},
			Consistency: "consistent", MaxWatches: 40,
		},
		Instance: registry.Instance{
			ID: "shop-a1", Service: "Shop-Business", Host: "shop.example", Port: 8001, Secure: true, Zone: "south", Weight: 3,
			Tags:     []string{"blue", "zone=south"},
			Metadata: map[string]string{"Team": "a", "build.id": "00417", "weight": "3", "group": "retail"},
		},
	}
	if got := springkeys.Consul(r, consulBase); !reflect.DeepEqual(got, want) {
		t.Errorf("\ngot  %+v\nwant %+v", got, want)
	}
	wantOnlyUnread(t, r, "spring.cloud.consul.discovery.catalog-services-watch-delay")
}

func TestConsulIsOnWithItsHostAlone(t *testing.T) {
	for text, want := range map[string]bool{
		"a: 1":                                false,
		"spring.cloud.consul.host: localhost": true,
		"spring.cloud.consul: {host: localhost, discovery.enabled: false}": false,
		"spring.cloud.consul: {host: localhost, enabled: false}":           false,
	} {
		r := readerOfYAML(t, text)
		_, kv := springkeys.ConsulKV(r)
		if got := springkeys.Consul(r, consulBase); got.Enabled != want || kv {
			t.Errorf("%s: registry %t, configuration %t", text, got.Enabled, kv)
		}
		wantOnlyUnread(t, r)
	}
}

func TestConsulAddressAndInstanceID(t *testing.T) {
	for keys, want := range map[string]string{
		`host: localhost`:                     "http://localhost:8500 shop-business-8001",
		`host: "::1", path: /consul/`:         "http://[::1]:8500/consul shop-business-8001",
		`host: "127.0.0.1:8600"`:              "http://127.0.0.1:8600 shop-business-8001",
		`host: "https://c.example:443/a"`:     "https://c.example:443/a shop-business-8001",
		`host: c, discovery.hostname: a.test`: "http://c:8500 a-test-shop-business-8001",
		`host: c, discovery: {hostname: a.test, include-hostname-in-instance-id: false}`:         "http://c:8500 shop-business-8001",
		`host: c, discovery: {hostname: a.test, ip-address: 192.0.2.4, prefer-ip-address: true}`: "http://c:8500 192-0-2-4-shop-business-8001",
	} {
		r := readerOfYAML(t, "spring.cloud.consul: {"+keys+"}")
		c := springkeys.Consul(r, consulBase)
		if got := c.Client.Agent.Address + " " + c.Instance.ID; got != want {
			t.Errorf("%s: %s, want %s", keys, got, want)
		}
		wantOnlyUnread(t, r)
	}
}

func TestConsulKVKeys(t *testing.T) {
	local := consulkv.Agent{Address: "http://localhost:8500"}
	for text, want := range map[string]consulkv.Settings{
		`spring.config.import: "consul:"`: {Agent: local},
		`spring.config.import: "file:a.yml,optional:consul:c.example:8600/one;/two/deep"`: {
			Agent: consulkv.Agent{Address: "http://c.example:8600"},
		},
		`spring.cloud.consul.config: {prefix: "", format: key_value}`: {Agent: local, Prefixes: []string{""}, Format: consulkv.KeyValue},
		`spring.cloud.consul.config: {enabled: true, format: yaml, prefixes: [a, b], name: n, defaultContext: apps, profileSeparator: "::",
		    data-key: d, fail-fast: false, acl-token: t, watch: {enabled: false, delay: 1000, wait-time: 55}}`: {
			Agent:  consulkv.Agent{Address: local.Address, Token: "t", WaitTime: 55 * time.Second},
			Format: consulkv.YAML, Prefixes: []string{"a", "b"}, Name: "n", DefaultContext: "apps", ProfileSeparator: "::",
			DataKey: "d", Optional: true, NoWatch: true, WatchDelay: time.Second,
		},
	} {
		r := readerOfYAML(t, strings.ReplaceAll(text, "\t", ""))
		if got, on := springkeys.ConsulKV(r); !on || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: on %t\ngot  %+v\nwant %+v", text, on, got, want)
		}
		wantOnlyUnread(t, r)
	}
}

func TestAConsulImportChoosesTheRegistry(t *testing.T) {
	const eureka = "\neureka.client.service-url.defaultZone: http://e.example/eureka/"
	for text, want := range map[string]string{
		"'consul:c.example:8600'": "http://c.example:8600",
		"'consul:'":               "http://localhost:8500",
		"'consul:c.example:8600'\nspring.cloud.consul.host: other.example": "http://c.example:8600",
		"'consul:c.example'\nspring.cloud.consul.discovery.enabled: false": "",
		"'consul:c.example'" + eureka:                                      "",
		"'consul:c.example'" + eureka + "\neureka.client.enabled: false":   "http://c.example:8500",
	} {
		c := springkeys.Consul(readerOfYAML(t, "spring.config.import: "+text), consulBase)
		if c.Enabled != (want != "") || c.Enabled && c.Client.Agent.Address != want {
			t.Errorf("%s: enabled %t at %s, want %q", text, c.Enabled, c.Client.Agent.Address, want)
		}
	}
}

func TestBadConsulKeysAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		`host: "http://u:hunter2@c"`:                   "app.yml:1: spring.cloud.consul.host",
		`host: "a b"`:                                  "app.yml:1: spring.cloud.consul.host",
		`host: c, port: 0`:                             "app.yml:1: spring.cloud.consul.port",
		`host: c, config.format: toml`:                 "app.yml:1: spring.cloud.consul.config.format",
		`host: c, discovery.health-check-url: /health`: "app.yml:1: spring.cloud.consul.discovery.health-check-url",
		`host: c, discovery.metadata.notes: ` + strings.Repeat("x", 513): `metadata "notes" has 513 bytes`,
	} {
		r := readerOfYAML(t, "spring.cloud.consul: {"+keys+"}")
		springkeys.Consul(r, consulBase)
		springkeys.ConsulKV(r)
		if err := r.Err(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.50s: %v", keys, err)
		}
	}
}

func TestConsulChecksAnEndpointWhereItIsServed(t *testing.T) {
	self := consulBase
	self.Metadata = map[string]string{"management.port": "9001"}
	for path, want := range map[string]int{"/admin/actuator/health": 9001, "/actuator/health": 0, "/ping": 0} {
		r := readerOfYAML(t, "management.server: {port: 9001, base-path: /admin}\nspring.cloud.consul: {host: c, discovery.health-check-path: "+path+"}")
		if got := springkeys.Consul(r, self).Client.Check.Port; got != want {
			t.Errorf("%s is checked on port %d, want %d", path, got, want)
		}
	}
}
