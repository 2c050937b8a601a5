package configcenter_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/testkit"
)

func TestLimitsCoverAllFilesTogether(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	half := "a[]=" + strings.Repeat(",", 300_000)
	var absent strings.Builder
	for i := range 60_000 {
		fmt.Fprintf(&absent, "optional:%d.yml,", i)
	}
	for want, content := range map[string]files{
		"b.properties:1: the configuration has more than the limit of 500000 keys": {
			"application.yml": "spring.config.import: a.properties, b.properties", "a.properties": half, "b.properties": half,
		},
		"application.yml: more than the limit of 1000 documents": yml(strings.Repeat("a: 1\n---\n", 1001)),
		"the list has more than the limit of 500000 items":       yml("a: " + strings.Repeat("a,", 500_000) + "\nspring.profiles.active: ${a}"),
		"name more than the limit of 100000 files":               yml("spring.config.import: " + absent.String()),
		"following imports and profiles reads more than the limit": {
			"application.properties": "a=" + strings.Repeat("x", 15<<20) + strings.Repeat("\n#---\nspring.config.import=optional:${b:b}.yml", 100),
		},
		"broken.yml:1: invalid YAML": {"application.yml": "spring.config.import: broken.yml", "broken.yml": "a: ["},
	} {
		_, err := configcenter.Read(t.Context(), options(write(t, t.TempDir(), content)))
		wantError(t, err, want)
	}
}

func TestAnAnswerIsHeldToTheLimits(t *testing.T) {
	for want, sources := range map[string]string{
		"shop.yml: the configuration has more than the limit of 500000 keys": `{"name":"shop.yml","source":{` + strings.Repeat(`"a.b.c.d.e":1,"f.g.h.i.j":1,`, 60_000) + `"a":1}}`,
		"more than the limit of 1000 documents":                              strings.Repeat(`{"source":{}},`, 1000) + `{"source":{}}`,
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"propertySources":[`+sources+`]}`)
		})
		_, err := configcenter.Read(t.Context(), options(t.TempDir(), "--spring.config.import=configserver:"+url))
		wantError(t, err, want)
	}
}

func TestALastGoodCopyIsHeldToTheLimits(t *testing.T) {
	s, dir := startServer(t, files{"shop.yml": "a: 1"}), t.TempDir()
	opts := s.options(dir, "--virga.config.last-good-file=copy.json")
	load(t, opts).Close()
	saved, err := os.ReadFile(filepath.Join(dir, "copy.json"))
	must(t, err)
	s.failures.Store(outage)
	for want, properties := range map[string]string{
		"it is damaged":        strings.Repeat("{},", 1<<20),
		"limit of 500000 keys": strings.Repeat(`{"Key":"a.b.c.d.e","Value":""},{"Key":"f.g.h.i.j","Value":""},`, 60_000),
	} {
		write(t, dir, files{"copy.json": strings.Replace(string(saved), `"Properties":[`, `"Properties":[`+properties, 1)})
		var log testkit.Log
		opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
		c := load(t, opts)
		if c.Status().LastGood || !strings.Contains(log.String(), want) {
			t.Errorf("the copy was not refused with %q: %s", want, log.String())
		}
		c.Close()
	}
}
