package scaffold

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"go/format"
	"go/version"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"golang.org/x/mod/modfile"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

//go:embed template/*.tmpl
var templates embed.FS

// files maps each template to the file that it becomes.
func (p Project) files() map[string]string {
	files := map[string]string{
		"main.go":         "main.go",
		"server.go":       "server.go",
		"application.yml": "application.yml",
		"README.md":       "README.md",
		"Dockerfile":      "Dockerfile",
		"dockerignore":    ".dockerignore",
		"gitignore":       ".gitignore",

		"kustomization.yaml": "deploy/base/kustomization.yaml",
		"deployment.yaml":    "deploy/base/deployment.yaml",
		"service.yaml":       "deploy/base/service.yaml",
		"budget.yaml":        "deploy/base/budget.yaml",
		"discovery.yaml":     "deploy/discovery/kustomization.yaml",
		"rbac.yaml":          "deploy/discovery/rbac.yaml",
	}
	if p.GRPC {
		files["api.proto"], files["grpc_test.go"] = p.ProtoFile(), "server_test.go"
	} else {
		files["api.go"], files["server_test.go"] = p.Package+"/api.go", "server_test.go"
	}
	return files
}

// tools lists the generators. As tools in go.mod, they are always of the same version
// as the library.
func (p Project) tools() []string {
	if p.GRPC {
		return []string{protoGenerator, "google.golang.org/protobuf/cmd/protoc-gen-go", "google.golang.org/grpc/cmd/protoc-gen-go-grpc"}
	}
	return []string{generator}
}

// Create writes the project to the folder of its name in parent, which must be
// missing or empty. If it fails, parent is unchanged. programVersion is the
// version of this program. log gets the go command's progress, and notes on
// what is left to do.
func (p Project) Create(ctx context.Context, parent, programVersion string, log io.Writer) error {
	dir := filepath.Join(parent, p.Name)
	exists, err := checkEmpty(dir, "")
	if err != nil {
		return err
	}
	if err := p.checkStandard(ctx); err != nil {
		return err
	}
	mod := new(modfile.File)
	err = mod.AddModuleStmt(p.Module)
	for _, tool := range p.tools() {
		err = errors.Join(err, mod.AddTool(tool))
	}
	if err != nil {
		return err
	}
	k, err := findKit(ctx, programVersion, mod)
	if err != nil {
		return err
	}
	// A rename cannot cross file systems, and an empty folder may be a mount.
	beside := parent
	if exists {
		beside = dir
	}
	scratch, err := os.MkdirTemp(beside, scratchPattern)
	if err != nil {
		return fmt.Errorf("creating %s: %w", dir, err)
	}
	defer os.RemoveAll(scratch)

	staged := filepath.Join(scratch, p.Name)
	if err := p.write(ctx, staged, k, mod); err != nil {
		return err
	}
	if err := tidy(ctx, staged, log); err != nil {
		return err
	}
	if exists {
		err = moveInto(dir, staged)
	} else {
		err = os.Rename(staged, dir)
	}
	if err != nil {
		return err
	}
	if err := k.joinWorkspace(ctx, dir, log); err != nil {
		fmt.Fprintf(log, "%s is not in your Go workspace: %v\n", dir, err)
	}
	return nil
}

// scratchPattern names the folder in which files wait until all are written.
// The dot hides it from the go command.
const scratchPattern = ".virga-"

// checkEmpty fails unless dir is missing, or holds only the entry named ours.
func checkEmpty(dir, ours string) (exists bool, err error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return true, fmt.Errorf("%s exists and is not an empty folder: %w", dir, err)
	}
	for _, entry := range entries {
		if entry.Name() != ours {
			return true, fmt.Errorf("%s is not empty: it holds %s", dir, entry.Name())
		}
	}
	return true, nil
}

// moveInto moves the contents of staged into dir. If it fails, dir is unchanged.
func moveInto(dir, staged string) error {
	if _, err := checkEmpty(dir, filepath.Base(filepath.Dir(staged))); err != nil {
		return err
	}
	entries, err := os.ReadDir(staged)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		if err := os.Rename(filepath.Join(staged, entry.Name()), filepath.Join(dir, entry.Name())); err != nil {
			for _, moved := range entries[:i] {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dir, moved.Name())))
			}
			return err
		}
	}
	return nil
}

func (p Project) write(ctx context.Context, dir string, k kit, mod *modfile.File) error {
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	if k.needsCopy() {
		if err := k.copyTo(filepath.Join(dir, KitDir)); err != nil {
			return err
		}
	}
	if err := k.addTo(dir, mod); err != nil {
		return err
	}
	if err := p.render(dir, mod.Go.Version, k.needsCopy()); err != nil {
		return err
	}
	if p.GRPC {
		_, err := goOutput(ctx, dir, moduleEnv(), "tool", "virgaproto", p.ProtoFile())
		return err
	}
	generated, err := gen.PlanWithEnv(ctx, moduleEnv(), filepath.Join(dir, p.Package))
	for _, file := range generated {
		err = errors.Join(err, file.Write())
	}
	return err
}

// checkStandard refuses a module path, such as "log", that the go command
// would look for among its own packages.
func (p Project) checkStandard(ctx context.Context) error {
	root, err := goOutput(ctx, "", moduleEnv(), "env", "GOROOT")
	if err != nil {
		return err
	}
	info, err := os.Stat(filepath.Join(root, "src", p.Module))
	if err == nil && info.IsDir() || slices.Contains([]string{"all", "go", "std", "tool", "toolchain", "work"}, p.Module) {
		return fmt.Errorf("--module: Go keeps the path %q for itself; try example.com/%[1]s", p.Module)
	}
	return nil
}

func (p Project) render(dir, goVersion string, hasCopy bool) error {
	all, err := template.ParseFS(templates, "template/*.tmpl")
	if err != nil {
		return err
	}
	data := struct {
		Project
		Kit, KitDir, Go string
		HasCopy         bool
	}{p, kitModule, KitDir, strings.TrimPrefix(version.Lang("go"+goVersion), "go"), hasCopy}

	for from, to := range p.files() {
		var text bytes.Buffer
		if err := all.ExecuteTemplate(&text, from+".tmpl", data); err != nil {
			return err
		}
		content := text.Bytes()
		if filepath.Ext(to) == ".go" { // the order of imports depends on the names
			if content, err = format.Source(content); err != nil {
				return fmt.Errorf("%s: %w", to, err)
			}
		}
		if err := writeFile(filepath.Join(dir, to), content); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}
