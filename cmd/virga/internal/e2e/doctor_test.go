package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"

	"github.com/virga/virga/internal/test/testkit"
)

func TestRunningProgramsLogWhatTheDoctorFinds(t *testing.T) {
	const timeout = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 3000\n"
	for program, c := range map[string]struct{ atStart, added string }{
		"shop-business": {timeout + "shop-user-center.ribbon: {ReadTimeout: 4000, ConnectTimeout: 3000}\n", "ribbon.MaxAutoRetrys: 1\n"},
		"virga gateway": {timeout + "ribbon.ReadTimeout: 4000\nzuul.routes.shop: /shop/**\n", "zuul.routes.vip: /shop/vip/**\n"},
	} {
		t.Run(program, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "application.yml")
			diagnose := func(yaml string, want int) (findings []struct{ Message string }) {
				t.Helper()
				if err := renameio.WriteFile(file, []byte(yaml), 0o600); err != nil {
					t.Fatal(err)
				}
				stdout, stderr, code := run(t, "virga doctor --json", file)
				var report struct{ Findings []struct{ Message string } }
				if err := json.Unmarshal([]byte(stdout), &report); err != nil || code != 1 || len(report.Findings) != want {
					t.Fatalf("exit %d, %v\n%s%s", code, err, stdout, stderr)
				}
				return report.Findings
			}
			if first := diagnose(c.atStart, 1); !strings.Contains(first[0].Message, "can never fire") {
				t.Errorf("got %v", first)
			}
			running := start(t, program, "--spring.config.location="+file)
			findings := diagnose(c.atStart+c.added, 2)
			for _, f := range findings {
				testkit.Eventually(t, f.Message, func() bool { return running.logged(f.Message) > 0 })
			}
			if n := running.logged("can never fire"); n != 1 {
				t.Errorf("a finding that did not change was logged %d times", n)
			}
		})
	}
}

func TestDoctorExitsZeroOnWarnings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "application.yml")
	if err := renameio.WriteFile(file, []byte("server.prot: 1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if stdout, stderr, code := run(t, "virga doctor", file); code != 0 || !strings.Contains(stdout, "write server.port") {
		t.Errorf("exit %d\n%s%s", code, stdout, stderr)
	}
}
