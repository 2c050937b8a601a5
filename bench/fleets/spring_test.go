package fleets_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/virga/virga/bench/handler"
	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/test/mockissuer"
)

// route forwards /users/** to url through three filters.
func route(url string) []string {
	const webflux = "--spring.cloud.gateway.server.webflux."
	const first = webflux + "routes[0]."
	return []string{
		"--spring.cloud.discovery.client.simple.instances.users[0].uri=" + url, webflux + `trusted-proxies=127\.0\.0\.1`, webflux + "forwarded.enabled=false",
		first + "id=users", first + "uri=lb://users", first + "predicates[0]=Path=/users/**", first + "filters[0]=StripPrefix=1",
		first + "filters[1]=AddRequestHeader=X-Edge,shop", first + "filters[2]=AddResponseHeader=X-Served-By,gateway",
	}
}

func trusting(c rig.Certificate) string {
	return "--spring.cloud.gateway.server.webflux.httpclient.ssl.trusted-x509-certificates=" + c.File
}

type request struct{ name, method, target, body, want string }

// compare warms up Spring, and then has it and virga take turns at each request, five times.
func compare(b *testing.B, ours, theirs program, tokens []string, requests ...request) {
	loadsOn := func(p program) (loads [][]rig.Caller) {
		for _, r := range requests {
			loads = append(loads, rig.Connections(b, 64, r.want, rig.WithTokens(rig.Request(b, r.method, p.url+r.target, r.body), tokens)...))
		}
		return loads
	}
	theirLoads := loadsOn(theirs)
	warmUp(b, 90*time.Second, theirLoads...)
	ourLoads := loadsOn(ours)
	for range 5 {
		for i, r := range requests {
			for _, side := range []struct {
				name string
				pid  int
				load []rig.Caller
			}{{"virga", ours.pid, ourLoads[i]}, {"spring", theirs.pid, theirLoads[i]}} {
				b.Run(r.name+"/"+side.name, func(b *testing.B) {
					rig.Measure(b, side.pid, side.load)
					rig.ReportMemory(b, side.pid)
				})
			}
		}
	}
}

// BenchmarkSpring reports the CPU time of a process for each request that comes over one of 64 connections.
func BenchmarkSpring(b *testing.B) {
	c, issuer := rig.NewCertificate(b), mockissuer.New(b)
	secure, tokens := append(c.ServerKeys(), rig.CheckedBy(issuer)), rig.Tokens(issuer, 1000)
	b.Run("gateway", func(b *testing.B) {
		keys := route("http://" + rig.Upstream(b))
		compare(b, startGateway(b, keys...), startSpring(b, "gateway", keys...), nil,
			request{"get", http.MethodGet, "/users" + target, "", rig.User}, request{"post", http.MethodPost, "/users/users", rig.User, rig.User})
	})
	b.Run("gateway with TLS and tokens", func(b *testing.B) {
		keys := slices.Concat(route("https://"+rig.SecureUpstream(b, c, false)), secure, []string{trusting(c)})
		compare(b, startGateway(b, keys...), startSpring(b, "gateway", append(keys, untraced)...), tokens,
			request{"get", http.MethodGet, "/users" + target, "", rig.User})
	})
	get := request{"get", http.MethodGet, target, "", rig.User}
	b.Run("controller", func(b *testing.B) {
		few, many := handler.OwnerJSON(2), handler.OwnerJSON(50)
		compare(b, startService(b), startSpring(b, "service"), nil, get, request{"post", http.MethodPost, "/users", rig.User, rig.User},
			request{"validated", http.MethodPost, "/owners", few, few}, request{"validated50", http.MethodPost, "/owners", many, many})
	})
	b.Run("controller with TLS and tokens", func(b *testing.B) {
		compare(b, startService(b, secure...), startSpring(b, "service", append(secure, untraced)...), tokens, get)
	})
}

const untraced = "--management.tracing.enabled=false"
