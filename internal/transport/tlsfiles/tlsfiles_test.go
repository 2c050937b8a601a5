package tlsfiles_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplacedFilesAreLoadedAndBrokenOnesAreLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		at := func(name string) string { return filepath.Join(dir, name) }
		// As Kubernetes mounts a secret: data is a link to the current version.
		mount := func(name string) {
			must(t, os.Mkdir(at(name), 0o700))
			testkit.WriteIdentity(t, at(name+"/cert"), name)
			must(t, os.Symlink("cert", at(name+"/key")))
			must(t, os.Symlink(name, at("next")))
			must(t, os.Rename(at("next"), at("data")))
		}
		mount("first")
		var log strings.Builder
		files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: at("data/cert"), Key: at("data/key")}, slog.New(slog.NewTextHandler(&log, nil)))
		must(t, err)
		expect := func(name string, warnings int) {
			t.Helper()
			time.Sleep(tlsfiles.CheckInterval)
			m := files.Current()
			time.Sleep(tlsfiles.CheckInterval)
			if got := m.Certificate.Leaf.Subject.CommonName; got != name || files.Current() != m || strings.Count(log.String(), "WARN") != warnings {
				t.Fatalf("got %s, want %s and %d warnings; log:\n%s", got, name, warnings, &log)
			}
		}
		expect("first", 0)
		mount("swapped")
		expect("swapped", 0)
		testkit.WriteIdentity(t, at("data/cert"), "in place")
		expect("in place", 0)
		testkit.WriteIdentity(t, at("new"), "renamed")
		must(t, os.Rename(at("new"), at("data/cert")))
		expect("renamed", 0)

		whole, err := os.ReadFile(at("data/cert"))
		must(t, err)
		must(t, os.WriteFile(at("data/cert"), append(whole, whole[:100]...), 0o600)) // half of a chain
		expect("renamed", 1)
		must(t, os.Remove(at("data/key")))
		expect("renamed", 2)
		testkit.WriteIdentity(t, at("data/key"), "other key")
		testkit.WriteIdentity(t, at("data/cert"), "mismatched")
		expect("renamed", 3)
		mount("mended")
		expect("mended", 3)
	})
}

func TestErrorsDoNotQuoteAKeyGivenAsText(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----\ns3cret\n-----END PRIVATE KEY-----"
	if _, err := tlsfiles.Load(tlsfiles.Sources{Certificate: key, Key: key}, nil); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Error(err)
	}
}

func BenchmarkCurrent(b *testing.B) {
	file := filepath.Join(b.TempDir(), "pem")
	testkit.WriteIdentity(b, file, "a")
	files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: file, Key: file, Authorities: file}, nil)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		files.Current()
	}
}
