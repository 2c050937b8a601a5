package scaffold

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

// devel is the version of a program that was built without one.
const devel = "(devel)"

func TestMain(m *testing.M) {
	// Nothing here may need the network.
	_ = os.Setenv("GOPROXY", "off")
	_ = os.Setenv("GOSUMDB", "off")
	_ = os.Unsetenv("GOWORK")
	testkit.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(ctx context.Context, parent, name, module string) error {
	p, err := NewProject(name, module)
	if err != nil {
		return err
	}
	return p.Create(ctx, parent, devel, io.Discard)
}

func goIn(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, err := goOutput(t.Context(), dir, nil, args...)
	must(t, err)
	return out
}

// tree maps all that is below dir to its content.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(filepath.Join(dir, name))
		}
		found[name] = string(content)
		return err
	}))
	return found
}

func TestAnEmptyFolderIsFilledInPlace(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	dir := filepath.Join(parent, "orders")
	must(t, os.Mkdir(dir, 0o750))
	before, err := os.Stat(dir)
	must(t, err)
	must(t, create(t.Context(), parent, "orders", "git.example.com/shop/orders"))

	if after, err := os.Stat(dir); err != nil || !os.SameFile(before, after) {
		t.Errorf("the folder was replaced: %v", err)
	}
	files := tree(t, dir)
	top := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return strings.Contains(name, "/") })
	const want = ". .dockerignore .gitignore Dockerfile README.md application.yml deploy go.mod go.sum main.go ordersapi server.go server_test.go third_party"
	if got := strings.Join(top, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if !strings.Contains(files["ordersapi/virga_gen.go"], "func NewOrdersClient(") || !strings.Contains(files["main.go"], `"git.example.com/shop/orders/ordersapi"`) {
		t.Errorf("the generated client or its import is missing:\n%s", files["main.go"])
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	for _, occupant := range []string{"orders/main.go", "orders/.hidden", "orders"} {
		parent := t.TempDir()
		must(t, writeFile(filepath.Join(parent, occupant), []byte("mine")))
		before := tree(t, parent)
		if err := create(t.Context(), parent, "orders", ""); err == nil || !strings.Contains(err.Error(), "empty") {
			t.Errorf("with %s: %v", occupant, err)
		}
		if !maps.Equal(tree(t, parent), before) {
			t.Errorf("with %s: the folder changed", occupant)
		}
	}
}

func TestAFailureLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		variable, value, module string
		want                    error
	}{
		"no go command":       {variable: "PATH", want: exec.ErrNotFound},
		"the generator fails": {variable: "GOFLAGS", value: "-modfile=missing.mod"},
		"a path of Go's own":  {variable: "GOPROXY", value: "off", module: "log"},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			must(t, os.Mkdir(filepath.Join(parent, "empty"), 0o777))
			before := tree(t, parent)
			t.Setenv(c.variable, c.value)
			for _, service := range []string{"empty", "missing"} {
				if err := create(t.Context(), parent, service, c.module); err == nil || c.want != nil && !errors.Is(err, c.want) {
					t.Errorf("%s: %v", service, err)
				}
			}
			if after := tree(t, parent); !maps.Equal(after, before) {
				t.Errorf("%d files are left", len(after)-len(before))
			}
		})
	}
}

// canceller ends a context at the first write.
type canceller context.CancelFunc

func (c canceller) Write(p []byte) (int, error) { c(); return len(p), nil }

func TestWithoutTheNetworkOrAModuleCache(t *testing.T) {
	testkit.Slow(t, "runs the go command several times")
	t.Setenv("GOMODCACHE", t.TempDir())
	p, err := NewProject("orders", "")
	must(t, err)
	parent := t.TempDir()

	// The go command first speaks when all the files are written.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := p.Create(ctx, parent, devel, canceller(cancel)); !errors.Is(err, context.Canceled) || len(tree(t, parent)) != 1 {
		t.Fatalf("an interruption gave %v and left %d files", err, len(tree(t, parent))-1)
	}

	var log strings.Builder
	must(t, p.Create(t.Context(), parent, devel, &log))
	if !strings.Contains(log.String(), `run "go mod tidy" later`) {
		t.Errorf("the log is %q", &log)
	}
	t.Setenv("GOMODCACHE", "")
	goIn(t, filepath.Join(parent, "orders"), "list", "-deps", "./...")
}

func TestServicesJoinAWorkspace(t *testing.T) {
	testkit.Slow(t, "runs the go command several times")
	t.Parallel()
	parent := t.TempDir()
	goIn(t, parent, "work", "init")
	must(t, create(t.Context(), parent, "orders", ""))
	must(t, create(t.Context(), parent, "stock", ""))
	goIn(t, parent, "list", "-deps", "./orders/...", "./stock/...")
}

func TestUseAddsAndUpgradesTheCopy(t *testing.T) {
	testkit.Slow(t, "runs the go command several times")
	t.Parallel()
	dir := t.TempDir()
	use := func(force bool) error {
		_, err := Use(t.Context(), dir, devel, force, io.Discard)
		return err
	}
	if err := use(false); err == nil || !strings.Contains(err.Error(), "go mod init") {
		t.Errorf("without go.mod: %v", err)
	}
	must(t, writeFile(filepath.Join(dir, "go.mod"), []byte("// Ours.\r\nmodule example.com/mine\r\n\r\ngo 1.21\r\n")))
	must(t, use(false))
	must(t, writeFile(filepath.Join(dir, "mine.go"), []byte("package mine\n\nimport _ \""+kitModule+"/resilience\"\n")))
	goIn(t, dir, "list", "-deps", "./...")
	must(t, use(false))
	if mod := tree(t, dir)["go.mod"]; !strings.HasPrefix(mod, "// Ours.") {
		t.Errorf("go.mod lost its comment:\n%s", mod)
	}
	current := tree(t, dir)

	// An earlier version, with a file that this one lacks.
	kit := filepath.Join(dir, KitDir)
	must(t, writeFile(filepath.Join(kit, "lb", "gone.go"), []byte("package lb\n")))
	edited := tree(t, dir)
	if err := use(false); !errors.Is(err, ErrEdited) || !maps.Equal(tree(t, dir), edited) {
		t.Fatalf("an edited copy: %v", err)
	}
	sum, err := hashKit(kit)
	must(t, err)
	must(t, writeFile(filepath.Join(kit, hashFile), []byte(sum)))
	must(t, writeFile(filepath.Join(kit, ".DS_Store"), nil))
	must(t, use(false))
	if !maps.Equal(tree(t, dir), current) {
		t.Error("an upgrade differs from a fresh copy")
	}

	must(t, os.Remove(filepath.Join(kit, hashFile)))
	must(t, use(true))
	if !maps.Equal(tree(t, dir), current) {
		t.Error("a forced upgrade differs from a fresh copy")
	}
}

func TestAFailedUpgradeKeepsTheOldCopy(t *testing.T) {
	dir := t.TempDir()
	must(t, writeFile(filepath.Join(dir, "go.mod"), []byte("module example.com/mine\n")))
	must(t, writeFile(filepath.Join(dir, KitDir, "old.go"), []byte("package virga\n")))
	must(t, os.Mkdir(filepath.Join(dir, "go.sum"), 0o777))
	before := tree(t, dir)
	if _, err := Use(t.Context(), dir, devel, true, io.Discard); err == nil || !maps.Equal(tree(t, dir), before) {
		t.Errorf("got %v, or the module changed", err)
	}
}
