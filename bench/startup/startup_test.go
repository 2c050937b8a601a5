// Package startup_test measures how soon virga's programs listen, and what they
// hold when idle.
package startup_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/platform/proc"
)

func routes(n int) string {
	var list, services strings.Builder
	for i := range n {
		fmt.Fprintf(&list, "- {id: r%d, uri: 'lb://shop%[1]d', predicates: [Path=/r%[1]d/**], filters: [StripPrefix=1, 'AddRequestHeader=X-Edge,shop']}\n", i)
		fmt.Fprintf(&services, "shop%d.ribbon: {listOfServers: '127.0.0.1:1', ReadTimeout: 3000}\n", i)
	}
	return "spring.cloud.gateway.server.webflux.routes:\n" + list.String() + services.String()
}

func BenchmarkStart(b *testing.B) {
	bin := b.TempDir()
	if out, err := exec.Command("go", "build", "-C", "../..", "-o", bin, "./cmd/virga", "./examples/shop-business").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, c := range []struct {
		line   string
		routes int // each with two filters, an instance and a timeout
	}{{"shop-business", 0}, {"virga registry", 0}, {"virga gateway", 0}, {"virga gateway", 1000}, {"virga gateway", 10_000}} {
		name, words := c.line, strings.Fields(c.line)
		if c.routes > 0 {
			name, words = fmt.Sprint(name, "/routes=", c.routes), append(words, "--spring.config.location="+rig.File(b, "routes.yml", routes(c.routes)))
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cmd := exec.Command(filepath.Join(bin, words[0]), append(words[1:], proc.JSONLog, "--server.port=0")...)
				p, err := proc.Start(b.Context(), name, cmd, nil)
				if err != nil {
					b.Fatal(err)
				}
				b.StopTimer()
				rig.ReportMemory(b, p.Pid())
				p.Kill()
				b.StartTimer()
			}
		})
	}
}
