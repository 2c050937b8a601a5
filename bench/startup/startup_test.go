// Package startup_test measures how soon virga's programs listen, and what they
// hold when idle.
package startup_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/platform/proc"
)

func BenchmarkStart(b *testing.B) {
	bin := b.TempDir()
	if out, err := exec.Command("go", "build", "-C", "../..", "-o", bin, "./cmd/virga", "./examples/shop-business").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, line := range []string{"shop-business", "virga registry", "virga gateway"} {
		b.Run(line, func(b *testing.B) {
			words := strings.Fields(line)
			for b.Loop() {
				cmd := exec.Command(filepath.Join(bin, words[0]), append(words[1:], proc.JSONLog, "--server.port=0")...)
				p, err := proc.Start(b.Context(), line, cmd, nil)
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
