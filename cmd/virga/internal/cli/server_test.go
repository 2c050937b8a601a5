package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

// logUntilListening runs a server, and stops it once it listens.
func logUntilListening(t *testing.T, args ...string) string {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), testkit.MaxWait)
	defer stop()
	output, input := io.Pipe()
	go func() {
		Run(ctx, args, input, input)
		_ = input.Close()
	}()
	var log strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if fmt.Fprintln(&log, lines.Text()); strings.Contains(lines.Text(), "msg=listening") {
			stop()
		}
	}
	if !strings.Contains(log.String(), "msg=listening") {
		t.Fatalf("it did not start:\n%s", &log)
	}
	return log.String()
}

func TestAServerLeavesAGoProgramItsFiles(t *testing.T) {
	const service, gateway = "spring.application.name: orders", "zuul.routes.a.url: http://127.0.0.1:1"
	for _, c := range []struct {
		line, text    string
		program, read bool
	}{
		{"registry", service, false, true},
		{"registry", service, true, false},
		{"registry --spring.config.location=./", service, true, true},
		{"registry", "spring.application.name: eureka-server", true, true},
		{"registry", gateway, true, false},
		{"gateway", gateway, true, true},
		{"gateway --zuul.prefix=/api", service, true, false},
		{"bus serve", service, true, false},
		{"bus serve", service, false, true},
	} {
		t.Run(c.line, func(t *testing.T) {
			inFolderWith(t, "application.yml", c.text)
			if c.program {
				if err := os.WriteFile("main.go", []byte("package main"), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			log := logUntilListening(t, append(strings.Fields(c.line), "--server.port=0")...)
			if strings.Contains(log, `"configuration read"`) != c.read || strings.Contains(log, "not reading") == c.read || !strings.Contains(log, "files=application.yml") {
				t.Errorf("%+v:\n%s", c, log)
			}
		})
	}
}
