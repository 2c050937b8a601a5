package nacos_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/rollout"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var modules = []service.Module{nacos.Module()}

func open(t *testing.T, s nacos.Settings) *nacos.Registry {
	t.Helper()
	r, err := nacos.New(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// A stub gives fixed answers in Nacos's forms, so that these tests run everywhere. Those
// in real_test.go hold the driver to a real server.
type stub struct {
	*httptest.Server
	registered chan url.Values
}

// newStub lists hosts as the instances of Ledger, and holds files by group/dataID.
func newStub(hosts string, files map[string]string) stub {
	registered, mux := make(chan url.Values, 100), http.NewServeMux()
	mux.HandleFunc("/nacos/v1/ns/service/list", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"doms": ["Ledger", "empty"]}`) })
	mux.HandleFunc("/nacos/v1/ns/instance/list", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"hosts": [%s]}`, map[string]string{"DEFAULT_GROUP@@Ledger": hosts}[r.FormValue("serviceName")])
	})
	mux.HandleFunc("/nacos/v1/ns/instance/beat", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"code": 20404}`) })
	mux.HandleFunc("/nacos/v1/ns/instance", func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.ParseForm() == nil {
			registered <- r.PostForm
		}
	})
	mux.HandleFunc("/nacos/v1/cs/configs", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-MD5", "0")
		fmt.Fprint(w, files[r.FormValue("group")+"/"+r.FormValue("dataId")])
	})
	return stub{httptest.NewServer(mux), registered}
}

func serve(t *testing.T, hosts string, files map[string]string) stub {
	s := newStub(hosts, files)
	t.Cleanup(s.Close)
	return s
}

func TestInstancesAreReadAsJavaReadsThem(t *testing.T) {
	s := serve(t, `
		{"ip": "127.0.0.1", "port": 2, "weight": 0.5, "healthy": true, "clusterName": "north", "metadata": {"secure": "true", "zone": "a", "IPv6": null}},
		{"ip": "127.0.0.1", "port": 1, "weight": 2, "healthy": true, "clusterName": "south", "metadata": {"virga.status": "DOWN"}},
		{"ip": "127.0.0.1", "port": 3, "weight": 0, "healthy": true, "clusterName": "north"},
		{"ip": "127.0.0.1", "port": 4, "weight": 1, "healthy": false, "clusterName": "west"}`, nil)
	const (
		south = "http://127.0.0.1:1 UP 200 south;"
		north = "https://127.0.0.1:2 UP 50 northa;http://127.0.0.1:3 OUT_OF_SERVICE 0 north;"
		west  = "http://127.0.0.1:4 DOWN 100 west;"
	)
	inZones := strings.NewReplacer("south", "southsouth", "northa", "northnorth", "north", "northnorth", "west", "westwest")
	for asZone, want := range map[bool]string{false: south + north + west, true: inZones.Replace(south + north + west)} {
		r := open(t, nacos.Settings{Server: nacos.Server{Addrs: []string{s.URL}}, ClusterAsZone: asZone})
		instances, _, err := r.Watch(t.Context(), "ledger", 0)
		var got strings.Builder
		for _, inst := range instances {
			fmt.Fprintf(&got, "%s %s %d %s%s;", inst.URL(), inst.Status, inst.Weight, inst.Metadata["nacos.cluster"], inst.Zone)
		}
		if err != nil || got.String() != want {
			t.Errorf("as a zone, %t: %s, %v; want %s", asZone, &got, err, want)
		}
		if names, _, err := r.Services(t.Context(), 0); err != nil || fmt.Sprint(names) != "[ledger]" {
			t.Errorf("Services = %v, %v", names, err)
		}
	}
}

func TestCallsLeaveTheirClusterOnlyWhenItFails(t *testing.T) {
	var hosts []string
	servers := map[string]*httptest.Server{}
	for _, cluster := range []string{"north", "south"} {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, cluster) }))
		defer s.Close()
		servers[cluster] = s
		hosts = append(hosts, fmt.Sprintf(`{"ip": "127.0.0.1", "port": %d, "weight": 1, "healthy": true, "clusterName": %q}`, s.Listener.Addr().(*net.TCPAddr).Port, cluster))
	}
	args := append(flags("spring.cloud.nacos.", "server-addr="+serve(t, strings.Join(hosts, ","), nil).URL+" discovery.cluster-name=north"),
		"--spring.cloud.loadbalancer.nacos.enabled=true", "--server.port=0")
	svc, err := service.App{Name: "caller", Modules: modules}.New(t.Context(), service.WithArgs(args...), service.WithEnviron(), service.WithDir(""), service.WithLogOutput(t.Output()))
	if err != nil {
		t.Fatal(err)
	}
	defer svc.Close()
	for _, want := range []string{"north", "south"} {
		for range 20 {
			if _, got := testkit.Answer((&http.Client{Transport: svc.Client()}).Get("http://ledger/")); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
		servers[want].Close()
	}
}

func TestCostGrowsNoFasterThanTheInstances(t *testing.T) {
	allocations := func(n int) float64 {
		hosts := make([]string, n)
		for i := range hosts {
			hosts[i] = fmt.Sprintf(`{"ip": "127.0.0.1", "port": %d, "weight": 1, "healthy": true}`, 10_000+i)
		}
		r := open(t, nacos.Settings{Server: nacos.Server{Addrs: []string{serve(t, strings.Join(hosts, ","), nil).URL}, Timeout: testkit.MaxWait}})
		return testing.AllocsPerRun(2, func() {
			if got, _, err := r.Watch(t.Context(), "ledger", 0); len(got) != n {
				t.Fatalf("%d instances, %v", len(got), err)
			}
		})
	}
	if few, many := allocations(500), allocations(5000); many > 10.2*few {
		t.Errorf("%.0f allocations for 500 instances, and %.0f for 5,000", few, many)
	}
}

func TestAnotherServersAnswerIsNoEmptyList(t *testing.T) {
	for _, body := range []string{"{}", "<html>"} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		if got, _, err := open(t, nacos.Settings{Server: nacos.Server{Addrs: []string{other.URL}}}).Watch(t.Context(), "ledger", 0); err == nil {
			t.Errorf("%s gave %v", body, got)
		}
		other.Close()
	}
}

func TestAnInstanceThatIsDownSendsNoHeartbeat(t *testing.T) {
	s := serve(t, "", nil)
	r, inst := open(t, nacos.Settings{Server: nacos.Server{Addrs: []string{s.URL}}}), registry.Instance{Service: "ledger", Host: "127.0.0.1", Port: 1}
	if err := r.Renew(t.Context(), inst); !errors.Is(err, registry.ErrNotRegistered) {
		t.Errorf("Renew = %v", err)
	}
	inst.Status = registry.Down
	if err := r.Renew(t.Context(), inst); err != nil {
		t.Fatal(err)
	}
	if got := <-s.registered; got.Get("healthy") != "false" || got.Get("weight") != "0" {
		t.Errorf("registered %v", got)
	}
}

func flags(prefix, keys string) (all []string) {
	for key := range strings.FieldsSeq(keys) {
		all = append(all, "--"+prefix+key)
	}
	return all
}

func TestDiscoveryKeysDecideWhatIsRegistered(t *testing.T) {
	s := serve(t, "", nil)
	rollout.Launch(t, service.App{Name: "ledger", Modules: modules}, append(flags("spring.cloud.nacos.", "server-addr="+s.URL+`
		discovery.namespace=prod discovery.group=SALES discovery.cluster-name=north discovery.service=Books discovery.weight=0.25
		discovery.ip=127.0.0.2 discovery.port=81 discovery.secure=true discovery.metadata.Team-Name=a&b discovery.heart-beat-timeout=20000`),
		"--virga.shutdown.linger=0")...)
	want := url.Values{
		"namespaceId": {"prod"}, "groupName": {"SALES"}, "serviceName": {"SALES@@Books"}, "clusterName": {"north"}, "ip": {"127.0.0.2"}, "port": {"81"},
		"weight": {"0.25"}, "healthy": {"true"}, "ephemeral": {"true"},
		"metadata": {`{"Team-Name":"a\u0026b","preserved.heart.beat.timeout":"20000","secure":"true"}`},
	}
	if got := <-s.registered; got.Encode() != want.Encode() {
		t.Errorf("registered %v\nwant %v", got, want)
	}
}

func start(t *testing.T, modules []service.Module, flags ...string) (*configcenter.Snapshot, error) {
	svc, err := service.App{Name: "ledger", Modules: modules}.New(t.Context(), service.WithArgs(append(flags, "--server.port=0")...),
		service.WithEnviron(), service.WithDir(""), service.WithLogOutput(t.Output()))
	if err != nil {
		return nil, err
	}
	defer svc.Close()
	return svc.Config().Snapshot(), nil
}

func TestConfigKeysDecideWhatIsRead(t *testing.T) {
	s := serve(t, "", map[string]string{
		"DEFAULT_GROUP/ledger.properties": "from=default", "SALES/books.yaml": "from: named", "COMMON/a.yml": "from: a", "DEFAULT_GROUP/b.yml": "from: b",
	})
	const c = " spring.cloud.nacos.config."
	for keys, want := range map[string]string{
		"":                               "",
		c + "import-check.enabled=false": "",
		c + "enabled=true":               "default",
		c + "group=SALES" + c + "prefix=books" + c + "file-extension=yaml":                                                             "named",
		c + "name=x" + c + "shared-configs[0].data-id=a.yml" + c + "shared-configs[0].group=COMMON":                                    "a",
		c + "name=x" + c + "shared-configs[0].data-id=a.yml" + c + "shared-configs[0].group=COMMON" + c + "extension-configs[0]=b.yml": "b",
		c + "name=x" + c + "shared-configs=b.yml":                                                                                      "b",
		c + "name=x" + c + "shared-dataids=b.yml":                                                                                      "b",
		"spring.config.import=nacos:b.yml":                                                                                             "b",
		"spring.config.import=nacos:b.yml" + c + "enabled=false":                                                                       "",
	} {
		snapshot, err := start(t, modules, flags("", "spring.cloud.nacos.server-addr="+s.URL+" "+keys)...)
		if err != nil {
			t.Fatalf("%s: %v", keys, err)
		}
		if p, _ := snapshot.Lookup("from"); p.Value != want {
			t.Errorf("%s: read %q, want %q", keys, p.Value, want)
		}
	}
}

func TestBadKeysStopTheStart(t *testing.T) {
	s := serve(t, "", nil)
	for key, want := range map[string]string{
		"discovery.server-addr=ops:hunter2@localhost": "without credentials",
		"discovery.weight=-1":                         "discovery.weight",
		"discovery.endpoint=localhost":                "an address server is not supported",
		"config.access-key=hunter2":                   "set spring.cloud.nacos.username",
		"config.file-extension=xml":                   "config.file-extension",
		"config.shared-configs[0].group=A":            "needs a data-id",
	} {
		_, err := start(t, modules, flags("spring.cloud.nacos.", "server-addr="+s.URL+" "+key)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, want %q", key, err, want)
		}
	}
}

func TestAServiceWithoutTheModuleIsToldWhatToImport(t *testing.T) {
	for keys, refused := range map[string]bool{
		"spring.cloud.nacos.discovery.server-addr=127.0.0.1:1":                                  true,
		"spring.cloud.nacos.config.server-addr=127.0.0.1:1":                                     true,
		"spring.config.import=nacos:a.yml":                                                      true,
		"spring.config.import=optional:nacos:a.yml":                                             false,
		"spring.cloud.nacos.server-addr=127.0.0.1:1 spring.cloud.nacos.discovery.enabled=false": false,
	} {
		_, err := start(t, nil, flags("", keys)...)
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "add nacos.Module()") {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

func Example() {
	server := newStub(`{"ip": "10.0.0.5", "port": 8080, "weight": 1, "healthy": true}`, nil)
	defer server.Close()

	driver, err := nacos.New(nacos.Settings{Server: nacos.Server{Addrs: []string{server.URL}}})
	if err != nil {
		log.Print(err)
		return
	}
	defer driver.Close()
	cache := registry.NewCache(driver, registry.CacheOptions{})
	defer cache.Close()

	instances, err := cache.Instances(context.Background(), "ledger")
	fmt.Println(instances[0].URL(), instances[0].Status, err)
	// Output: http://10.0.0.5:8080 UP <nil>
}
