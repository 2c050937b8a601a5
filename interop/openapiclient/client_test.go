// Package openapiclient calls the clinic example with the Java client that
// openapi-generator makes from its documents.
package openapiclient

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/examples/clinic/devtoken"
	"github.com/virga/virga/examples/clinic/owners"
	"github.com/virga/virga/examples/clinic/visits"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAGeneratedJavaClientCallsTheClinic(t *testing.T) {
	dir := t.TempDir()
	admin, err := devtoken.Sign(dir, "ada", "ADMIN")
	must(t, err)
	staff, err := devtoken.Sign(dir, "sam", "STAFF")
	must(t, err)
	fleet := servicetest.New(t, servicetest.WithConfigDir("../../examples/clinic/config-repo"))
	must(t, fleet.Configure(servicetest.All, "clinic.public-key="+filepath.Join(dir, "public.pem")))
	for _, app := range []service.App{owners.App(), visits.App()} {
		status, document := fleet.Start(app, "spring.datasource.url=jdbc:sqlite:"+filepath.Join(dir, app.Name+".db")).Get("/v3/api-docs")
		if status != http.StatusOK {
			t.Fatalf("the document of %s: %d %s", app.Name, status, document)
		}
		must(t, os.WriteFile(filepath.Join(dir, app.Name+".json"), []byte(document), 0o600))
	}

	// The generation only chooses the versions of libraries, so one is enough.
	classpath := spring.Boot3.Build(t, "app", dir, "openapi-generator:generate@owners", "openapi-generator:generate@visits")
	out, err := spring.Java(t, "-cp", classpath, "app.Main", fleet.Gateway().URL(), admin, staff).CombinedOutput()
	if got := strings.TrimSpace(string(out)); err != nil || got != want {
		t.Errorf("the client printed (%v):\n%s\nwant:\n%s", err, got, want)
	}
}

const want = `created: 201 [/owners/1]
updated: Zürich 猫
page: [Davis] number 0 of 2, 2 in all, last false
pet: Rex dog 2020-02-29
visit: rabies shot, booked by sam
visits: 1
record: Coleman, 1 pet, on 2030-01-31, unavailable false
invalid: 400 validation_failed
as staff: 403 forbidden
without a token: 401 unauthorized
deleted: 204
gone: 404 no_owner`
