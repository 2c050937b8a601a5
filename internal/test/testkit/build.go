package testkit

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// BuildVirga returns the path of the virga program. The test's package must be two levels below the
// root of the repository.
func BuildVirga(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "virga")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-buildvcs=false", "-o", path, "./cmd/virga").CombinedOutput(); err != nil {
		t.Fatalf("building virga: %v\n%s", err, out)
	}
	return path
}
