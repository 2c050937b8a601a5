// Package springdoc calls and replaces a Spring service with the code that
// "virga gen --from" writes for its document, which is kept in testdata/clinic.
package springdoc

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service/servicetest"
)

var update = flag.Bool("update", false, "write testdata/clinic again")

const generated = "testdata/clinic"

func TestClinic(t *testing.T) {
	spring.Require(t, "java")
	virga := testkit.BuildVirga(t)
	fleet := servicetest.New(t)
	replacement := fleet.Start(twin()).URL()
	t.Run("the client calls Go", func(t *testing.T) { call(t, fleet.Client(), replacement) })

	spring.Each(t, func(t *testing.T, g spring.Generation) {
		for _, version := range []string{"openapi_3_0", "openapi_3_1"} {
			t.Run(version, func(t *testing.T) {
				java := g.Start(t, "app", "server.servlet.context-path=/clinic", "springdoc.api-docs.version="+version).URL
				if *update {
					_ = os.Remove(filepath.Join(generated, "api.go"))
				}
				// The command fails if it would write anything but what the file holds.
				run(t, exec.CommandContext(t.Context(), virga, "gen", "--from", java+"/clinic/v3/api-docs", generated))
				t.Run("the client calls Java", func(t *testing.T) { call(t, fleet.Client(), java) })
				t.Run("Go answers as Java does", func(t *testing.T) { compare(t, java+"/clinic", replacement+"/clinic") })
			})
		}
	})
}

func run(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
}
