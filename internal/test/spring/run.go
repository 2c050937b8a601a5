package spring

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// maxStart bounds the start of a Java program on a busy machine.
const maxStart = 5 * time.Minute

// quickStart returns JVM options that save CPU time in a short run.
func quickStart() []string { return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"} }

// Java returns a command that runs java with args in an empty folder. It is
// killed when the test ends.
func Java(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	options := []string{"-Xmx768m", "-Dfile.encoding=UTF-8", "-Duser.timezone=UTC", "-Djava.net.preferIPv4Stack=true"}
	cmd := exec.CommandContext(t.Context(), Require(t, "java"), slices.Concat(quickStart(), options, args)...)
	cmd.Dir = t.TempDir()
	return cmd
}

// Command returns a command that runs the program in dir with args.
func (g Generation) Command(t testing.TB, dir string, args ...string) *exec.Cmd {
	t.Helper()
	return Java(t, append([]string{"-cp", g.Classpath(t, dir), "app.Main"}, args...)...)
}

// An App is a running Spring Boot web application.
type App struct {
	*Process
	Port int
	URL  string // with no final slash
}

// Start runs the web application in dir on a free loopback port, and waits
// until it has started. Each of keys is "key=value" and acts as a flag.
func (g Generation) Start(t testing.TB, dir string, keys ...string) *App {
	t.Helper()
	port := testkit.FreePort(t)
	args := []string{
		"--server.address=127.0.0.1", "--server.port=" + strconv.Itoa(port),
		"--spring.main.banner-mode=off", "--spring.cloud.inetutils.ignored-interfaces=.*",
	}
	for _, key := range keys {
		args = append(args, "--"+key)
	}
	process := Run(t, g.Command(t, dir, args...), `Started Main in`)
	return &App{Process: process, Port: port, URL: "http://127.0.0.1:" + strconv.Itoa(port)}
}

// A Process is a program that a test has started.
type Process struct {
	Log *testkit.Log // its standard output and error

	process *os.Process
	exited  chan struct{}
}

// Run starts cmd, and waits until its output matches the regular expression
// ready. When the test ends, the process is killed, and the end of its output
// is logged if the test has failed.
func Run(t testing.TB, cmd *exec.Cmd, ready string) *Process {
	t.Helper()
	p := &Process{Log: new(testkit.Log), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p.Log, p.Log, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.process = cmd.Process
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		p.Stop(os.Kill)
		if log := p.Log.String(); t.Failed() {
			t.Logf("the end of the output of %s:\n%s", cmd.Path, log[max(0, len(log)-6000):])
		}
	})
	for pattern, timeout := regexp.MustCompile(ready), time.After(maxStart); !pattern.MatchString(p.Log.String()); {
		select {
		case <-p.exited:
			t.Fatalf("%s ended before it printed %q", cmd.Path, ready)
		case <-timeout:
			t.Fatalf("%s did not print %q in %v", cmd.Path, ready, maxStart)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return p
}

// Stop sends the process a signal, and waits until it has ended.
func (p *Process) Stop(signal os.Signal) {
	_ = p.process.Signal(signal) // it fails if the process has ended
	<-p.exited
}
