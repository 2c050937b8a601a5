package springkeys_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
)

func readEureka(t *testing.T, yaml string, environ ...string) (springkeys.EurekaConfig, *springkeys.Reader) {
	t.Helper()
	snapshot, err := configcenter.Parse("application.yml", yaml, environ...)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(snapshot)
	return springkeys.Eureka(r, registry.Instance{Service: "ledger", Host: "127.0.0.1", Port: 8081}), r
}

func TestEurekaReadsASpringFile(t *testing.T) {
	got, r := readEureka(t, `
spring.application.name: ledger
server.port: 8081
eureka:
  client:
    serviceUrl:
      defaultZone: http://ops:s3/cret@localhost:8761/eureka/, http://localhost:8762/eureka,
    registryFetchIntervalSeconds: 5
    healthcheck.enabled: true
  instance:
    hostname: localhost
    prefer-ip-address: true
    instance-id: ${spring.application.name}:${spring.cloud.client.ipAddress}:${spring.application.instance_id:${server.port}}
    appname: books
    lease-renewal-interval-in-seconds: 10
    lease-expiration-duration-in-seconds: 10
    health-check-url-path: /health
    initial-status: starting
    metadataMap: {zone: north, Team.Name: core, unset: ""}
`, "SPRING_CLOUD_CLIENT_IPADDRESS=127.0.0.1")
	want := springkeys.EurekaConfig{
		Enabled: true, Register: true, Fetch: true, Unregister: true, FollowHealth: true, RenewInterval: 5 * time.Second,
		Hosts: []string{"localhost", "localhost"},
		Client: eureka.Settings{
			URLs: []string{"http://ops:s3/cret@localhost:8761/eureka/", "http://localhost:8762/eureka"}, FetchInterval: 5 * time.Second,
			Instance: eureka.InstanceSettings{
				IPAddress: "127.0.0.1", VirtualHost: "ledger", HealthCheck: "/health", RenewInterval: 5 * time.Second, LeaseDuration: 10 * time.Second,
			},
		},
		Instance: registry.Instance{
			ID: "ledger:127.0.0.1:8081", Service: "books", Host: "127.0.0.1", Port: 8081, Status: registry.Starting,
			Zone: "north", Metadata: map[string]string{"zone": "north", "Team.Name": "core"},
		},
	}
	if r.Err() != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, r.Err(), want)
	}
	for _, p := range r.Unread() {
		if strings.HasPrefix(p.Key, "eureka") {
			t.Errorf("%s was not read", p.Key)
		}
	}
}

func TestEurekaAddresses(t *testing.T) {
	for keys, want := range map[string]string{
		"":                                       "127.0.0.1:ledger:8081 http://127.0.0.1:8081",
		"hostname: localhost":                    "localhost:ledger:8081 http://localhost:8081",
		"ip-address: 127.0.0.2":                  "127.0.0.2:ledger:8081 http://127.0.0.2:8081",
		"non-secure-port: 80, secure-port: 1":    "127.0.0.1:ledger:8081 http://127.0.0.1:80",
		"secure-port-enabled: true":              "127.0.0.1:ledger:8081 https://127.0.0.1:8081",
		"securePortEnabled: on, securePort: 443": "127.0.0.1:ledger:8081 https://127.0.0.1:443",
	} {
		c, r := readEureka(t, "eureka.instance: {"+keys+"}")
		if got := c.Instance.ID + " " + c.Instance.URL(); got != want || c.Enabled || r.Err() != nil {
			t.Errorf("%s: %s, enabled %t, %v; want %s", keys, got, c.Enabled, r.Err(), want)
		}
	}
}

func TestEurekaPrefersItsOwnZone(t *testing.T) {
	c, _ := readEureka(t, `
eureka.instance.metadata-map.zone: south
eureka.client:
  region: home
  availability-zones.home: north, south, west
  service-url: {north: "http://localhost:1/eureka", south: "http://localhost:2/eureka"}
`, "EUREKA_CLIENT_SERVICEURL_DEFAULTZONE=http://localhost:3/eureka")
	if want := []string{"http://localhost:2/eureka", "http://localhost:3/eureka", "http://localhost:1/eureka"}; !slices.Equal(c.Client.URLs, want) {
		t.Errorf("got %q, want %q", c.Client.URLs, want)
	}
}

func TestEurekaErrorsNameTheKeyAndNoPassword(t *testing.T) {
	_, r := readEureka(t, "eureka.client.service-url.defaultZone: http://ops:s3,cret@localhost/eureka\neureka.instance.non-secure-port: 70000\n")
	err := r.Err()
	if err == nil {
		t.Fatal("no error")
	}
	for _, want := range []string{"application.yml:1", "defaultZone", "application.yml:2", "non-secure-port"} {
		if text := err.Error(); !strings.Contains(text, want) || strings.Contains(text, "s3") || strings.Contains(text, "cret") {
			t.Errorf("want %q and no password in: %s", want, text)
		}
	}
}

func TestEurekasPagesAreUnderTheContextPath(t *testing.T) {
	const keys = `
server.servlet.context-path: /orders
management.server.base-path: /admin
eureka.instance: {status-page-url-path: /docs, health-check-url-path: /orders/ping}`
	for port, want := range map[string]string{"": "/orders/docs /orders/ping", "9001": "/admin/docs /admin/orders/ping"} {
		self := consulBase
		if self.Metadata = nil; port != "" {
			self.Metadata = map[string]string{"management.port": port}
		}
		s := springkeys.Eureka(readerOfYAML(t, keys), self).Client.Instance
		if got := s.StatusPage + " " + s.HealthCheck; got != want {
			t.Errorf("with the management port %q: got %s, want %s", port, got, want)
		}
	}
}
