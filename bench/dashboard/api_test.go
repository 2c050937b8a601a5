package dashboard

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	swaggerui "github.com/swaggest/swgui/v5/static"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

const markup = `<img src=x onerror="document.title='owned'"><b id=planted>&amp;</b>`

// petsDocument is written as springdoc writes one. Its arguments are the version
// of OpenAPI, an address that must not be used, and a description.
const petsDocument = `{"openapi": %q, "info": {"title": "Pets", "version": "1", "description": %[3]s}, "servers": [{"url": %[2]q}],
"paths": {
	"/pets/{name}": {"servers": [{"url": %[2]q}], "put": {"operationId": "put", "summary": "Stores a pet", "description": %[3]s, "security": [{"sso": []}],
		"parameters": [{"name": "name", "in": "path", "required": true, "schema": {"type": "string", "default": "Léo & co"}},
			{"name": "notify", "in": "query", "schema": {"type": "boolean"}}],
		"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}}},
		"responses": {"200": {"description": %[3]s, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}}}}}},
	"/photos": {"post": {"operationId": "upload", "responses": {"200": {"description": "OK"}}, "requestBody": {"content": {"multipart/form-data":
		{"schema": {"type": "object", "properties": {"caption": {"type": "string", "default": "asleep"}}}}}}}},
	"/page": {"get": {"operationId": "page", "responses": {"200": {"description": "OK"}}}},
	"/picture": {"get": {"operationId": "picture", "responses": {"200": {"description": "OK"}}}},
	"/actuator/info": {"get": {"operationId": "info", "responses": {"200": {"description": "OK"}}}}},
"components": {
	"schemas": {"Pet": {"type": "object", "description": %[3]s, "properties": {"kind": {"type": "string", "default": "猫", "description": %[3]s}}}},
	"securitySchemes": {"sso": {"type": "openIdConnect", "openIdConnectUrl": %[2]q}}}}`

func petsApp(version, wrongAddress string) service.App {
	description, _ := json.Marshal(markup)
	routes := map[string]http.HandlerFunc{
		"/v3/api-docs": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, petsDocument, version, wrongAddress, description)
		},
		"/pets/Léo & co": func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "got [%s] [%s] %s", r.Header.Get("Authorization"), r.Header.Get("Cookie"), strings.Join(strings.Fields(string(body)), ""))
		},
		"/photos": func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "caption: ", r.FormValue("caption")) },
		"/page": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Set-Cookie", "planted=1; Path=/")
			fmt.Fprint(w, markup)
		},
		"/picture": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "image/svg+xml")
			fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" onload="document.title='owned'"/>`)
		},
	}
	return service.App{Name: "pets", Build: func(*service.Service) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if route := routes[r.URL.Path]; route != nil {
				route(w, r)
			} else {
				http.NotFound(w, r)
			}
		}), nil
	}}
}

// execute opens an operation, sends it, and returns the selector of its response.
func (b tab) execute(id string) string {
	b.t.Helper()
	operation := "#operations-default-" + id
	b.click(operation + " .opblock-summary-control")
	b.click(operation + " .execute")
	return operation + " .live-responses-table"
}

func TestAnAPICanBeReadAndTried(t *testing.T) {
	for _, version := range []string{"3.0.1", "3.1.0"} {
		t.Run(version, func(t *testing.T) {
			fleet := servicetest.New(t)
			fleet.Start(petsApp(version, fleet.Registry().URL()), "server.servlet.context-path=/zoo")
			dashboard := fleet.Start(servers.Dashboard(swaggerui.FS), "virga.dashboard.interval=200", "eureka.client.register-with-eureka=false",
				"spring.security.user.password=hunter2")
			b := open(t, strings.Replace(dashboard.URL(), "//", "//user:hunter2@", 1)+"/#/service?service=pets")
			eval[string](b, `document.cookie = "session=of-the-dashboard"`)
			b.shows(`a[href^="api.html"]`, "API")
			b.do(chromedp.Navigate(eval[string](b, `document.querySelector('a[href^="api.html"]').href`)))
			b.shows(".info", markup)

			b.shows(b.execute("put"), `got [] [] {"kind":"猫"}`)
			b.click("#token")
			b.do(chromedp.KeyEvent("abc"))
			b.click("#operations-default-put .execute")
			b.shows(".live-responses-table", "got [Bearer abc] []")
			b.click("#operations-default-put .responses-table:not(.live-responses-table) .tabitem:last-child button")
			b.shows(":is(.model-box, .json-schema-2020-12)", markup)
			b.inspect("api-" + version)

			b.shows(b.execute("upload"), "caption: asleep")
			b.shows(b.execute("page"), "onerror")
			b.shows(b.execute("picture"), "Download file")
			b.execute("info")
			b.shows(".banner", "does not call management endpoints")
			if eval[bool](b, `document.title === "owned" || document.cookie.includes("planted") || !!document.querySelector("#planted, #operations img")`) {
				t.Error("the service's text became part of the page")
			}
			b.do(chromedp.Navigate(dashboard.URL() + "/api.html?service=nobody"))
			b.shows(".empty", "The registry lists no instance")
		})
	}
}

func TestRoutesWithPredicatesAreToldApart(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(petsApp("3.1.0", "/"))
	const route = "spring.cloud.gateway.routes"
	fleet.Start(servers.Gateway(),
		route+"[0].id=by-host", route+"[0].uri=lb://pets", route+"[0].predicates[0]=Host=pets.example.org",
		route+"[1].id=by-header", route+"[1].uri=lb://pets", route+"[1].predicates[0]=Header=X-Key, hunter2",
		route+"[2].id=pets", route+"[2].uri=lb://pets", route+"[2].predicates[0]=Path=/api/pets/**,/api/photos/**", route+"[2].predicates[1]=Method=GET",
		route+"[2].filters[0]=StripPrefix=1", route+"[2].filters[1]=AddRequestHeader=X-Key, hunter2",
		route+"[3].id=gone", route+"[3].uri=no://op", route+"[3].predicates[0]=Path=/old", route+"[3].filters[0]=SetStatus=410")
	b, _ := watch(t, fleet)
	b.visit("/routes", "Routes")
	b.shows("tr:nth-child(1) .lead", "Host=pets.example.org")
	b.shows("tr:nth-child(2) .lead", "by-header")
	b.shows("tr:nth-child(3)", "StripPrefix=1")
	b.shows("tr:nth-child(3) .badge", "1 of 1 up")
	b.shows("tr:nth-child(4) .badge", "The gateway itself")
	b.inspect("predicates")
	if strings.Contains(eval[string](b, `document.body.innerText`), "hunter2") {
		t.Error("the page shows a header's value")
	}
}
