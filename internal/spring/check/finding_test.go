package check

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
)

func TestAFamilyOfKeysIsLoggedOnce(t *testing.T) {
	config, err := configcenter.Load(t.Context(), configcenter.Options{Dir: t.TempDir(), Environ: []string{}, Args: []string{
		"--spring.jpa.a=1", "--spring.jpa.b=1", "--spring.jpa.c=1", "--spring.jpa.d=1", "--spring.mail.a=1", "--spring.mail.b=1",
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer config.Close()
	var log strings.Builder
	Follow(config, slog.New(slog.NewTextHandler(&log, nil)), func(s *configcenter.Snapshot) []Finding {
		return Keys(springkeys.NewReader(s), springkeys.PartService)
	})()
	if got := log.String(); strings.Count(got, "\n") != 3 || !strings.Contains(got, "more=3 key=spring.jpa.a") {
		t.Errorf("got:\n%s", got)
	}
}
