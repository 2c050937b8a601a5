package kubernetes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/internal/test/kubetest"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/registrytest"
)

var server kubetest.Server

func TestMain(m *testing.M) { server.Main(m) }

func open(t testing.TB, environ []string, s Settings) *Registry {
	t.Helper()
	s.Cluster.Environ = environ
	r, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func TestSuite(t *testing.T) {
	server.Start(t)
	var last *controller
	registrytest.Run(t, registrytest.Harness{
		Open: func(t *testing.T) registrytest.Driver {
			ns := server.Namespace(t)
			ns.Token("default")
			last = &controller{Registry: open(t, ns.Kubeconfig(""), Settings{Metadata: Metadata{PodAnnotations: true}}), ns: ns, services: map[string]string{}}
			return last
		},
		Wipe: func(t *testing.T) {
			last.mu.Lock()
			defer last.mu.Unlock()
			server.Wipe(t)
			last.ns.Create()
			last.ns.Token("default")
			clear(last.services)
		},
		Stored: stored,
	})
}

// stored gives an instance an address that the API server takes. Kubernetes does not
// tell a pod that is starting from one that is down.
func stored(inst registry.Instance) registry.Instance {
	inst.Host = map[string]string{"127.0.0.1": "10.244.0.1", "::1": "fd00::1"}[inst.Host]
	if inst.Status == registry.Starting {
		inst.Status = registry.Down
	}
	return inst
}

// A controller makes the driver a Registrar, by writing what Kubernetes would: a Service,
// and a pod and an EndpointSlice for each instance.
type controller struct {
	*Registry
	ns kubetest.Namespace

	mu       sync.Mutex
	services map[string]string // by instance ID
}

func podName(inst registry.Instance) string {
	return fmt.Sprintf("pod-%.8x", sha256.Sum256([]byte(inst.ID)))
}

func (c *controller) Register(_ context.Context, inst registry.Instance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	inst = stored(inst)
	service, family, port := strings.ToLower(inst.Service), "IPv4", "http"
	if strings.Contains(inst.Host, ":") {
		family = "IPv6"
	}
	if inst.Secure {
		port = "https"
	}
	annotations := map[string]string{"weight": strconv.Itoa(inst.Weight)}
	maps.Copy(annotations, inst.Metadata)
	conditions := map[registry.Status]string{registry.Up: kubetest.Ready, registry.Down: kubetest.NotReady, registry.OutOfService: kubetest.Stopped}
	c.services[inst.ID] = service
	return c.ns.TryApply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {clusterIP: None, selector: {app: %[1]s}}}
---
%[2]s
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[3]s, labels: {kubernetes.io/service-name: %[1]s}}, addressType: %[4]s,
 ports: [{name: %s, port: %d}], endpoints: [{addresses: [%q], zone: %q, conditions: %s, targetRef: {name: %[3]s, uid: %[10]q}}]}`,
		service, pod(podName(inst), "{app: "+service+"}", kubetest.JSON(annotations)), podName(inst), family,
		port, inst.Port, inst.Host, inst.Zone, conditions[inst.Status], inst.ID))
}

func pod(name, labels, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: %s, annotations: %s}, spec: {
 securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
 containers: [{name: app, image: app, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`, name, labels, annotations)
}

func (c *controller) Renew(_ context.Context, inst registry.Instance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.services[inst.ID] == "" {
		return registry.ErrNotRegistered
	}
	return nil
}

func (c *controller) Deregister(_ context.Context, inst registry.Instance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	service := c.services[inst.ID]
	if service == "" {
		return nil
	}
	delete(c.services, inst.ID)
	_, err := server.Do(http.MethodDelete, c.ns.Path("discovery.k8s.io/v1", "EndpointSlice", podName(inst)), "")
	for _, other := range c.services {
		if other == service {
			return err
		}
	}
	_, serviceErr := server.Do(http.MethodDelete, c.ns.Path("v1", "Service", service), "")
	return errors.Join(err, serviceErr)
}
