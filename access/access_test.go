package access_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/access"
)

func ExamplePolicy_Protect() {
	policy := access.Policy{Username: "ops", Password: "s3cret"}
	handler := policy.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, password := range []string{"guess", "s3cret"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/refresh", nil)
		r.SetBasicAuth("ops", password)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// 401
	// 200
}

func TestProtect(t *testing.T) {
	type change func(*http.Request)
	header := func(pairs ...string) change {
		return func(r *http.Request) {
			for i := 0; i < len(pairs); i += 2 {
				r.Header.Set(pairs[i], pairs[i+1])
			}
		}
	}
	host := func(h string) change { return func(r *http.Request) { r.Host = h } }
	login := func(user, password string) change { return func(r *http.Request) { r.SetBasicAuth(user, password) } }
	remote := func(r *http.Request) { r.RemoteAddr = "192.0.2.7:4000" }
	get := func(r *http.Request) { r.Method = http.MethodGet }
	local, secured, open := access.Policy{Hosts: []string{"peer1"}}, access.Policy{Password: "a:b"}, access.Policy{Anonymous: true}

	for _, c := range []struct {
		name    string
		policy  access.Policy
		changes []change
		want    int
	}{
		{"curl", local, nil, 200},
		{"by IPv6", local, []change{host("[::1]:80")}, 200},
		{"by a listed name", local, []change{host("PEER1:8761")}, 200},
		{"its own page", local, []change{header("Sec-Fetch-Site", "same-origin", "Origin", "http://localhost:8761")}, 200},
		{"a followed link", local, []change{get, header("Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")}, 200},
		{"another machine", local, []change{remote}, 403},
		{"a proxy", local, []change{header("X-Forwarded-For", "127.0.0.1")}, 403},
		{"a standard proxy", local, []change{header("Forwarded", "for=127.0.0.1")}, 403},
		{"a rebound name", local, []change{host("localhost.example:8761")}, 403},
		{"another site's form", local, []change{header("Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")}, 403},
		{"another port's script tag", local, []change{get, header("Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script")}, 403},
		{"another site in an old browser", local, []change{header("Origin", "http://shop.example")}, 403},
		{"a sandboxed page", local, []change{header("Origin", "null")}, 403},
		{"no password, though local", secured, nil, 401},
		{"the wrong user", secured, []change{login("admin", "a:b")}, 401},
		{"the password, from afar", secured, []change{remote, host("registry.example"), login("user", "a:b")}, 200},
		{"a remembered password from another site", secured, []change{login("user", "a:b"), header("Sec-Fetch-Site", "cross-site")}, 403},
		{"anyone", open, []change{remote, host("registry.example")}, 200},
		{"anyone but another site", open, []change{header("Sec-Fetch-Site", "cross-site")}, 403},
	} {
		r := httptest.NewRequest(http.MethodPost, "http://localhost:8761/", nil)
		r.RemoteAddr = "127.0.0.1:4000"
		for _, change := range c.changes {
			change(r)
		}
		w := httptest.NewRecorder()
		c.policy.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%s: got %d %s, want %d", c.name, w.Code, w.Body, c.want)
		}
	}
}

func TestPolicyPrintsNoPassword(t *testing.T) {
	policy := access.Policy{Password: "hunter2"}
	var out strings.Builder
	slog.New(slog.NewJSONHandler(&out, nil)).Info("start", "access", policy)
	fmt.Fprintf(&out, "%v %+v", policy, struct{ Access access.Policy }{policy})
	if strings.Contains(out.String(), "hunter2") {
		t.Errorf("the password shows in %s", &out)
	}
}

func TestWrongCredentialsAreToldFromMissingOnes(t *testing.T) {
	policy, r := access.Policy{Password: "right"}, httptest.NewRequest(http.MethodGet, "/", nil)
	missing := policy.Check(r)
	r.SetBasicAuth("user", "typo")
	wrong := policy.Check(r)
	if !errors.Is(missing, access.ErrCredentials) || !errors.Is(wrong, access.ErrCredentials) || wrong.Error() == missing.Error() {
		t.Errorf("missing: %v; wrong: %v", missing, wrong)
	}
}
