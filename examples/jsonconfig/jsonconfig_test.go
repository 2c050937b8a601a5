package jsonconfig

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/sourcetest"
	"github.com/virga/virga/service"
)

func TestSource(t *testing.T) {
	dir := t.TempDir()
	sourcetest.Run(t, sourcetest.Harness{
		Open: func(*testing.T, configcenter.Request) configcenter.Source { return Source{Dir: dir} },
		Put: func(t *testing.T, application, profile string, values map[string]string) {
			writeJSON(t, dir, strings.TrimSuffix(application+"-"+profile, "-"), values)
		},
		Stop: func(*testing.T) { _ = os.RemoveAll(dir) },
	})
}

func writeJSON(t *testing.T, dir, name string, values map[string]string) {
	t.Helper()
	data, _ := json.Marshal(values)
	if err := os.WriteFile(filepath.Join(dir, name+".json"), data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAServiceReadsTheFolderOnlyIfTheKeyIsSet(t *testing.T) {
	dir := t.TempDir()
	writeJSON(t, dir, "ledger", map[string]string{"greeting": "Hello"})
	app := service.App{Name: "ledger", Modules: []service.Module{Module()}}
	for value, want := range map[string]string{dir: "Hello", "": ""} {
		svc, err := app.New(t.Context(), service.WithArgs("--server.port=0", "--"+dirKey+"="+value),
			service.WithEnviron(), service.WithDir(""), service.WithLogOutput(io.Discard))
		if err != nil {
			t.Fatal(err)
		}
		if p, _ := svc.Config().Snapshot().Lookup("greeting"); p.Value != want {
			t.Errorf("with the folder %q, greeting = %q, want %q", value, p.Value, want)
		}
		svc.Close()
	}
}
