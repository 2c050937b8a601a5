package serverkeys_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/registry/eureka/server"
)

func TestRegistryReadsASpringFile(t *testing.T) {
	snapshot, err := configcenter.Parse("application.yml", `
eureka:
  client.serviceUrl.defaultZone: http://localhost:8761/eureka/
  server: {enableSelfPreservation: false, eviction-interval-timer-in-ms: 4000, renewal-percent-threshold: 0.49, useReadOnlyResponseCache: false}
`)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(snapshot)
	want := server.Settings{
		Peers: []string{"http://localhost:8761/eureka/"}, EvictionInterval: 4 * time.Second, DisableSelfPreservation: true, RenewalThreshold: 0.49,
	}
	if got := serverkeys.Registry(r); !reflect.DeepEqual(got, want) || r.Err() != nil || len(r.Unread()) != 0 {
		t.Errorf("got %+v, %v, with %v unread", got, r.Err(), r.Unread())
	}
}
