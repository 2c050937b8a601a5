package dev

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestFindTarget(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"plain/main.go":       "package main",
		"plain/cmd/tool/x.go": "package main",
		"broken/main.go":      "pakage main",
		"nested/api.go":       "package api",
		"nested/cmd/run/x.go": "package main",
		"nested/cmd/README":   "",
		"many/cmd/a/x.go":     "package main",
		"many/cmd/b/x.go":     "package main",
		"library/x.go":        "package library",
	} {
		write(t, path, text)
	}
	for dir, want := range map[string]string{
		"plain/": "plain .", "broken": "broken .", "nested": "nested ./cmd/run",
		"many": "several programs (a, b)", "library": "holds no Go program", "plain/main.go": "is not a folder",
	} {
		found, err := findTarget(dir)
		if got := fmt.Sprint(found.label, " ", found.main, " ", err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", dir, got, want)
		}
	}
	if none, err := findTargets(nil); len(none) > 0 || err != nil {
		t.Errorf("outside a program: %v, %v", none, err)
	}
	t.Chdir("plain")
	if one, err := findTargets(nil); len(one) != 1 || one[0].label != "plain" {
		t.Errorf("inside a program: %v, %v", one, err)
	}
}

func TestABurstOfSavesIsOneChange(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.go", "")
	synctest.Test(t, func(t *testing.T) {
		w := watch(fileSet{folder(".", isSource)})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		go func() {
			_ = os.Remove("a.go") // as an editor that saves by renaming
			for i := range 10 {
				time.Sleep(debounceTime / 2)
				_ = os.WriteFile([]string{"a.go", "b.go"}[i%2], make([]byte, i+1), 0o644)
			}
			time.Sleep(time.Second)
			for _, name := range []string{".a.go.swp", "a.go~", "#a.go#", ".#a.go", "a.go___jb_tmp___", "4913", "a_test.go"} {
				_ = os.WriteFile(name, nil, 0o644)
			}
		}()
		if changed, _ := w.next(ctx); changed != "a.go and 1 more" {
			t.Errorf("first change: %q", changed)
		}
		if changed, ok := w.next(ctx); ok {
			t.Errorf("a second change: %q", changed)
		}
	})
}

func TestEmbeddedFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[odd]")
	for _, name := range []string{"web/a.html", "web/a.html~", "web/.a.html.swp", "web/_part/b.html", "web/css/c.css", "x.sql", "y.txt", "seed.tmp"} {
		write(t, filepath.Join(dir, name), "")
	}
	for pattern, want := range map[string]string{
		"web": "a.html c.css", "all:web": "a.html b.html c.css", "web/*": "a.html b.html c.css",
		"*.sql": "x.sql", "seed.tmp": "seed.tmp", "absent": "",
	} {
		var names []string
		for path := range maps.Keys(watch(fileSet{embedded(dir, pattern)}).seen) {
			names = append(names, filepath.Base(path))
		}
		if slices.Sort(names); strings.Join(names, " ") != want {
			t.Errorf("%s: watches %v, want %s", pattern, names, want)
		}
	}
}

// record returns a line as a service logs it.
func record(level slog.Level, message string, args ...any) string {
	var line strings.Builder
	slog.New(slog.NewTextHandler(&line, nil)).Log(context.Background(), level, message, args...)
	return strings.TrimSuffix(line.String(), "\n")
}

