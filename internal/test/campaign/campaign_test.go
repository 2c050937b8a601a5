//go:build linux

package main

import (
	"bufio"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) {
	runIfChild()
	if len(os.Args) > 1 && os.Args[1] == "--registry" {
		main()
	}
	testkit.Main(m)
}

// The short run has each kind of fault and each part at least once. A busy
// machine must not fail it, so it leaves the bounds on time to the full run: the
// fleet has a minute to agree, no GET hurries, and a fallback is only logged.
// Eureka's run uses TLS and Consul's plain HTTP, so that each transport has one.
func TestShortCampaign(t *testing.T) {
	testkit.Slow(t, "runs a fleet of processes")
	for _, name := range []string{eureka, consul} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(consul); err != nil && name == consul && os.Getenv("CI") == "" {
				t.Skip("consul is not on PATH")
			}
			t.Setenv("TMPDIR", t.TempDir())
			o := options{registry: name, plain: name == consul, seed: 1, transfer: time.Second, hold: 1500 * time.Millisecond, settle: time.Minute, progress: t.Output(), only: []string{
				"restart gateway", "kill shop-business", "freeze shop-user-center", "restart shop-user-center", "kill registry",
				"kill config-server", "slow bus", "black-hole link to shop-business", "cut link to config-server", "push a bad value",
			}}
			if name == consul {
				o.keys = []string{"--spring.cloud.consul.discovery.health-check-timeout=30s"}
			}
			r, err := run(t.Context(), o)
			if r == nil {
				t.Fatal(err)
			} else if err == nil {
				r.print(t.Output())
				if all := r.count(r.records[1:]...); all.steps != len(o.only) || all.gets == 0 || all.posts == all.unacknowledged {
					t.Errorf("%d steps with %v", all.steps, all)
				}
				for _, k := range kinds {
					if right, _, _ := r.countKind(k); right == 0 {
						t.Errorf("no %s went right", k)
					}
				}
			}
			if err != nil || slices.ContainsFunc(r.violations, func(v violation) bool { return v.check != degradedGet }) {
				log, _ := os.ReadFile(r.log)
				t.Errorf("error %v, violations %v; the end of the log:\n%s", err, r.violations, log[max(0, len(log)-60_000):])
			}
		})
	}
}

// runningIn counts the processes whose folder is below dir.
func runningIn(dir string) (n int) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir) {
			n++
		}
	}
	return n
}

func TestNoProcessOutlivesTheCampaign(t *testing.T) {
	testkit.Slow(t, "runs a fleet of processes")
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			dir := t.TempDir()
			cmd := exec.CommandContext(t.Context(), os.Args[0], "--registry", eureka, "--only", "freeze bus", "--hold", "10m", "--transfer", "1s")
			cmd.Env = append(os.Environ(), "TMPDIR="+dir)
			output, err := cmd.StderrPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			if line, _ := bufio.NewReader(output).ReadString(':'); !strings.Contains(line, "freeze bus") {
				t.Fatalf("it began with %q", line)
			}
			if n := runningIn(dir); n != 13 {
				t.Errorf("%d processes run", n)
			}
			if err := cmd.Process.Signal(sig); err != nil {
				t.Fatal(err)
			}
			if cmd.Wait() == nil {
				t.Error("an unfinished campaign exited 0")
			}
			testkit.Eventually(t, "every process to end", func() bool { return runningIn(dir) == 0 })
		})
	}
}

func TestTheSeedDecidesTheRound(t *testing.T) {
	describe := func(seed uint64) (steps []any) {
		for _, s := range round(options{registry: eureka, hold: time.Second}, rand.New(rand.NewPCG(seed, 0))) {
			steps = append(steps, [...]any{s.name, s.hold, s.index, s.moved})
		}
		return steps
	}
	if one := describe(1); len(one) != len(catalogue()) || !slices.Equal(one, describe(1)) || slices.Equal(one, describe(2)) {
		t.Errorf("seed 1 gives %v, and seed 2 %v", one, describe(2))
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for args, want := range map[string]string{"--registry=etcd": "eureka, consul or both", "--only=melt": "matches no fault", "--transfer=0": "from 1s to 20s"} {
		var out strings.Builder
		if status := command(t.Context(), []string{args}, &out, &out); status != 2 || !strings.Contains(out.String(), want) {
			t.Errorf("%s: exit %d: %s", args, status, &out)
		}
	}
}
