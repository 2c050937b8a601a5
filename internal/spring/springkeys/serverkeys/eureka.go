package serverkeys

import (
	"math"
	"time"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry/eureka/server"
)

// Registry reads the registry server's keys. As in Spring, its peers are the
// service URLs of its own client.
func Registry(r *springkeys.Reader) server.Settings {
	const prefix = "eureka.server."
	s := server.Settings{
		Peers:            springkeys.EurekaURLs(r),
		EvictionInterval: springkeys.Or(r, 0, springkeys.Duration(time.Millisecond, time.Millisecond), prefix+"eviction-interval-timer-in-ms"),
		MaxInstances:     springkeys.Or(r, 0, springkeys.Int(1, math.MaxInt32/4), "virga.registry.max-instances"),
	}
	preserve := springkeys.Or(r, true, springkeys.Bool, prefix+"enable-self-preservation")
	if springkeys.Set(r, &s.RenewalThreshold, springkeys.Float(0, 1), prefix+"renewal-percent-threshold") && s.RenewalThreshold == 0 {
		preserve = false // no share of heartbeats is below none
	}
	s.DisableSelfPreservation = !preserve
	if springkeys.Set(r, &s.RefillTime, springkeys.Duration(time.Millisecond, 0), KeyRefillTime) && s.RefillTime == 0 {
		s.RefillTime = -1 // none, since zero means the default
	}
	// These shorten delays that this server does not have.
	r.Accept(prefix+"response-cache-update-interval-ms", prefix+"response-cache-auto-expiration-in-seconds",
		prefix+"use-read-only-response-cache", prefix+"expected-client-renewal-interval-seconds")
	return s
}

// RegistryPage reports whether the registry serves its page.
func RegistryPage(r *springkeys.Reader) bool {
	return springkeys.Or(r, true, springkeys.Bool, "eureka.dashboard.enabled")
}
