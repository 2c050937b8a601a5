package clustertest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/cmd/virga/internal/cli"
	"github.com/virga/virga/cmd/virga/internal/scaffold"
	"github.com/virga/virga/internal/test/kubetest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/kubeapi"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/service"
)

var server kubetest.Server

func TestMain(m *testing.M) { server.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A container is that of a Deployment, as the API server has stored it.
type container struct {
	Args  []string
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name          string
		ContainerPort int
	}
	StartupProbe, LivenessProbe, ReadinessProbe probe

	ip, account string
	annotations map[string]string
}

type probe struct{ HTTPGet struct{ Path, Port string } }

// deploy applies a kustomization, and lists one ready pod of its Deployment at ip.
func deploy(t *testing.T, ns kubetest.Namespace, dir, name, ip string) container {
	t.Helper()
	if _, err := exec.LookPath("kubectl"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	var warnings strings.Builder
	kustomize := exec.CommandContext(t.Context(), "kubectl", "kustomize", dir)
	kustomize.Env, kustomize.Stderr = []string{"HOME=" + t.TempDir()}, &warnings
	manifests, err := kustomize.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("kubectl kustomize: %v\n%s", err, &warnings)
	}
	must(t, ns.TryApply(string(manifests)))

	stored, err := server.Do(http.MethodGet, ns.Path("apps/v1", "Deployment", name), "")
	must(t, err)
	var deployment struct {
		Spec struct {
			Template struct {
				kubeapi.Object
				Spec struct {
					ServiceAccountName string
					Containers         []container
				}
			}
		}
	}
	must(t, json.Unmarshal(stored, &deployment))
	pod := deployment.Spec.Template
	c := pod.Spec.Containers[0]
	c.ip, c.account, c.annotations = ip, pod.Spec.ServiceAccountName, pod.Metadata.Annotations
	ns.Slice(name, name, fmt.Sprintf("{name: http, port: %d}", c.port("http")), kubetest.Endpoint(ip, kubetest.Ready))
	return c
}

func (c container) port(name string) int {
	for _, p := range c.Ports {
		if p.Name == name {
			return p.ContainerPort
		}
	}
	return 0
}

func (c container) url(port, path string) string {
	return fmt.Sprintf("http://%s:%d%s", c.ip, c.port(port), path)
}

// environ mounts the pod's token, if it has one, and returns its environment. All pods
// share one network here, so each listens on its own address only.
func (c container) environ(ns kubetest.Namespace) []string {
	environ := []string{"KUBERNETES_SERVICE_HOST=127.0.0.1"}
	if c.account != "" {
		ns.AwaitAccess(c.account, kubeapi.ConfigMaps, c.account)
		environ = ns.Pod(ns.Token(c.account))
	}
	for _, v := range c.Env {
		environ = append(environ, v.Name+"="+strings.Replace(v.Value, "0.0.0.0", c.ip, 1))
	}
	return environ
}

func get(url string) (status int, body string) {
	return testkit.Answer((&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url))
}

func await(t *testing.T, url, want string) {
	t.Helper()
	testkit.Eventually(t, url+" to show "+want, func() bool {
		status, body := get(url)
		return status == http.StatusOK && strings.Contains(body, want)
	})
}

// check does what the kubelet and Prometheus do, and finds the rest of management closed.
func (c container) check(t *testing.T) {
	t.Helper()
	for _, p := range []probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		await(t, c.url(p.HTTPGet.Port, p.HTTPGet.Path), "UP")
	}
	await(t, "http://"+c.ip+":"+c.annotations["prometheus.io/port"]+c.annotations["prometheus.io/path"], "go_goroutines")
	for url, want := range map[string]int{
		c.url("http", "/actuator/prometheus"):  http.StatusNotFound,
		c.url("management", "/actuator"):       http.StatusForbidden,
		c.url("management", "/actuator/info"):  http.StatusForbidden,
		c.url("management", "/actuator/virga"): http.StatusForbidden,
	} {
		if status, _ := get(url); status != want {
			t.Errorf("%s answers %d, want %d", url, status, want)
		}
	}
}

