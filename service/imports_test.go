package service_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// echo is a source that gives the location of its import as a value.
type echo struct{}

func (echo) Scheme() string                                 { return "echo" }
func (echo) Place(configcenter.Request, string) (int, bool) { return 0, false }

func (echo) Fetch(_ context.Context, req configcenter.Request) (configcenter.Content, error) {
	return configcenter.Content{Layers: []configcenter.Layer{{Properties: []configcenter.Property{{Key: "said", Value: req.Imports[0]}}}}}, nil
}

func TestAnImportNamesAModulesSource(t *testing.T) {
	const flag = "--spring.config.import=echo:hello"
	module := service.Module{Name: "echo", Source: func(service.Env) (configcenter.Source, error) { return echo{}, nil }}
	if p, _ := launch(t, with(ledger(text("")), module), flag).Config().Snapshot().Lookup("said"); p.Value != "hello" {
		t.Errorf("got %v", p)
	}
	if got := startError(t, ledger(text("")), flags(flag)); !strings.Contains(got, "cannot import from echo:") {
		t.Errorf("without the module, got %q", got)
	}
}

func TestAConsulImportAloneRegisters(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	launch(t, ledger(text("")), fmt.Sprint("--spring.config.import=consul:127.0.0.1:", agent.Port))
	testkit.Eventually(t, "the registration", func() bool {
		found, _, _ := agent.API.Catalog().Service("ledger", "", nil)
		return len(found) == 1
	})
}
