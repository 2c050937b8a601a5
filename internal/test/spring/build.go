// Package spring builds and runs the Java programs that the tests compare
// virga with.
//
// A program is a folder with a pom.xml, two levels below its parent,
// interop/pom.xml, and sources under src. Its main class is app.Main.
package spring

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/dirhash"
)

// A Generation is a release of Spring Boot and the Spring Cloud that goes with
// it. Its value names a profile of the parent pom.xml, which has the versions.
type Generation string

// The generations.
const (
	Boot3   Generation = "boot3"
	Boot4   Generation = "boot4"
	Netflix Generation = "netflix"
)

// Each runs test as a subtest for Boot 3 and for Boot 4.
func Each(t *testing.T, test func(*testing.T, Generation)) {
	t.Helper()
	for _, g := range []Generation{Boot3, Boot4} {
		t.Run(string(g), func(t *testing.T) { test(t, g) })
	}
}

// Require returns the path of a program. If there is none, it skips the test,
// or fails it in CI.
func Require(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	}
	if err != nil {
		t.Skipf("%s is not on the PATH", program)
	}
	return path
}

// Classpath compiles the program in dir, and returns its classes and libraries.
// The result is kept in the user's cache until a source file changes.
func (g Generation) Classpath(t testing.TB, dir string) string {
	t.Helper()
	out := g.cacheDir(t, dir)
	if _, err := os.Stat(filepath.Join(out, "classpath")); err != nil {
		g.compile(t, dir, out)
	}
	return classpathIn(t, out)
}

// Build runs the Maven goals and then compiles the program in dir, into the folder
// out. It returns the class path. Unlike Classpath, it builds every time.
func (g Generation) Build(t testing.TB, dir, out string, goals ...string) string {
	t.Helper()
	options := []string{"--batch-mode", "--quiet", "-P" + string(g), "-Dout=" + out, "-Dmdep.outputFile=" + filepath.Join(out, "classpath")}
	cmd := exec.CommandContext(t.Context(), Require(t, "mvn"), slices.Concat(options, goals, []string{"compiler:compile", "dependency:build-classpath"})...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "MAVEN_OPTS="+os.Getenv("MAVEN_OPTS")+" "+strings.Join(quickStart(), " "))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s for %s: %v\n%s", dir, g, err, output)
	}
	return classpathIn(t, out)
}

func classpathIn(t testing.TB, out string) string {
	t.Helper()
	libraries, err := os.ReadFile(filepath.Join(out, "classpath"))
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(out, "classes") + string(os.PathListSeparator) + string(libraries)
}

func (g Generation) cacheDir(t testing.TB, dir string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	files, err := dirhash.DirFiles(dir, dir)
	if err != nil {
		t.Fatal(err)
	}
	sum, err := dirhash.Hash1(append(files, filepath.Join(dir, "../../pom.xml")), func(name string) (io.ReadCloser, error) { return os.Open(name) })
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(cache, "virga-interop", string(g)+"-"+strings.NewReplacer("h1:", "", "/", "_").Replace(sum))
}

// compile builds in a temporary folder, so that out is complete if it exists.
func (g Generation) compile(t testing.TB, dir, out string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		t.Fatal(err)
	}
	tmp, err := os.MkdirTemp(filepath.Dir(out), "tmp") //nolint:usetesting // a rename needs the same file system
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(tmp)
	g.Build(t, dir, tmp)
	_ = os.Rename(tmp, out) // it fails if another test has built the same
}
