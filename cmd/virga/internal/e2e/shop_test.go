package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

func TestShopRunsWithoutARegistry(t *testing.T) {
	users := start(t, "shop-user-center")
	business := start(t, "shop-business", "--shop-user-center.ribbon.listOfServers="+users.Addr)
	expect := func(path string, wantStatus int, want string) {
		t.Helper()
		if status, body := request(t, http.MethodGet, business.URL()+path); status != wantStatus || !strings.Contains(body, want) {
			t.Errorf("GET %s = %d %s, want %d %s", path, status, body, wantStatus, want)
		}
	}
	expect("/api/v1/business/get/11", 200, `{"id":"11","user":{"id":11,"name":"customer 11"},"degraded":false}`)
	expect("/api/v1/business/get/nobody", 404, `"no_user"`)

	if err := users.Stop(t.Context()); err != nil {
		t.Errorf("the provider did not stop cleanly: %v", err)
	}
	expect("/api/v1/business/get/11", 200, `{"id":"11","user":{"id":0,"name":"guest"},"degraded":true}`)
}

func TestAFailedStartSaysWhyInOneLine(t *testing.T) {
	taken := testkit.Listen(t).Addr().String()
	_, port, _ := strings.Cut(taken, ":")
	for want, args := range map[string][]string{
		taken + " is in use":                 {"--server.port=" + port},
		"command line: ribbon.ReadTimeout: ": {"--server.port=0", "--ribbon.ReadTimeout=banana"},
		"command line: server.port: ":        {"--server.port=70000"},
	} {
		_, stderr, code := run(t, "shop-business", args...)
		if code != 1 || strings.Count(stderr, "\n") != 1 || !strings.HasPrefix(stderr, fmt.Sprint("shop-business: ", want)) {
			t.Errorf("%v: exit %d with %q, want 1 and one line with %q", args, code, stderr, want)
		}
	}
}
