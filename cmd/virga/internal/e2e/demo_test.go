package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
)

// The figures are Spring Cloud's for "original". A busy machine can only make
// an event later, so the test holds their order and that none comes early.
func TestTheTimeoutExperiment(t *testing.T) {
	const scale = 0.3
	type figure struct {
		event string
		ms    float64
	}
	want := map[string]map[string][]figure{
		"original": {
			"shop-business":    {{"start", 0}, {"fallback", 3000}, {"end", 3000}},
			"shop-user-center": {{"start", 0}, {"start", 4000}, {"end", 5300}, {"end", 9300}},
		},
		"default": {
			"shop-business":    {{"start", 0}, {"fallback", 3000}, {"end", 3000}},
			"shop-user-center": {{"start", 0}, {"cancelled", 3000}},
		},
		"tuned": {
			"shop-business":    {{"start", 0}, {"end", 1200}},
			"shop-user-center": {{"start", 0}, {"cancelled", 1200}, {"start", 1200}, {"end", 1200}},
		},
	}
	check := func(t *testing.T, keys ...string) {
		stdout, stderr, code := run(t, "virga demo", append(keys, "--json", "--scale", fmt.Sprint(scale))...)
		var got struct {
			Scenarios []struct {
				Name   string
				Events []struct {
					Ms             float64
					Service, Event string
				}
			}
		}
		if err := json.Unmarshal([]byte(stdout), &got); err != nil || code != 0 || stderr != "" || len(got.Scenarios) != len(want) {
			t.Fatalf("exit %d, %v\n%s%s", code, err, stdout, stderr)
		}
		for _, s := range got.Scenarios {
			left := map[string][]figure{}
			for service, figures := range want[s.Name] {
				left[service] = slices.Clone(figures)
			}
			for _, e := range s.Events {
				// Events due at the same moment, in two processes, come in either order.
				due := left[e.Service]
				i := slices.IndexFunc(due, func(f figure) bool { return f.event == e.Event && f.ms == due[0].ms })
				if i < 0 || e.Ms < due[i].ms*scale-2 {
					t.Fatalf("%s: unexpected %+v in %+v", s.Name, e, s.Events)
				}
				left[e.Service] = slices.Delete(due, i, i+1)
			}
			for service, figures := range left {
				if len(figures) > 0 {
					t.Errorf("%s: %s lacks %v in %+v", s.Name, service, figures, s.Events)
				}
			}
		}
	}
	t.Run("embedded registry", func(t *testing.T) { check(t) })
	t.Run("Consul", func(t *testing.T) {
		agent := consultest.Start(t, consultest.Options{})
		check(t, "--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", agent.Port))
	})
}

func TestDemoIgnoresItsFolderAndEndsWithTheTable(t *testing.T) {
	cmd := command(t, "virga demo --scale 0.1 --hystrix.no-such-key=1")
	if err := os.WriteFile(filepath.Join(cmd.Dir, "application.yml"), []byte("not: [yaml"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := cmd.CombinedOutput()
	for _, want := range []string{"== tuned ==", "░", "the caller left", "original  fallback", "hystrix.no-such-key"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("%v; want %q in:\n%s", err, want, out)
		}
	}
}

// marked returns the command lines of the processes that have mark in theirs.
func marked(t *testing.T, mark string) (found []string) {
	if runtime.GOOS != "linux" {
		t.Skip("processes are listed through /proc")
	}
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, err := os.ReadFile(path); err == nil && strings.Contains(string(line), mark) {
			found = append(found, string(line))
		}
	}
	return found
}

func TestDemoLeavesNoProcessBehind(t *testing.T) {
	children := filepath.Join(bin, "virga") + "\x00child"
	for signal, code := range map[os.Signal]int{os.Interrupt: 130, os.Kill: -1} {
		cmd := command(t, "virga demo")
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Process.Kill() })
		for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), " ms "); {
			continue
		}
		if n := len(marked(t, children)); n != 3 {
			t.Fatalf("%d children run, want the registry and two services", n)
		}
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != code {
			t.Errorf("after %v: %v, want exit status %d", signal, cmd.ProcessState, code)
		}
		testkit.Eventually(t, "the children to end", func() bool { return len(marked(t, children)) == 0 })
	}
}

func TestDemoFailsInOneLine(t *testing.T) {
	taken := testkit.Listen(t).Addr().String()
	_, port, _ := strings.Cut(taken, ":")
	for arg, want := range map[string]string{
		"--server.port=" + port:                        "shop-business: " + taken + " is in use",
		"--shop-user-center.ribbon.ReadTimeout=banana": `shop-user-center.ribbon.ReadTimeout: "banana"`,
		fmt.Sprintf("--eureka.client.service-url.defaultZone=http://127.0.0.1:%d/eureka", testkit.FreePort(t)): "cannot register",
	} {
		stdout, stderr, code := run(t, "virga demo", arg)
		if code != 1 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d with %q and %q, want one line with %q", arg, code, stdout, stderr, want)
		}
		if left := marked(t, filepath.Join(bin, "virga")+"\x00child"); len(left) > 0 {
			t.Errorf("%s left %q running", arg, left)
		}
	}
}

func TestMistakesInTheCommandLineExitWithTwo(t *testing.T) {
	for _, line := range []string{"virga dmeo", "virga demo --jsno", "virga demo --scale 0", "virga demo now", "virga config nonsense"} {
		if _, stderr, code := run(t, line); code != 2 || !strings.Contains(stderr, "--help") {
			t.Errorf("%s: exit %d with %q", line, code, stderr)
		}
	}
}
