package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/kubetest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/kubeapi"
	"github.com/virga/virga/registry"
)

const httpPort = "{name: http, port: 8080}"

// addLedger creates the Service ledger. metadata and ports are parts of its YAML.
func addLedger(ns kubetest.Namespace, metadata, ports string) {
	ns.Apply("{apiVersion: v1, kind: Service, metadata: {name: ledger, %s}, spec: {selector: {app: ledger}, ports: [%s]}}", metadata, ports)
}

func readyAt(ip string) string { return kubetest.Endpoint(ip, kubetest.Ready) }

func describe(instances []registry.Instance) string {
	var all []string
	for _, inst := range instances {
		all = append(all, inst.URL()+" "+inst.Status.String())
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// await watches until the instances have the description, and returns them.
func await(t *testing.T, r *Registry, service, want string) []registry.Instance {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
	defer cancel()
	var last string
	for since := registry.Version(0); ; {
		instances, version, err := r.Watch(ctx, service, since)
		if err != nil {
			t.Fatalf("%v\ngot  %s\nwant %s", err, last, want)
		}
		last, since = describe(instances), version
		if last == want {
			return instances
		}
	}
}

func TestThePortIsChosenAsInSpring(t *testing.T) {
	const a, web, secure, dns = "{name: a, port: 1}", "{name: http, port: 2}", "{name: https, port: 3}", "{name: dns, port: 4, protocol: UDP}"
	for name, c := range map[string]struct {
		ports                      []string
		metadata, slicePorts, want string
		settings                   Settings
	}{
		"one without a name":     {ports: []string{"{port: 80}"}, slicePorts: `{name: "", port: 8080}`, want: "http://10.1.0.1:8080"},
		"http":                   {ports: []string{a, web}, want: "http://10.1.0.1:2"},
		"https before http":      {ports: []string{web, secure}, want: "https://10.1.0.1:3"},
		"the setting":            {ports: []string{secure, a}, settings: Settings{PrimaryPort: "a"}, want: "http://10.1.0.1:1"},
		"the label":              {ports: []string{a, web}, metadata: "labels: {primary-port-name: http}", settings: Settings{PrimaryPort: "a"}, want: "http://10.1.0.1:2"},
		"the first TCP port":     {ports: []string{dns, a, "{name: b, port: 5}"}, want: "http://10.1.0.1:1"},
		"a known secure port":    {ports: []string{"{name: a, port: 8443}"}, want: "https://10.1.0.1:8443"},
		"a secured Service":      {ports: []string{a}, metadata: `annotations: {secured: "yes"}`, want: "https://10.1.0.1:1"},
		"pods that lack the one": {ports: []string{a, web}, slicePorts: a},
	} {
		t.Run(name, func(t *testing.T) {
			ns, ports := server.Namespace(t), strings.Join(c.ports, ",")
			addLedger(ns, c.metadata, ports)
			if c.slicePorts != "" {
				ports = c.slicePorts
			}
			ns.Slice("ledger", "ledger-1", ports, readyAt("10.1.0.1"))
			got, _, err := open(t, ns.Kubeconfig(""), c.settings).Watch(t.Context(), "ledger", 0)
			if err != nil || strings.TrimSuffix(describe(got), " UP") != c.want {
				t.Errorf("got %q, %v; want %q", describe(got), err, c.want)
			}
		})
	}
}

func TestConditionsDecideTheStatus(t *testing.T) {
	ns := server.Namespace(t)
	r, e := open(t, ns.Kubeconfig(""), Settings{}), kubetest.Endpoint
	addLedger(ns, "", httpPort)
	ns.Slice("ledger", "a", httpPort, e("10.1.0.1", "{}"), e("10.1.0.2", kubetest.NotReady), e("10.1.0.3", kubetest.Draining))
	await(t, r, "ledger", "http://10.1.0.1:8080 UP, http://10.1.0.2:8080 DOWN, http://10.1.0.3:8080 OUT_OF_SERVICE")
	await(t, open(t, ns.Kubeconfig(""), Settings{IncludeNotReady: true}), "ledger",
		"http://10.1.0.1:8080 UP, http://10.1.0.2:8080 UP, http://10.1.0.3:8080 OUT_OF_SERVICE")

	// The first slice is out of date, and no pod is left that is ready.
	ns.Slice("ledger", "b", httpPort, e("10.1.0.1", kubetest.Stopped))
	await(t, r, "ledger", "http://10.1.0.1:8080 OUT_OF_SERVICE, http://10.1.0.2:8080 DOWN, http://10.1.0.3:8080 UP")

	ns.Delete("v1", "Service", "ledger")
	await(t, r, "ledger", "")
}

func TestAPodWithTwoAddressesIsOneInstance(t *testing.T) {
	slice := func(family, ip string) endpointSlice {
		e := endpoint{Addresses: []string{ip}}
		e.TargetRef.UID = "one"
		return endpointSlice{AddressType: family, Ports: []port{{Protocol: "TCP", Port: 80}}, Endpoints: []endpoint{e}}
	}
	for families, want := range map[string]string{"IPv6 IPv4": "http://[fd00::1]:80 UP", "IPv4": "http://10.1.0.1:80 UP"} {
		var service serviceObject
		service.Spec.IPFamilies = strings.Fields(families)
		pods := new(Settings).appendCandidates(nil, service, []endpointSlice{slice("IPv4", "10.1.0.1"), slice("IPv6", "fd00::1")}, nil)
		if got := describe(instancesOf(pods)); got != want {
			t.Errorf("%s: got %s", families, got)
		}
	}
}

func TestATerminatingPodIsSparedByAReadyOneInAnotherNamespace(t *testing.T) {
	here, there := server.Namespace(t), server.Namespace(t)
	addLedger(here, "", httpPort)
	addLedger(there, "", httpPort)
	here.Slice("ledger", "a", httpPort, readyAt("10.1.0.1"))
	there.Slice("ledger", "a", httpPort, kubetest.Endpoint("10.2.0.1", kubetest.Draining))
	await(t, open(t, here.Kubeconfig(""), Settings{Namespaces: []string{here.Name, there.Name}}), "ledger",
		"http://10.1.0.1:8080 UP, http://10.2.0.1:8080 OUT_OF_SERVICE")
}

func TestTheRoleIsAlwaysInTheMetadata(t *testing.T) {
	var service serviceObject
	service.Metadata.Labels = map[string]string{roleLabel: "gateway"}
	for _, labels := range []Part{{Omit: true}, {Prefix: "label."}} {
		if got := (Metadata{Labels: labels}).of(service, endpointSlice{}); got[roleLabel] != "gateway" {
			t.Errorf("%+v: got %v", labels, got)
		}
	}
}

func TestMetadataFollowsTheServiceAndItsPods(t *testing.T) {
	ns := server.Namespace(t)
	ns.Token("default")
	addLedger(ns, `labels: {team: money, version: v1}, annotations: {note: 早安, `+lastApplied+`: "{}"}`, httpPort)
	ns.Slice("ledger", "a", httpPort, "{addresses: [10.1.0.1], zone: north, targetRef: {name: one, uid: u1}}")
	r := open(t, ns.Kubeconfig(""), Settings{Metadata: Metadata{Annotations: Part{Prefix: "a."}, PodLabels: true}})
	want := map[string]string{"team": "money", "version": "v1", "a.note": "早安", "port.http": "8080", "k8s_namespace": ns.Name, "type": "ClusterIP"}
	awaitMetadata := func() {
		t.Helper()
		testkit.Eventually(t, fmt.Sprint(want), func() bool {
			inst := await(t, r, "ledger", "http://10.1.0.1:8080 UP")[0]
			return maps.Equal(inst.Metadata, want) && inst.Zone == "north" && inst.ID == "u1"
		})
	}
	awaitMetadata()

	ns.Apply("%s", pod("one", "{app: ledger, version: v2}", "{private: x}"))
	want["app"], want["version"] = "ledger", "v2"
	awaitMetadata()

	ns.Apply("{apiVersion: v1, kind: Service, metadata: {name: ledger}, spec: {selector: {app: green}, ports: [%s]}}", httpPort)
	ns.Apply("%s", pod("one", "{app: green}", "{}"))
	want = map[string]string{"app": "green", "port.http": "8080", "k8s_namespace": ns.Name, "type": "ClusterIP"}
	awaitMetadata()
}

func TestNamespacesAndLabelsSelectServices(t *testing.T) {
	here, there := server.Namespace(t), server.Namespace(t)
	addLedger(here, "labels: {test: "+here.Name+"}", httpPort)
	addLedger(there, "labels: {test: "+here.Name+", far: away}", httpPort)
	here.Slice("ledger", "a", httpPort, readyAt("10.1.0.1"))
	there.Slice("ledger", "a", httpPort, readyAt("10.2.0.1"))
	const near, far = "http://10.1.0.1:8080 UP", "http://10.2.0.1:8080 UP"
	for _, c := range []struct {
		settings      Settings
		service, want string
	}{
		{Settings{}, "LEDGER", near},
		{Settings{}, "ledger." + there.Name, far},
		{Settings{}, "ledger." + there.Name + ".svc.cluster.local", far},
		{Settings{}, "ledger." + there.Name + ".example.com", ""},
		{Settings{}, "ledger,metadata.name!=x", ""},
		{Settings{}, "ledger.x/../" + there.Name, ""},
		{Settings{Cluster: Cluster{Namespace: there.Name}}, "ledger", far},
		{Settings{Namespaces: []string{here.Name, there.Name}}, "ledger", near + ", " + far},
		{Settings{AllNamespaces: true, ServiceLabels: map[string]string{"test": here.Name}}, "ledger", near + ", " + far},
		{Settings{ServiceLabels: map[string]string{"far": "away"}}, "ledger", ""},
	} {
		got, _, err := open(t, here.Kubeconfig(""), c.settings).Watch(t.Context(), c.service, 0)
		if err != nil || describe(got) != c.want {
			t.Errorf("%s with %+v: got %q, %v; want %q", c.service, c.settings, describe(got), err, c.want)
		}
	}
}

func TestAMissingPermissionPrintsARoleThatSuffices(t *testing.T) {
	for _, s := range []Settings{{}, {AllNamespaces: true, Metadata: Metadata{PodLabels: true}}} {
		ns := server.Namespace(t)
		ns.Apply("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {a: b}, ports: [%s]}}", ns.Name, httpPort)
		r := open(t, ns.Pod(ns.Token("shop")), s)
		_, _, err := r.Watch(t.Context(), ns.Name, 0)
		if !errors.Is(err, kubeapi.ErrForbidden) || !strings.Contains(err.Error(), ns.Name+":shop") {
			t.Fatalf("got %v", err)
		}
		ns.Grant("shop", err)
		ns.AwaitAccess("shop", kubeapi.Services, "")
		await(t, r, ns.Name, "")
		ns.Slice(ns.Name, "a", httpPort, readyAt("10.1.0.1"))
		await(t, r, ns.Name, "http://10.1.0.1:8080 UP")
		if names, _, err := r.Services(t.Context(), 0); !slices.Contains(names, ns.Name) {
			t.Errorf("Services = %v, %v", names, err)
		}
	}
}

func TestCredentialsRotate(t *testing.T) {
	ns := server.Namespace(t)
	token := ns.Token("shop")
	_, _, err := open(t, ns.Pod(token), Settings{}).Watch(t.Context(), "ledger", 0)
	ns.Grant("shop", err)
	ns.AwaitAccess("shop", kubeapi.Services, "")
	for name, mount := range map[string]func(string) []string{"pod": ns.Pod, "kubeconfig": ns.Kubeconfig} {
		r := open(t, mount("expired"), Settings{})
		if _, _, err := r.Services(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "expired") {
			t.Fatalf("%s: got %v", name, err)
		}
		mount(token)
		if _, _, err := r.Services(t.Context(), 0); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyServicesInUseAreWatched(t *testing.T) {
	ns := server.Namespace(t)
	watching := func() bool { // the server's own watches are of all namespaces
		metrics, err := server.Do(http.MethodGet, "/metrics", "")
		for line := range strings.Lines(string(metrics)) {
			if strings.HasPrefix(line, "apiserver_longrunning_requests{") && strings.Contains(line, `"endpointslices",scope="namespace"`) {
				return !strings.HasSuffix(line, " 0\n")
			}
		}
		return err != nil
	}
	cache := registry.NewCache(open(t, ns.Kubeconfig(""), Settings{}), registry.CacheOptions{})
	defer cache.Close()
	testkit.Eventually(t, "no watch", func() bool { return !watching() })
	subscription := cache.Subscribe("ledger", func([]registry.Instance) {})
	testkit.Eventually(t, "a watch", watching)
	subscription.Close()
	time.Sleep(idleTime) // the metrics are too large to poll for that long
	testkit.Eventually(t, "the watch to end", func() bool { return !watching() })
}

func TestAChangeArrivesWithinASecond(t *testing.T) {
	ns := server.Namespace(t)
	addLedger(ns, "", httpPort)
	r := open(t, ns.Kubeconfig(""), Settings{})
	await(t, r, "ledger", "")
	var delays []time.Duration
	for n := range 5 {
		ip := fmt.Sprint("10.1.0.", n+1)
		ns.Slice("ledger", "a", httpPort, readyAt(ip))
		written := time.Now()
		await(t, r, "ledger", "http://"+ip+":8080 UP")
		delays = append(delays, time.Since(written))
	}
	slices.Sort(delays)
	t.Log(delays)
	if delays[2] > time.Second { // a busy machine may delay a few
		t.Error("the median delay is above a second")
	}
}

func TestTheLastInstancesServeWhileTheServerIsAway(t *testing.T) {
	ns := server.Namespace(t)
	addLedger(ns, "", httpPort)
	ns.Slice("ledger", "a", httpPort, readyAt("10.1.0.1"))
	cache := registry.NewCache(open(t, ns.Kubeconfig(""), Settings{}), registry.CacheOptions{})
	defer cache.Close()
	var latest atomic.Value
	subscription := cache.Subscribe("ledger", func(instances []registry.Instance) {
		latest.Store(describe(instances))
		if len(instances) == 0 {
			t.Error("the instances were lost")
		}
	})
	if err := subscription.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	server.Stop()
	testkit.Eventually(t, "the outage to show", func() bool { return subscription.Err() != nil })
	server.Start(t)
	ns.Slice("ledger", "a", httpPort, readyAt("10.1.0.2"))
	testkit.Eventually(t, "the new instance", func() bool { return latest.Load() == "http://10.1.0.2:8080 UP" })
}
