// Package netflix compares virga with Spring Cloud Netflix: its client with Feign,
// Ribbon and Hystrix, and its gateway with Zuul.
package netflix

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/service"
)

// writeConfig returns the path of a file that holds yaml.
func writeConfig(t *testing.T, yaml string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "application.yml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// startVirga runs app on a configuration file until the test ends.
func startVirga(t *testing.T, app service.App, file string, flags ...string) *platform.Member {
	t.Helper()
	flags = append(flags, "--spring.config.location="+file, "--server.port=0")
	m, err := platform.Start(t.Context(), app, flags, io.Discard, service.WithCircuitPrefix(rand.Text()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Kill)
	return m
}
