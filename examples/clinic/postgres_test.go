package clinic

import (
	"bufio"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// startPostgres runs Debian's PostgreSQL on an empty database until the test ends,
// and returns its URL. It listens only on a socket file.
func startPostgres(t *testing.T) string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 && os.Getenv("CI") != "" {
		t.Fatal("PostgreSQL is not in /usr/lib/postgresql")
	} else if len(found) == 0 {
		t.Skip("PostgreSQL is not in /usr/lib/postgresql")
	}
	dir := must(os.MkdirTemp("", "clinic")) //nolint:usetesting // the server's user must reach it, and a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	var asUser []string
	if os.Geteuid() == 0 { // PostgreSQL does not run as root
		asUser = []string{"setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"}
		must(exec.Command("chown", "postgres", dir).Output())
	}
	command := func(program string, args ...string) *exec.Cmd {
		args = slices.Concat(asUser, []string{filepath.Join(filepath.Dir(found[0]), program), "-D", dir}, args)
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Cancel = dir, func() error { return cmd.Process.Signal(os.Interrupt) }
		return cmd
	}
	if out, err := command("initdb", "--username=clinic", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	server := command("postgres", "-h", "", "-k", dir, "-F")
	stderr := must(server.StderrPipe())
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for log := bufio.NewScanner(stderr); log.Scan(); {
		t.Log(log.Text())
		if strings.Contains(log.Text(), "ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, stderr) }() // until Wait closes it
			return "jdbc:postgresql:///postgres?user=clinic&host=" + url.QueryEscape(dir)
		}
	}
	t.Fatal("PostgreSQL did not start")
	return ""
}