func TestRender(t *testing.T) {
	for line, want := range map[string]string{
		record(slog.LevelInfo, "paid in full", "z", time.Second, "a", `two "w=x"`, "e", ""): `INFO  paid in full z=1s a="two \"w=x\"" e=""`,
		record(slog.LevelWarn, "slow"):                                        `WARN  slow`,
		record(slog.LevelError, "panic", "stack", "f()\n\tf.go:3\n", "id", 7): "ERROR panic id=7\n    stack:\n    f()\n    \tf.go:3",
		record(slog.LevelInfo, "a\nb", "user", "\x1b[2J"):                     `INFO  "a\nb" user="\x1b[2J"`,
		`{"id":11}`:  `{"id":11}`,
		`plain 100%`: `plain 100%`,
	} {
		if got := strings.Join(new(log).render(line), "\n"); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func FuzzRender(f *testing.F) {
	f.Add("a message", "key", "two\nlines \x1b[2J")
	f.Fuzz(func(t *testing.T, message, key, value string) {
		lines := new(log).render(record(slog.LevelInfo, message, key, value))
		if !strings.HasPrefix(lines[0], "INFO  ") || strings.ContainsAny(strings.Join(lines, ""), "\n\r\x1b") {
			t.Errorf("got %q", lines)
		}
	})
}

func TestLabelsAreDistinctAndAligned(t *testing.T) {
	labels := []string{"gateway"}
	for _, wanted := range []string{"größe", "gateway", "gateway", ownLabel} {
		labels = append(labels, unusedLabel(wanted, labels))
	}
	var out strings.Builder
	l := newLog(&out, false, labels)
	for _, label := range labels[1:] {
		l.output(label, "x")
	}
	l.errorf(ownLabel, "one\ntwo")
	var got strings.Builder
	for line := range strings.Lines(out.String()) {
		got.WriteString(line[len("00:00:00 "):])
	}
	const want = "größe     | x\ngateway#2 | x\ngateway#3 | x\ndev#2     | x\ndev       | ==> one\ndev       |     two\n"
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestWiringLiesOverTheUsersOwnJSON(t *testing.T) {
	f := &fleet{environ: []string{jsonVariable + `={"a":{"b":"theirs"},"server":{"port":1}}`, "SERVER_PORT=2"}}
	snapshot, err := configcenter.Read(t.Context(), configcenter.Options{Environ: f.environWith(map[string]string{"server.port": "0"})})
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"a.b": "theirs", "server.port": "0"} {
		if p, _ := snapshot.Lookup(key); p.Value != want {
			t.Errorf("got %v, want %s", p, want)
		}
	}
}

func TestForwarderFollowsItsTarget(t *testing.T) {
	backend := func(name string) string {
		ln := testkit.Listen(t)
		go func() {
			for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
				go func() {
					defer conn.Close()
					fmt.Fprintln(conn, name)
					asked, _ := io.ReadAll(conn)
					_, _ = conn.Write(asked)
				}()
			}
		}()
		return ln.Addr().String()
	}
	var target atomic.Value
	fw, err := openForwarder(0, func() string { return target.Load().(string) })
	if err != nil {
		t.Fatal(err)
	}
	defer fw.close()
	dial := func(name string) (*net.TCPConn, *bufio.Reader) {
		target.Store(backend(name))
		conn, err := net.DialTCP("tcp", nil, fw.listener.Addr().(*net.TCPAddr))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		r := bufio.NewReader(conn)
		if got, _ := r.ReadString('\n'); got != name+"\n" {
			t.Errorf("reached %q, want %s", got, name)
		}
		return conn, r
	}
	old, fromOld := dial("old")
	_, fromNew := dial("new")
	fmt.Fprint(old, "still there")
	_ = old.CloseWrite()
	if got, _ := io.ReadAll(fromOld); string(got) != "still there" {
		t.Errorf("the earlier connection got %q", got)
	}
	fw.close()
	if _, err := fromNew.ReadByte(); err == nil {
		t.Error("a connection outlived the forwarder")
	}
}

func BenchmarkScan(b *testing.B) {
	for _, packages := range []int{10, 1000} {
		b.Run(fmt.Sprint(10*packages, " files"), func(b *testing.B) {
			var set fileSet
			for root, p := b.TempDir(), 0; p < packages; p++ {
				dir := filepath.Join(root, fmt.Sprint(p))
				set = append(set, folder(dir, isSource))
				for f := range 10 {
					write(b, filepath.Join(dir, fmt.Sprint(f, ".go")), "")
				}
			}
			for w := watch(set); b.Loop(); {
				w.stale()
			}
		})
	}
}
