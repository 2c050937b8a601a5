package service_test

import (
	"net/http"
	"testing"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/userapi"
)

func documented() *http.ServeMux {
	mux, rest := http.NewServeMux(), http.NewServeMux()
	userapi.MountUsers(mux, nil)
	business.MountShop(rest, nil)
	mux.Handle("/", rest)
	return mux
}

func TestTheOpenAPIDocumentFollowsTheManagementRule(t *testing.T) {
	t.Parallel()
	const password = "--spring.security.user.password=secret"
	locked := launch(t, ledger(documented()), password, "--server.servlet.context-path=/app")
	locked.expect(t, "GET /app/v3/api-docs", http.StatusUnauthorized, "")
	login := func(r *http.Request) { r.SetBasicAuth("user", "secret") }
	for _, want := range []string{`"title":"ledger"`, `"servers":[{"url":"/app"}]`, `"/get/{id}"`, `"/api/v1/business/get/{id}"`, `"operationId":"get_2"`} {
		locked.expect(t, "GET /app/v3/api-docs", http.StatusOK, want, login)
	}
	locked.expect(t, "GET /app/0", http.StatusNotFound, "", func(r *http.Request) { r.Host = "openapi.invalid" })

	open := launch(t, ledger(documented()), password, "--springdoc.api-docs.enabled=true", "--springdoc.api-docs.path=/openapi")
	open.expect(t, "GET /openapi", http.StatusOK, `"openapi":"3.1.0"`)
	launch(t, ledger(documented()), "--springdoc.api-docs.enabled=off").expect(t, "GET /v3/api-docs", http.StatusNotFound, "")
}

func TestAServicesOwnOpenAPIRouteIsKept(t *testing.T) {
	t.Parallel()
	mux := documented()
	mux.Handle("GET /v3/api-docs", text("mine"))
	launch(t, ledger(mux)).expect(t, "GET /v3/api-docs", http.StatusOK, "mine")
}
