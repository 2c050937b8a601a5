package proxy_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/internal/test/redistest"
)

// BenchmarkProxy has the ways in which a gateway is deployed. Traefik checks no token.
func BenchmarkProxy(b *testing.B) {
	ours, c, issuer := virga(b), rig.NewCertificate(b), mockissuer.New(b)
	plain := shape{name: "plain", upstream: "http://" + rig.Upstream(b)}
	compare(b, ours, plain)
	plain.measure(b, "traefik-fast", traefik("--experimental.fastProxy=true"))
	plain.measure(b, "reverse-proxy", reverseProxy)
	plain.measure(b, "nginx", nginx)
	compare(b, ours,
		shape{name: "TLS and a token", upstream: plain.upstream, tls: &c, keys: []string{rig.CheckedBy(issuer)}, tokens: rig.Tokens(issuer, 1)},
		shape{name: "TLS on both hops", upstream: "https://" + rig.SecureUpstream(b, c, false), tls: &c},
		shape{name: "HTTP2 from clients", upstream: plain.upstream, tls: &c, callers: rig.Streams},
	)
}

// serving starts an nginx that answers every request with a JSON text.
func serving(b *testing.B, text string) (url string) {
	addr, _ := rig.Nginx(b, "", "default_type application/json; etag off; location / { root "+filepath.Dir(rig.File(b, "text", text))+"; try_files /text =404; }")
	return "http://" + addr
}

// orders returns JSON of about the given size.
func orders(size int) string {
	text, r := new(strings.Builder), rand.New(rand.NewPCG(1, 2))
	for text.Len() < size {
		fmt.Fprintf(text, `,{"id":%d,"customer":"%x","total":%.2f,"status":"PAID"}`, r.IntN(1e6), r.Uint32(), 100*r.Float64())
	}
	return "[" + text.String()[1:] + "]"
}

// BenchmarkShapes has other kinds of request and answer.
func BenchmarkShapes(b *testing.B) {
	small, large, c := "http://"+rig.Upstream(b), orders(100_000), rig.NewCertificate(b)
	compare(b, virga(b),
		shape{name: "post", upstream: small, method: http.MethodPost, body: rig.User},
		shape{name: "chunked answer", upstream: "http://" + rig.ChunkingUpstream(b)},
		shape{name: "100 KB answer", upstream: serving(b, large), want: large},
		shape{name: "100 KB answer over TLS", upstream: serving(b, large), want: large, tls: &c},
		shape{name: "served by net-http", upstream: small, header: []string{"Pragma", "no-cache"}},
		shape{name: "new TLS connections", upstream: small, tls: &c, callers: rig.Handshakes},
	)
}

// BenchmarkFeatures turns on one feature at a time, and Traefik's equivalent if it has one.
func BenchmarkFeatures(b *testing.B) {
	ours, small, issuer := virga(b), "http://"+rig.Upstream(b), mockissuer.New(b)
	b.Run("filters", func(b *testing.B) {
		for _, n := range []int{3, 30} {
			s := shape{name: fmt.Sprint(n), upstream: small, filters: []string{"[0]=StripPrefix=1"}, middlewares: []string{"stripPrefix: {prefixes: [/users]}"}}
			for i := 1; i < n; i++ {
				side := []string{"Response", "Request"}[i%2]
				s.filters = append(s.filters, fmt.Sprintf("[%d]=Add%sHeader=X-Note%[1]d,shop", i, side))
				s.middlewares = append(s.middlewares, fmt.Sprintf("headers: {custom%sHeaders: {X-Note%d: shop}}", side, i))
			}
			compare(b, ours, s)
		}
	})
	b.Run("tokens", func(b *testing.B) {
		tokens := rig.Tokens(issuer, 10_000)
		for _, n := range []int{1000, len(tokens)} {
			compare(b, ours, shape{name: fmt.Sprint(n), upstream: small, keys: []string{rig.CheckedBy(issuer)}, tokens: tokens[:n]})
		}
	})
	b.Run("tracing", func(b *testing.B) {
		for _, share := range []float64{0.1, 1} {
			compare(b, ours, shape{name: fmt.Sprint(100*share, "%"), upstream: small, traced: share})
		}
	})
	b.Run("gzip", func(b *testing.B) {
		for _, kilobytes := range []int{3, 30} {
			text := orders(1000 * kilobytes)
			compare(b, ours, shape{
				name: fmt.Sprint(kilobytes, " KB"), upstream: serving(b, text), want: text, header: []string{"Accept-Encoding", "gzip"},
				keys: []string{"--server.compression.enabled=true"}, middlewares: []string{"compress: {encodings: [gzip]}"},
			})
		}
	})
	b.Run("limiter", func(b *testing.B) {
		const args = "[0].args."
		redis := redistest.Start(b)
		compare(b, ours, shape{
			name: "Redis", upstream: small,
			keys: []string{"--spring.data.redis.host=127.0.0.1", fmt.Sprint("--spring.data.redis.port=", redis.Port), "--virga.gateway.key-resolvers.default=address"},
			filters: []string{
				"[0].name=RequestRateLimiter", args + "redis-rate-limiter.replenishRate=1000000", args + "redis-rate-limiter.burstCapacity=1000000",
			},
			middlewares: []string{fmt.Sprintf("rateLimit: {average: 1000000, burst: 1000000, redis: {endpoints: [%q]}}", redis.Addr())},
		})
	})
}
