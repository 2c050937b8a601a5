package kubetest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/kubeapi"
)

// Do sends a request as the administrator, and returns the body of a successful answer.
// The body of a PATCH is a manifest to apply. A warning counts as an error.
func (s *Server) Do(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, serverURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+adminToken)
	req.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	resp, err := s.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if warning := resp.Header.Get("Warning"); resp.StatusCode >= 300 || warning != "" {
		return nil, fmt.Errorf("%s %s: %s %s %s", method, path, resp.Status, warning, answer)
	}
	return answer, err
}

// A Namespace is one test's part of the server.
type Namespace struct {
	Name   string
	t      testing.TB
	server *Server
}

// Namespace starts the server if need be, and creates a namespace. Pods in it must meet
// the restricted Pod Security Standard.
func (s *Server) Namespace(t testing.TB) Namespace {
	t.Helper()
	s.Start(t)
	n := Namespace{"ns-" + strings.ToLower(rand.Text()[:8]), t, s}
	n.Create()
	return n
}

// Create creates the namespace, which is needed again after [Server.Wipe].
func (n Namespace) Create() {
	n.t.Helper()
	n.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/warn: restricted}}}", n.Name)
}

// Path returns the API's path of an object in the namespace.
func (n Namespace) Path(apiVersion, kind, name string) string {
	path := "/apis/" + apiVersion
	if apiVersion == "v1" {
		path = "/api/v1"
	}
	if kind != "Namespace" && !strings.HasPrefix(kind, "Cluster") {
		path += "/namespaces/" + n.Name
	}
	return path + "/" + strings.ToLower(kind) + "s/" + name
}

// Apply creates or replaces the objects in the YAML documents, or fails the test.
func (n Namespace) Apply(format string, args ...any) {
	n.t.Helper()
	must(n.t, n.TryApply(fmt.Sprintf(format, args...)))
}

// TryApply creates or replaces the objects in the YAML documents. It refuses unknown fields.
func (n Namespace) TryApply(manifests string) error {
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		var o struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
			Metadata   struct{ Name string }
		}
		if err := yaml.Unmarshal([]byte(manifest), &o); err != nil {
			return fmt.Errorf("%w in %s", err, manifest)
		}
		path := n.Path(o.APIVersion, o.Kind, o.Metadata.Name) + "?fieldManager=test&force=true&fieldValidation=Strict"
		if _, err := n.server.Do(http.MethodPatch, path, "---\n"+manifest); err != nil {
			return err
		}
	}
	return nil
}

// Delete removes an object, or fails the test.
func (n Namespace) Delete(apiVersion, kind, name string) {
	n.t.Helper()
	_, err := n.server.Do(http.MethodDelete, n.Path(apiVersion, kind, name), "")
	must(n.t, err)
}

// JSON returns v as JSON, which may stand in a manifest.
func JSON(v any) string {
	text, _ := json.Marshal(v) // tests give it maps and strings
	return string(text)
}

// Slice writes an EndpointSlice of a Service. ports and each endpoint are YAML.
func (n Namespace) Slice(service, name, ports string, endpoints ...string) {
	n.t.Helper()
	n.Apply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %s}},
  addressType: IPv4, ports: [%s], endpoints: [%s]}`, name, service, ports, strings.Join(endpoints, ", "))
}

// The conditions that an endpoint has in a pod's life.
const (
	NotReady = "{ready: false, serving: false, terminating: false}"
	Ready    = "{ready: true, serving: true, terminating: false}"
	Draining = "{ready: false, serving: true, terminating: true}"
	Stopped  = "{ready: false, serving: false, terminating: true}"
)

// Endpoint returns the endpoint of a pod, which is named after its address.
func Endpoint(ip, conditions string) string {
	return fmt.Sprintf("{addresses: [%s], conditions: %s, targetRef: {kind: Pod, name: pod-%[1]s, uid: uid-%[1]s}}", ip, conditions)
}

// Token creates a service account if need be, and returns a new token of it.
func (n Namespace) Token(account string) string {
	n.t.Helper()
	path := n.Path("v1", "ServiceAccount", account)
	if _, err := n.server.Do(http.MethodGet, path, ""); err != nil {
		n.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}", account)
	}
	answer, err := n.server.Do(http.MethodPost, path+"/token", "{apiVersion: authentication.k8s.io/v1, kind: TokenRequest}")
	must(n.t, err)
	var request struct{ Status struct{ Token string } }
	must(n.t, json.Unmarshal(answer, &request))
	return request.Status.Token
}

// Grant applies the Role that an error prints, and binds it to a service account.
func (n Namespace) Grant(account string, refusal error) {
	n.t.Helper()
	_, role, found := strings.Cut(fmt.Sprint(refusal), "bind it to that user: ")
	var o struct {
		Kind     string
		Metadata struct{ Name string }
	}
	if !found || yaml.Unmarshal([]byte(role), &o) != nil {
		n.t.Fatalf("there is no Role in the error %v", refusal)
	}
	n.Apply("%s", role)
	n.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %sBinding, metadata: {name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[2]s}, subjects: [{kind: ServiceAccount, name: %s, namespace: %s}]}`,
		o.Kind, o.Metadata.Name, account, n.Name)
}

// AwaitAccess waits until a service account may watch a resource's object of that name.
// The server learns of a binding a moment after it is written.
func (n Namespace) AwaitAccess(account string, r kubeapi.Resource, name string) {
	n.t.Helper()
	review := fmt.Sprintf(`{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: "system:serviceaccount:%s:%s",
  resourceAttributes: {namespace: %[1]s, verb: watch, group: %[3]q, resource: %s, name: %q}}}`, n.Name, account, r.Group, r.Name, name)
	testkit.Eventually(n.t, account+" to have access to "+r.Name, func() bool {
		answer, err := n.server.Do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
		var result struct{ Status struct{ Allowed bool } }
		must(n.t, errors.Join(err, json.Unmarshal(answer, &result)))
		return result.Status.Allowed
	})
}

// Kubeconfig writes a kubeconfig for the namespace, and returns the environment that names
// it. An empty token is the administrator's. A later call replaces the file.
func (n Namespace) Kubeconfig(token string) []string {
	n.t.Helper()
	path := filepath.Join(n.server.dir, n.Name)
	must(n.t, os.WriteFile(path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: cert}}]
users: [{name: test, user: {token: %s}}]
`, n.Name, serverURL, cmp.Or(token, adminToken)), 0o600))
	return []string{"KUBECONFIG=" + path}
}

// Pod mounts a token as the kubelet does, and returns a pod's environment. The process
// has one such folder, so a later call replaces the token.
func (n Namespace) Pod(token string) []string {
	n.t.Helper()
	must(n.t, os.MkdirAll(kubeapi.AccountDir, 0o700))
	for name, content := range map[string]string{"token": token, "namespace": n.Name, "ca.crt": string(n.server.cert)} {
		path := filepath.Join(kubeapi.AccountDir, name)
		must(n.t, errors.Join(os.WriteFile(path+".new", []byte(content), 0o600), os.Rename(path+".new", path)))
	}
	return []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=6443"}
}
