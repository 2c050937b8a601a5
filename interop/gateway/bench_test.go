package gateway

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/interop/internal/spring"
)

// warmUp is how long the JIT compiler has before the measurement.
const warmUp = time.Minute

// BenchmarkGateway reports the CPU time of Spring Cloud Gateway's process, and of virga's, for
// each request that comes over one of 64 connections. They have one file, and take turns.
func BenchmarkGateway(b *testing.B) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":11,"name":"ann"}`)
	}))
	defer backend.Close()
	file := writeConfig(b, quiet+fmt.Sprintf(`
spring.data.redis: {host: 127.0.0.1, port: %d}
spring.cloud.discovery.client.simple.instances.users[0].uri: %s
spring.cloud.gateway.server.webflux:
  trusted-proxies: 127\.0\.0\.1
  forwarded.enabled: false
  routes:
  - {id: users, uri: 'lb://users', predicates: [Path=/users/**], filters: [StripPrefix=1, 'AddRequestHeader=X-Edge,shop', 'AddResponseHeader=X-Served-By,gateway']}
`, testkit.FreePort(b), backend.URL))

	port := testkit.FreePort(b)
	virga := exec.CommandContext(b.Context(), spring.BuildVirga(b), "gateway", "--spring.config.location="+file,
		fmt.Sprint("--server.port=", port), "--logging.level.root=info", "--eureka.client.enabled=false")
	spring.Run(b, virga, "listening")

	for _, g := range []spring.Generation{spring.Boot3, spring.Boot4} {
		b.Run(string(g), func(b *testing.B) {
			cmd := g.Command(b, "app")
			// The tests' options save time at the start, but make the JVM slower afterwards.
			cmd.Args = slices.DeleteFunc(cmd.Args, func(arg string) bool { return strings.HasPrefix(arg, "-XX:") })
			files, err := cmd.StdinPipe()
			if err != nil {
				b.Fatal(err)
			}
			jvm := spring.Run(b, cmd, "ready")
			fmt.Fprintln(files, file)
			const path = "/users/get/11"
			theirs, ours := "http://"+awaitPort(b, jvm, file)+path, fmt.Sprint("http://127.0.0.1:", port, path)
			client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
			defer client.CloseIdleConnections()
			for start := time.Now(); time.Since(start) < warmUp && !b.Failed(); {
				load(b, client, theirs)
			}
			load(b, client, ours)
			java, golang, requests := -cpuTime(b, cmd.Process.Pid), -cpuTime(b, virga.Process.Pid), 0
			for b.Loop() {
				requests += load(b, client, theirs)
				load(b, client, ours)
			}
			java, golang = java+cpuTime(b, cmd.Process.Pid), golang+cpuTime(b, virga.Process.Pid)
			b.ReportMetric(float64(java.Microseconds())/float64(requests), "spring-µs/request")
			b.ReportMetric(float64(golang.Microseconds())/float64(requests), "virga-µs/request")
			b.ReportMetric(float64(golang)/float64(java), "virga/spring")
		})
	}
}

// load sends some requests over each of 64 connections, and returns their number.
func load(b *testing.B, client *http.Client, url string) int {
	const connections, each = 64, 200
	var wg sync.WaitGroup
	for range connections {
		wg.Go(func() {
			req, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
			req.Header.Set("Accept", "application/json")
			for range each {
				if status, body := testkit.Answer(client.Do(req)); status != http.StatusOK {
					b.Error(status, body)
					return
				}
			}
		})
	}
	wg.Wait()
	return connections * each
}

// cpuTime includes that of threads which have ended, as the compiler's do.
func cpuTime(b *testing.B, pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		b.Skip("CPU time is read from /proc, which only Linux has")
	}
	var user, system time.Duration
	if _, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system); err != nil {
		b.Fatal(err)
	}
	return (user + system) * 10 * time.Millisecond // a clock tick
}
