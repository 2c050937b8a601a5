// Package proxy_test measures "virga gateway" beside Traefik and nginx, each a
// process of its own in front of nginx.
package proxy_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
)

const path = "/users/get/11"

func TestMain(m *testing.M) {
	rig.Main(m, map[string]func([]string) error{"reverse-proxy": runReverseProxy})
}

// A proxy starts a process that forwards /users/** to upstream.
type proxy func(b *testing.B, upstream string) (addr string, pid int)

// virga is the real command with nothing configured but the route: balancer,
// retries, breaker, deadline header and metrics are all on.
func virga(b *testing.B, upstream string) (addr string, pid int) {
	return virgaWith(b, upstream, "--zuul.routes.users=/users/**")
}

// virgaFilters has a route of Spring Cloud Gateway's with three filters. The
// benchmark in interop/gateway gives the same route to the real one.
func virgaFilters(b *testing.B, upstream string) (addr string, pid int) {
	const route = "--spring.cloud.gateway.server.webflux.routes[0]."
	return virgaWith(b, upstream, route+"uri=lb://users", route+"predicates[0]=Path=/users/**", route+"filters[0]=StripPrefix=1",
		route+"filters[1]=AddRequestHeader=X-Edge,shop", route+"filters[2]=AddResponseHeader=X-Served-By,gateway")
}

func virgaWith(b *testing.B, upstream string, route ...string) (addr string, pid int) {
	binary := filepath.Join(b.TempDir(), "virga")
	if output, err := exec.CommandContext(b.Context(), "go", "build", "-C", "../..", "-o", binary, "./cmd/virga").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	addr = rig.FreeAddr(b)
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(b.Context(), binary, append([]string{"gateway", "--server.port=" + port, "--users.ribbon.listOfServers=" + upstream}, route...)...)
	return addr, rig.Start(b, cmd, "http://"+addr+path)
}

// traefik has one route and no middleware, log or metrics, and calls nobody.
func traefik(flags ...string) proxy {
	return func(b *testing.B, upstream string) (addr string, pid int) {
		addr = rig.FreeAddr(b)
		routes := rig.File(b, "routes.yml", fmt.Sprintf(`http:
  routers:
    users: {rule: 'PathPrefix("/users")', service: users}
  services:
    users: {loadBalancer: {servers: [{url: "http://%s"}]}}
`, upstream))
		cmd := exec.CommandContext(b.Context(), rig.Tool(b, "traefik"), append([]string{
			"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
			"--entryPoints.web.address=" + addr, "--providers.file.filename=" + routes,
		}, flags...)...)
		return addr, rig.Start(b, cmd, "http://"+addr+path)
	}
}

func nginx(b *testing.B, upstream string) (addr string, pid int) {
	return rig.Nginx(b, "upstream users { server "+upstream+"; keepalive 128; keepalive_requests 1000000000; }",
		`location /users/ { proxy_pass http://users; proxy_http_version 1.1; proxy_set_header Connection ""; }`)
}

func reverseProxy(b *testing.B, upstream string) (addr string, pid int) {
	addr = rig.FreeAddr(b)
	return addr, rig.Start(b, rig.Child(b, "reverse-proxy", addr, upstream), "http://"+addr+path)
}

func runReverseProxy(args []string) error {
	p := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: args[1]})
	p.Transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	return http.ListenAndServe(args[0], p) //nolint:gosec // as bare as can be
}

// BenchmarkProxy reports the CPU time of the proxy's process for each request
// that comes over one of 64 connections, and the process's memory.
func BenchmarkProxy(b *testing.B) {
	upstream := rig.Upstream(b)
	for _, contender := range []struct {
		name  string
		start proxy
	}{
		{"virga", virga},
		{"virga-filters", virgaFilters},
		{"traefik", traefik()},
		{"traefik-fast", traefik("--experimental.fastProxy=true")},
		{"reverse-proxy", reverseProxy},
		{"nginx", nginx},
	} {
		b.Run(contender.name, func(b *testing.B) {
			addr, pid := contender.start(b, upstream)
			req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, "http://"+addr+path, nil)
			if err != nil {
				b.Fatal(err)
			}
			req.Header.Set("Accept", "application/json")
			rig.Measure(b, pid, rig.Connections(b, 64, req, rig.User))
			rig.ReportMemory(b, pid)
		})
	}
}

// BenchmarkShapes is BenchmarkProxy for other kinds of request and answer.
func BenchmarkShapes(b *testing.B) {
	small, large := rig.Upstream(b), strings.Repeat("x", 100_000)
	files, _ := rig.Nginx(b, "", "location / { root "+filepath.Dir(rig.File(b, "large", large))+"; try_files /large =404; }")
	for _, shape := range []struct {
		name, upstream, method, body, want string
		header                             http.Header
	}{
		{"post", small, http.MethodPost, rig.User, rig.User, nil},
		{"chunked_answer", rig.ChunkingUpstream(b), http.MethodGet, "", rig.User, nil},
		{"100_KB_answer", files, http.MethodGet, "", large, nil},
		{"served_by_net-http", small, http.MethodGet, "", rig.User, http.Header{"Pragma": {"no-cache"}}},
	} {
		for _, contender := range []struct {
			name  string
			start proxy
		}{{"virga", virga}, {"traefik", traefik()}} {
			b.Run(shape.name+"/"+contender.name, func(b *testing.B) {
				addr, pid := contender.start(b, shape.upstream)
				req, err := http.NewRequestWithContext(b.Context(), shape.method, "http://"+addr+path, strings.NewReader(shape.body))
				if err != nil {
					b.Fatal(err)
				}
				req.Header = shape.header
				rig.Measure(b, pid, rig.Connections(b, 64, req, shape.want))
			})
		}
	}
}
