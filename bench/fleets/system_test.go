package fleets_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/internal/test/testkit"
)

const (
	sampled = 0.1 // the share of requests that are traced
	maxP99  = 50 * time.Millisecond
	step    = 4 * time.Second // how long each rate is tried
)

// BenchmarkSystem finds the highest rate at which a gateway, a service and the service behind
// it keep p99 under maxP99. Each hop has TLS and tracing, and checks the token, except Traefik.
func BenchmarkSystem(b *testing.B) {
	c, issuer := rig.NewCertificate(b), mockissuer.New(b)
	tokens := rig.Tokens(issuer, 1000)
	keys := func(b *testing.B, more ...string) []string {
		return slices.Concat(c.ServerKeys(), more, []string{
			rig.CheckedBy(issuer), "--management.otlp.tracing.endpoint=" + rig.Collector(b), fmt.Sprint("--management.tracing.sampling.probability=", sampled),
		})
	}
	bundle := []string{"--spring.ssl.bundle.pem.shop.truststore.certificate=" + c.File, "--spring.http.client.ssl.bundle=shop"}
	b.Run("virga", func(b *testing.B) {
		back := startService(b, keys(b)...)
		front := startService(b, keys(b, append(bundle, "--users.ribbon.listOfServers="+back.url, "--virga.client.services.users.oauth2.relay=true")...)...)
		findRate(b, tokens, 3*time.Second, startGateway(b, keys(b, append(route(front.url), trusting(c))...)...), front, back)
	})
	b.Run("traefik and kratos", func(b *testing.B) {
		key, _ := x509.MarshalPKIXPublicKey(issuer.PublicKey())
		kratos := func(next string) program {
			addr := testkit.FreeAddr(b)
			cmd := rig.Child(b, "kratos", addr, next, rig.Collector(b), c.File, c.KeyFile, base64.StdEncoding.EncodeToString(key))
			return program{"https://" + addr, rig.Start(b, cmd, "https://"+addr+target)}
		}
		back, addr := kratos(""), testkit.FreeAddr(b)
		front := kratos(back.url)
		// Traefik's HTTP/1.1 costs it less than its HTTP/2.
		pid := rig.Traefik(b, addr, "https://"+addr+"/users"+target, fmt.Sprintf(`
tls: {stores: {default: {defaultCertificate: {certFile: %q, keyFile: %q}}}}
http:
  routers: {users: {rule: 'PathPrefix("/users")', service: users, middlewares: [strip, headers], tls: {}}}
  middlewares:
    strip: {stripPrefix: {prefixes: [/users]}}
    headers: {headers: {customRequestHeaders: {X-Edge: shop}, customResponseHeaders: {X-Served-By: gateway}}}
  services: {users: {loadBalancer: {servers: [{url: %q}], serversTransport: shop}}}
  serversTransports: {shop: {rootCAs: [%[1]q], disableHTTP2: true, maxIdleConnsPerHost: 1024}}
`, c.File, c.KeyFile, front.url), "--tracing.otlp.http.endpoint="+rig.Collector(b), fmt.Sprint("--tracing.sampleRate=", sampled))
		findRate(b, tokens, 3*time.Second, program{"https://" + addr, pid}, front, back)
	})
	b.Run("spring", func(b *testing.B) {
		back := startSpring(b, "service", keys(b)...)
		front := startSpring(b, "service", keys(b, append(bundle, "--next="+back.url)...)...)
		findRate(b, tokens, 5*time.Minute, startSpring(b, "gateway", keys(b, append(route(front.url), trusting(c))...)...), front, back)
	})
}

// findRate raises the rate by half until p99 is too high, and then bisects to within 6%.
// The first program is the gateway.
func findRate(b *testing.B, tokens []string, warming time.Duration, programs ...program) {
	connect := func(n int) []rig.Caller {
		return rig.Connections(b, n, rig.User, rig.WithTokens(rig.Request(b, http.MethodGet, programs[0].url+"/users"+target, ""), tokens)...)
	}
	warmUp(b, warming, connect(8))
	callers := connect(256)
	rig.Batch(b, callers)
	sustains := func(rate float64) bool {
		for range 2 { // one stall of the machine must not end the search
			if isQuick(b, callers, rate) {
				return true
			}
		}
		return false
	}
	low, high := 0.0, 200.0
	for b.Loop() {
		for ; high < 1e6 && sustains(high); high *= 1.5 {
			low = high
		}
		for low > 0 && high > 1.06*low {
			if middle := math.Sqrt(low * high); sustains(middle) {
				low = middle
			} else {
				high = middle
			}
		}
	}
	b.ReportMetric(low, "requests/s")
	var pids []int
	for _, p := range programs {
		pids = append(pids, p.pid)
	}
	rig.ReportMemory(b, pids...)
}

// isQuick sends requests at a fixed rate, whether or not the earlier ones were answered. It
// reports whether 99% succeeded within maxP99 of the time at which they were due.
func isQuick(b *testing.B, callers []rig.Caller, rate float64) bool {
	total := int64(rate * step.Seconds())
	queue := make(chan time.Time, total)
	var late atomic.Int64
	var wg sync.WaitGroup
	for _, call := range callers {
		wg.Go(func() {
			for due := range queue {
				if call(b.Context()) != nil || time.Since(due) > maxP99 {
					late.Add(1)
				}
			}
		})
	}
	for i, start := int64(0), time.Now(); i < total && late.Load() <= total/100; i++ {
		due := start.Add(time.Duration(float64(i) / rate * float64(time.Second)))
		time.Sleep(time.Until(due))
		queue <- due
	}
	close(queue)
	wg.Wait()
	return late.Load() <= total/100
}
