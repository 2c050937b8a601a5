package kubernetes

import (
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	kubeconfig "github.com/virga/virga/configcenter/kubernetes"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

func readerOf(t *testing.T, yaml string) *keys.Reader {
	t.Helper()
	s, err := configcenter.Parse("application.yml", "spring.cloud.kubernetes: {"+yaml+"}")
	if err != nil {
		t.Fatal(err)
	}
	return keys.NewReader(s)
}

func TestDiscoveryKeys(t *testing.T) {
	r := readerOf(t, `client.namespace: shop, discovery: {namespaces: [a, b], primaryPortName: web, known-secure-ports: "9443",
  service-labels: {"[app.kubernetes.io/part-of]": Shop}, metadata: {add-labels: false, ports-prefix: p-, add-pod-labels: true}}`)
	want := Settings{
		Cluster: Cluster{Namespace: "shop"}, Namespaces: []string{"a", "b"}, PrimaryPort: "web", SecurePorts: []int{9443},
		ServiceLabels: map[string]string{"app.kubernetes.io/part-of": "Shop"},
		Metadata:      Metadata{Labels: Part{Omit: true}, Ports: Part{Prefix: "p-"}, PodLabels: true},
	}
	if got := readDiscovery(r, service.Env{}); !reflect.DeepEqual(got, want) || r.Err() != nil || r.Unread() != nil {
		t.Errorf("got  %+v\nwant %+v\nerror %v, unread %v", got, want, r.Err(), r.Unread())
	}
}

func TestConfigurationKeys(t *testing.T) {
	type list = []kubeconfig.Selector
	team := map[string]string{"team": "a"}
	for yaml, want := range map[string]kubeconfig.Settings{
		"a: b":                  {ConfigMaps: list{{}}},
		"reload.enabled: false": {ConfigMaps: list{{}}, NoWatch: true},
		"config.enabled: false, secrets.enabled: true":       {Secrets: list{{}}},
		"secrets: {enable-api: true, name: db}":              {ConfigMaps: list{{}}, Secrets: list{{Name: "db"}}},
		"secrets: {enabled: true, enable-api: false}":        {ConfigMaps: list{{}}},
		"config: {use-name-as-prefix: true, labels.team: a}": {ConfigMaps: list{{}, {Labels: team}}},
		`config: {namespace: x, include-profile-specific-sources: false, sources: [{name: a, use-name-as-prefix: true},
  {namespace: z, explicit-prefix: p, include-profile-specific-sources: true}, {labels.team: a, use-name-as-prefix: true}]}`: {ConfigMaps: list{
			{Name: "a", Namespace: "x", NoProfiles: true, Prefix: "a", NameAsPrefix: true},
			{Namespace: "z", Prefix: "p"},
			{Namespace: "x", NoProfiles: true, NameAsPrefix: true},
			{Namespace: "x", NoProfiles: true, NameAsPrefix: true, Labels: team},
		}},
	} {
		r := readerOf(t, yaml)
		if got := readConfig(r, service.Env{}); !reflect.DeepEqual(got, want) || r.Err() != nil {
			t.Errorf("%s:\ngot  %+v, %v\nwant %+v", yaml, got, r.Err(), want)
		}
	}
}

func TestMistakesStopTheStart(t *testing.T) {
	const key, imported = " --spring.cloud.kubernetes.", "--spring.config.import=kubernetes:"
	broken := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(broken, []byte("users: [{name: a, user: {token: hunter2}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		flags, variable, want string
		unlinked              bool
	}{
		{flags: key + "discovery.namespaces=a"},
		{flags: discover + key + "enabled=false"},
		{flags: "--spring.config.import=optional:kubernetes:"},
		{flags: "--spring.config.import=optional:kubernetes:", unlinked: true},
		{flags: discover, unlinked: true, want: "add kubernetes.Module()"},
		{flags: imported, unlinked: true, want: "add kubernetes.Module()"},
		{flags: discover, want: "not in a pod, and KUBECONFIG is not set"},
		{flags: imported, want: "not in a pod, and KUBECONFIG is not set"},
		{flags: discover, variable: "KUBECONFIG=" + broken + ".missing", want: "the file is missing"},
		{flags: discover, variable: "KUBECONFIG=" + broken, want: "yaml: line 1"},
		{flags: key + "discovery.enabled=maybe", want: "discovery.enabled"},
		{flags: discover + key + "discovery.namespaces=a/b", want: "cannot name a namespace"},
		{flags: discover + key + "discovery.service-labels.a=b,c", want: "not a valid Kubernetes label"},
		{flags: discover + key + "discovery.filter=x", want: "the expression is not evaluated"},
		{flags: discover + key + "client.oauth-token=hunter2", want: "client.oauth-token"},
		{flags: imported + key + "secrets.paths[0]=/etc/secrets", want: "configtree:"},
	} {
		a := app("shop", http.NotFound)
		if c.unlinked {
			a.Modules = nil
		}
		svc, err := a.New(t.Context(), service.WithArgs(strings.Fields(c.flags)...), service.WithEnviron(strings.Fields(c.variable)...),
			service.WithDir(""), service.WithLogOutput(t.Output()))
		var got string
		if err == nil {
			svc.Close()
		} else {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", c.flags, got, c.want)
		}
	}
}
