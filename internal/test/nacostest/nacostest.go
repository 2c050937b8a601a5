// Package nacostest gives tests a namespace of their own on a real Nacos server. No
// package holds such a server, so the tests skip unless a variable names one.
package nacostest

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/nacosapi"
)

const (
	// urlVariable holds the server's URL, with its administrator's name and password.
	urlVariable = "NACOS_TEST_URL"
	// restartVariable names a program that restarts the server, and ends when it answers.
	restartVariable = "NACOS_TEST_RESTART"
)

// A Nacos is one namespace of the server.
type Nacos struct {
	// Server has the credentials of a user who may use only this namespace.
	Server nacosapi.Server
	admin  *nacosapi.Client
}

// Open makes a namespace and its user, or skips the test.
func Open(t testing.TB) *Nacos {
	t.Helper()
	text := os.Getenv(urlVariable)
	if text == "" {
		t.Skip("needs a Nacos server: set " + urlVariable)
	}
	u, err := url.Parse(text)
	if err != nil || !access.IsLoopback(u.Hostname()) {
		t.Fatal(urlVariable + " must be like http://nacos:password@127.0.0.1:8848")
	}
	password, _ := u.User.Password()
	admin, err := nacosapi.Open(nacosapi.Server{Addrs: []string{u.Host}, Username: u.User.Username(), Password: password, Timeout: testkit.MaxWait})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(admin.Close)

	name := "test-" + strings.ToLower(rand.Text()[:10])
	n := &Nacos{nacosapi.Server{Addrs: []string{u.Host}, Namespace: name, Username: name, Password: "p&w=+%" + rand.Text(), Timeout: testkit.MaxWait}, admin}
	n.Do(t, http.MethodPost, "v1/console/namespaces", url.Values{"customNamespaceId": {name}, "namespaceName": {name}})
	n.Do(t, http.MethodPost, "v1/auth/users", url.Values{"username": {name}, "password": {n.Server.Password}})
	n.Do(t, http.MethodPost, "v1/auth/roles", url.Values{"role": {name}, "username": {name}})
	n.awaitGrant(t)
	return n
}

// awaitGrant gives the user its permission. Nacos may take 15 s to notice a new role.
func (n *Nacos) awaitGrant(t testing.TB) {
	t.Helper()
	user, _ := nacosapi.Open(n.Server) // the address has been parsed before
	defer user.Close()
	name := n.Server.Namespace
	succeeds := func(c *nacosapi.Client, r nacosapi.Request) func() bool {
		return func() bool { _, err := c.Do(t.Context(), r); return err == nil }
	}
	testkit.Eventually(t, "the role", succeeds(n.admin, nacosapi.Request{
		Method: http.MethodPost, Path: "v1/auth/permissions", Params: url.Values{"role": {name}, "resource": {name + ":*:*"}, "action": {"rw"}},
	}))
	testkit.Eventually(t, "the permission", succeeds(user, nacosapi.Request{
		Method: http.MethodGet, Path: "v1/ns/service/list", Params: url.Values{"namespaceId": {name}, "pageNo": {"1"}, "pageSize": {"1"}},
	}))
}

// Do sends a request as the administrator.
func (n *Nacos) Do(t testing.TB, method, path string, params url.Values) []byte {
	t.Helper()
	resp, err := n.admin.Do(context.WithoutCancel(t.Context()), nacosapi.Request{Method: method, Path: path, Params: params})
	if err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	return resp.Body
}

// Publish stores a file, or removes it if content is empty, and waits until Nacos serves
// that. An empty group means the default one.
func (n *Nacos) Publish(t testing.TB, group, dataID, content string) {
	t.Helper()
	const path = "v1/cs/configs"
	params := url.Values{"tenant": {n.Server.Namespace}, "group": {cmp.Or(group, nacosapi.DefaultGroup)}, "dataId": {dataID}}
	if content == "" {
		n.Do(t, http.MethodDelete, path, params)
	} else {
		params.Set("content", content)
		n.Do(t, http.MethodPost, path, params)
		params.Del("content")
	}
	testkit.Eventually(t, "Nacos to serve "+dataID, func() bool {
		resp, err := n.admin.Do(context.WithoutCancel(t.Context()), nacosapi.Request{Method: http.MethodGet, Path: path, Params: params})
		return (err == nil || nacosapi.HasStatus(err, http.StatusNotFound)) && string(resp.Body) == content
	})
}

// Keys returns the keys, each as key=value, that point a part at the namespace. part is
// "discovery" or "config".
func (n *Nacos) Keys(part string) []string {
	prefix, s := "spring.cloud.nacos."+part+".", n.Server
	return []string{prefix + "server-addr=" + s.Addrs[0], prefix + "namespace=" + s.Namespace, prefix + "username=" + s.Username, prefix + "password=" + s.Password}
}

// Flags returns Keys as flags, followed by more keys.
func (n *Nacos) Flags(part string, more ...string) (flags []string) {
	for _, key := range append(n.Keys(part), more...) {
		flags = append(flags, "--"+key)
	}
	return flags
}

// Restarter returns a function that restarts the server, which keeps its files and loses
// its instances. It returns nil if there is no program for that. No other test may run
// during a restart.
func Restarter() func(*testing.T) {
	program := os.Getenv(restartVariable)
	if program == "" {
		return nil
	}
	return func(t *testing.T) {
		t.Helper()
		if out, err := exec.CommandContext(t.Context(), program).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
	}
}
