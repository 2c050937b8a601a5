package conventions

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

// goIn runs the go command in dir, with no network.
func goIn(t *testing.T, dir string, args ...string) {
	t.Helper()
	testkit.Slow(t, "builds a program")
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestTheSmallestServiceIsSmall(t *testing.T) {
	const limit = 29_000_000 // on linux/amd64, where goccy/go-json takes 3 MB and the tables of charsets 1 MB
	program := filepath.Join(t.TempDir(), "smallest")
	goIn(t, "testdata/smallest", "build", "-race=false", "-buildvcs=false", "-o", program)
	info, err := os.Stat(program)
	must(t, err)
	if info.Size() > limit {
		t.Errorf("the smallest service is %d bytes, and the limit is %d", info.Size(), limit)
	}
}

// Generic code is compiled again for each type argument, and an API may have hundreds of methods.
func TestATypedMethodInstantiatesNoCommand(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "userapi.a")
	goIn(t, "../../../examples/shop-user-center/userapi", "build", "-o", archive)
	if found := regexp.MustCompile(`resilience\.\(?\*?\w+\[[^\]]*userapi\.`).FindString(readFile(t, archive)); found != "" {
		t.Errorf("the generated client instantiates %s", found)
	}
}

// The module's path is not under virga's, so it cannot import internal packages.
// It starts from virga's own requirements, which are in the module cache.
func TestDriversInAnotherGoModuleWork(t *testing.T) {
	root, err := filepath.Abs("../../..")
	must(t, err)
	dir, virga := t.TempDir(), strings.TrimSuffix(module, "/")
	must(t, os.CopyFS(dir, os.DirFS("testdata/thirdparty")))
	must(t, os.CopyFS(filepath.Join(dir, "jsonconfig"), os.DirFS(filepath.Join(root, "examples/jsonconfig"))))
	for _, name := range []string{"go.mod", "go.sum"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(readFile(t, filepath.Join(root, name))), 0o600))
	}
	goIn(t, dir, "mod", "edit", "-module=example.com/drivers", "-require="+virga+"@v0.0.0", "-replace="+virga+"="+root)
	goIn(t, dir, "test", "./...")
}

func TestTheModuleGuideQuotesItsExample(t *testing.T) {
	example := readFile(t, "../../../examples/jsonconfig/jsonconfig.go") + readFile(t, "../../../examples/jsonconfig/jsonconfig_test.go")
	_, guide, _ := strings.Cut(readFile(t, "../../../docs/modules.md"), "\n## Write a module\n")
	guide, _, _ = strings.Cut(guide, "\n## ")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(guide, -1)
	if len(blocks) == 0 {
		t.Error("the guide has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(example, block[1]) {
			t.Errorf("examples/jsonconfig does not contain:\n%s", block[1])
		}
	}
}
