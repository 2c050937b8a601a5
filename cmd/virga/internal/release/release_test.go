package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/gittest"
)

func TestTheVersionComesFromGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	repo := gittest.New(t, gittest.Files{"a": "1"})
	expect := func(pattern string) {
		t.Helper()
		if got, err := describe(t.Context(), repo.Dir); err != nil || !regexp.MustCompile("^"+pattern+"$").MatchString(got) {
			t.Errorf("got %q, %v; want %s", got, err, pattern)
		}
	}
	expect(`v0\.0\.0-\d{14}-` + repo.Head()[:12])
	for _, tag := range []string{"v1.9.0", "v1.10.0", "v1.11", "nightly"} {
		repo.Git("tag", tag)
	}
	expect(`v1\.10\.0`)
	gittest.Files{"a": "2"}.Write(t, repo.Dir)
	expect(`v1\.10\.0\+dirty`)
	expect(`v1\.10\.1-0\.\d{14}-` + repo.Commit(nil)[:12])

	if got, err := describe(t.Context(), t.TempDir()); err == nil {
		t.Errorf("outside a repository: %q", got)
	}
}

func TestWindowsGetsAZip(t *testing.T) {
	name, archive, err := pack("virga_v1", "windows", []file{{"virga.exe", 0o755, []byte("MZ")}})
	if err != nil || name != "virga_v1.zip" {
		t.Fatal(name, err)
	}
	r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	if content, err := fs.ReadFile(r, "virga_v1/virga.exe"); string(content) != "MZ" {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestMistakesAreRefusedBeforeAnyBuild(t *testing.T) {
	t.Chdir("../../../..")
	for _, c := range [][3]string{
		{"1.0.0", "linux/amd64", "not a version"},
		{"v1.0", "linux/amd64", "not a version"},
		{"v2.0.0", "linux/amd64", "not a version"},
		{"v1.0.0", "linux", "not a target"},
	} {
		if err := release(t.Context(), c[0], t.TempDir(), []string{c[1]}); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s for %s: %v", c[0], c[1], err)
		}
	}
}
