package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry/eureka/internal/wire"
	"github.com/virga/virga/registry/eureka/server"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A node is a server that a test talks to in Eureka's own terms.
type node struct {
	*server.Server
	t *testing.T
}

func start(t *testing.T, settings server.Settings, transport http.RoundTripper) node {
	t.Helper()
	s, err := server.New(settings, server.Options{Access: access.Policy{Anonymous: true}, Transport: transport})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return node{s, t}
}

// do sends "METHOD path" below /eureka/, with pairs of header names and values.
func (n node) do(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/eureka/" + path
	}
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	n.ServeHTTP(w, r)
	return w
}

func (n node) want(status int, line, body string, headers ...string) string {
	n.t.Helper()
	w := n.do(line, body, headers...)
	if w.Code != status {
		n.t.Fatalf("%s: %d %.200s, want %d", line, w.Code, w.Body, status)
	}
	return w.Body.String()
}

// instance returns a LEDGER instance in JSON. Later fields override earlier.
func instance(id string, fields ...string) string {
	return fmt.Sprintf(`{"instanceId":%q,"app":"ledger","hostName":"localhost","ipAddr":"127.0.0.1","vipAddress":"ledger","dataCenterInfo":{"name":"MyOwn"}%s}`,
		id, strings.Join(append([]string{""}, fields...), ","))
}

func registration(id string, fields ...string) string {
	return `{"instance":` + instance(id, fields...) + "}"
}

func (n node) register(id string, fields ...string) {
	n.t.Helper()
	n.want(http.StatusNoContent, "POST apps/ledger", registration(id, fields...))
}

func (n node) get(id string) *wire.Instance {
	n.t.Helper()
	in, err := wire.DecodeInstance([]byte(n.want(http.StatusOK, "GET apps/LEDGER/"+id, "")))
	if err != nil {
		n.t.Fatal(err)
	}
	return in
}

// lists checks an answer in both formats: its hash, then id:action for each instance.
func (n node) lists(path, want string, headers ...string) {
	n.t.Helper()
	for _, accept := range []string{"application/json", "*/*"} {
		apps, err := wire.DecodeApplications([]byte(n.want(http.StatusOK, "GET "+path, "", append(headers, "Accept", accept)...)))
		if err != nil {
			n.t.Fatal(err)
		}
		parts := []string{apps.Hash}
		for _, app := range apps.Apps {
			for _, in := range app.Instances {
				parts = append(parts, in.ID+":"+in.Action)
			}
		}
		if got := strings.Join(parts, " "); got != want {
			n.t.Fatalf("%s in %s lists %q, want %q", path, accept, got, want)
		}
	}
}
