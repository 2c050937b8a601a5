// Package proxy_test measures "virga gateway" beside Traefik and nginx, each a
// process of its own in front of nginx. The figures are the CPU time of the proxy's
// process for each request that comes from one of 64 callers.
package proxy_test

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/test/testkit"
)

const path = "/users/get/11"

func TestMain(m *testing.M) {
	rig.Main(m, map[string]func([]string) error{"reverse-proxy": runReverseProxy})
}

// A shape is a kind of traffic, and how each proxy is set up for it.
type shape struct {
	name     string
	upstream string // a URL
	tls      *rig.Certificate
	traced   float64 // the share of requests

	keys        []string // virga's
	filters     []string // if any, virga's route is one of Spring Cloud Gateway's
	middlewares []string // Traefik's

	method, body, want string
	header, tokens     []string
	callers            func(b *testing.B, n int, want string, reqs ...*http.Request) []rig.Caller
}

func (s shape) url(addr string) string {
	if s.tls != nil {
		return "https://" + addr + path
	}
	return "http://" + addr + path
}

// A proxy starts a process that forwards /users/** to the upstream.
type proxy func(*testing.B, shape) (addr string, pid int)

// virga is the real command with nothing else configured: balancer, retries, breaker,
// deadline header and metrics are all on.
func virga(b *testing.B) proxy {
	binary := testkit.BuildVirga(b)
	return func(b *testing.B, s shape) (addr string, pid int) {
		addr = testkit.FreeAddr(b)
		_, port, _ := net.SplitHostPort(addr)
		route := []string{"--zuul.routes.users=/users/**"}
		if s.filters != nil {
			const key = "--spring.cloud.gateway.server.webflux.routes[0]."
			route = []string{key + "uri=lb://users", key + "predicates[0]=Path=/users/**"}
			for _, filter := range s.filters {
				route = append(route, key+"filters"+filter)
			}
		}
		args := slices.Concat([]string{"gateway", "--server.port=" + port, "--users.ribbon.listOfServers=" + s.upstream}, route, s.keys)
		if s.tls != nil {
			args = append(append(args, s.tls.ServerKeys()...), "--virga.client.tls.ca-file="+s.tls.File)
		}
		if s.traced > 0 {
			args = append(args, "--management.otlp.tracing.endpoint="+rig.Collector(b), fmt.Sprint("--management.tracing.sampling.probability=", s.traced))
		}
		return addr, rig.Start(b, exec.CommandContext(b.Context(), binary, args...), s.url(addr))
	}
}

func traefik(flags ...string) proxy {
	return func(b *testing.B, s shape) (addr string, pid int) {
		var names, definitions []string
		for i, middleware := range s.middlewares {
			names, definitions = append(names, fmt.Sprint("m", i)), append(definitions, fmt.Sprintf("m%d: {%s}", i, middleware))
		}
		config := fmt.Sprintf("http:\n  services: {users: {loadBalancer: {servers: [{url: %q}]}}}\n", s.upstream)
		router := `rule: 'PathPrefix("/users")', service: users`
		if names != nil {
			router += ", middlewares: [" + strings.Join(names, ", ") + "]"
			config += "  middlewares: {" + strings.Join(definitions, ", ") + "}\n"
		}
		config += "  routers: {users: {" + router + "}}\n"
		flags := slices.Clone(flags)
		if s.tls != nil {
			config += fmt.Sprintf("tls: {stores: {default: {defaultCertificate: {certFile: %q, keyFile: %q}}}}\n", s.tls.File, s.tls.KeyFile)
			flags = append(flags, "--entryPoints.web.http.tls=true", "--serversTransport.rootCAs="+s.tls.File)
		}
		if s.traced > 0 {
			flags = append(flags, "--tracing.otlp.http.endpoint="+rig.Collector(b), fmt.Sprint("--tracing.sampleRate=", s.traced))
		}
		addr = testkit.FreeAddr(b)
		return addr, rig.Traefik(b, addr, s.url(addr), config, flags...)
	}
}

func nginx(b *testing.B, s shape) (addr string, pid int) {
	return rig.Nginx(b, "upstream users { server "+strings.TrimPrefix(s.upstream, "http://")+"; keepalive 128; keepalive_requests 1000000000; }",
		`location /users/ { proxy_pass http://users; proxy_http_version 1.1; proxy_set_header Connection ""; }`)
}

func reverseProxy(b *testing.B, s shape) (addr string, pid int) {
	addr = testkit.FreeAddr(b)
	return addr, rig.Start(b, rig.Child(b, "reverse-proxy", addr, s.upstream), s.url(addr))
}

func runReverseProxy(args []string) error {
	upstream, err := url.Parse(args[1])
	if err != nil {
		return err
	}
	p := httputil.NewSingleHostReverseProxy(upstream)
	p.Transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	return http.ListenAndServe(args[0], p) //nolint:gosec // as bare as can be
}

func (s shape) measure(b *testing.B, name string, start proxy) {
	b.Run(s.name+"/"+name, func(b *testing.B) {
		addr, pid := start(b, s)
		callers := rig.Connections
		if s.callers != nil {
			callers = s.callers
		}
		req := rig.Request(b, s.method, s.url(addr), s.body, s.header...)
		load := callers(b, 64, cmp.Or(s.want, rig.User), rig.WithTokens(req, s.tokens)...)
		for sent := 0; sent < len(s.tokens); {
			sent += rig.Batch(b, load)
		}
		rig.Measure(b, pid, load)
		rig.ReportMemory(b, pid)
	})
}

// compare measures virga and Traefik on each shape.
func compare(b *testing.B, ours proxy, shapes ...shape) {
	for _, s := range shapes {
		s.measure(b, "virga", ours)
		s.measure(b, "traefik", traefik())
	}
}