// command runs the virga command until the test ends.
func command(t *testing.T, environ []string, args ...string) *testkit.Log {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "")
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	log := new(testkit.Log)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { cli.Run(ctx, append(args, "--virga.shutdown.linger=0"), log, log) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
		if t.Failed() {
			t.Log(log)
		}
	})
	return log
}

// orders stands in for the new project's program, which would take long to build.
func orders(modules ...service.Module) service.App {
	return service.App{Name: "orders", Modules: modules, Build: func(svc *service.Service) (http.Handler, error) {
		mux := http.NewServeMux()
		mux.HandleFunc("/greeting", func(w http.ResponseWriter, _ *http.Request) {
			p, _ := svc.Config().Snapshot().Lookup("app.greeting")
			_, _ = io.WriteString(w, p.Value)
		})
		mux.HandleFunc("/relay", func(w http.ResponseWriter, r *http.Request) {
			req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://orders/greeting", nil)
			_, body := testkit.Answer(svc.Client().RoundTrip(req))
			_, _ = io.WriteString(w, body)
		})
		return mux, nil
	}}
}

func TestTheManifestsWork(t *testing.T) {
	server.Start(t)
	t.Setenv("GOPROXY", "off")
	project, err := scaffold.NewProject("orders", "")
	must(t, err)
	parent := t.TempDir()
	must(t, project.Create(t.Context(), parent, "(devel)", io.Discard))
	dir := filepath.Join(parent, "orders")
	gatewayDir, err := filepath.Abs("../../../../deploy/gateway")
	must(t, err)
	quiet := func(t *testing.T, log *testkit.Log) {
		if text := log.String(); strings.Contains(text, "level=WARN") || strings.Contains(text, "level=ERROR") {
			t.Errorf("the log has a warning:\n%s", text)
		}
	}

	t.Run("a service with no permissions", func(t *testing.T) {
		ns := server.Namespace(t)
		pod := deploy(t, ns, dir+"/deploy/base", "orders", "10.1.0.1")
		svc := kubetest.Launch(t, orders(), dir, pod.environ(ns))
		pod.check(t)
		await(t, pod.url("http", "/greeting"), "Hello")
		quiet(t, svc.Log)
	})

	t.Run("a service under its Role", func(t *testing.T) {
		ns := server.Namespace(t)
		pod := deploy(t, ns, dir+"/deploy/discovery", "orders", "10.2.0.1")
		svc := kubetest.Launch(t, orders(kubernetes.Module()), dir, pod.environ(ns))
		pod.check(t)
		await(t, pod.url("http", "/relay"), "Hello")
		ns.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: orders}, data: {app.greeting: Howdy}}")
		await(t, pod.url("http", "/relay"), "Howdy")
		quiet(t, svc.Log)
	})

	t.Run("the gateway under its Role", func(t *testing.T) {
		ns := server.Namespace(t)
		kubetest.Launch(t, orders(), dir, deploy(t, ns, dir+"/deploy/base", "orders", "10.3.0.1").environ(ns))
		pod := deploy(t, ns, gatewayDir, "gateway", "10.3.0.2")
		log := command(t, pod.environ(ns), pod.Args...)
		pod.check(t)
		await(t, pod.url("http", "/orders/greeting"), "Hello")
		ns.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gateway}, data: {gateway.yml: %q}}`,
			"spring.cloud.gateway.server.webflux.routes: [{id: a, uri: 'lb://orders', predicates: [Path=/greeting]}]")
		await(t, pod.url("http", "/greeting"), "Hello")
		quiet(t, log)
	})

	t.Run("the dashboard", func(t *testing.T) {
		ns := server.Namespace(t)
		environ := deploy(t, ns, dir+"/deploy/base", "orders", "10.4.0.1").environ(ns)
		kubetest.Launch(t, orders(), dir, append(environ, "SPRING_SECURITY_USER_PASSWORD=secret"))
		command(t, ns.Kubeconfig(""), "dashboard", "--spring.cloud.kubernetes.discovery.enabled=true", "--virga.dashboard.instances.password=secret")
		await(t, "http://127.0.0.1:7979/api/view?page=service&service=orders", `"addr":"10.4.0.1:8080","level":"ok","health":"Up","started"`)
	})
}
