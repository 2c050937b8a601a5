package configcenter_test

import (
	"fmt"
	"io"
	"net/http"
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
		"a.properties:1: the configuration has more than the limit of 500000 keys": {
			"application.yml": "spring.config.import: a.properties, b.properties", "a.properties": half, "b.properties": half,
		},
		"application.yml: more than the limit of 1000 documents": yml(strings.Repeat("a: 1\n---\n", 1001)),
		"the list has more than the limit of 500000 items":       yml("a: " + strings.Repeat("a,", 500_000) + "\nspring.profiles.active: ${a}"),
		"name more than the limit of 100000 files":               yml("spring.config.import: " + absent.String()),
		"following imports and profiles reads more than the limit": {
			"application.properties": "a=" + strings.Repeat("x", 15<<20) + strings.Repeat("\n#---\nspring.config.import=optional:${b:b}.yml", 100),
		},
		"more than 100 imports name remote sources": yml("spring.config.import: " + strings.Repeat("optional:a1:x,", 101)),
		"broken.yml:1: invalid YAML":                {"application.yml": "spring.config.import: broken.yml", "broken.yml": "a: ["},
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

// Earlier releases had no limits, and what they saved must open.
func TestALastGoodCopyOpensBeyondTheLimits(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	var saved strings.Builder
	saved.WriteString(`{"For":"shop [default] shop/default[]","Sources":[{"Layers":[`)
	saved.WriteString(strings.Repeat(`{"Properties":[{"Key":"a","Value":"1"}]},`, 1001) + `{"Name":"s","Properties":[`)
	for i := range 500_001 {
		fmt.Fprintf(&saved, `{"Key":"k%d","Value":"v"},`, i)
	}
	saved.WriteString(`{"Key":"last","Value":"v"}]}]}]}`)
	s, dir := startServer(t, nil), write(t, t.TempDir(), files{"copy.json": saved.String(), "application.yml": "local: v"})
	s.failures.Store(outage)
	c := load(t, s.options(dir, "--virga.config.last-good-file=copy.json", "--spring.config.import=configserver:"))
	wantValues(t, c.Snapshot(), map[string]string{"a": "1", "k0": "v", "k500000": "v", "last": "v", "local": "v"})
}
