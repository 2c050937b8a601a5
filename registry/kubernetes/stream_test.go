package kubernetes

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

// scripted returns the environment for a stand-in API server that has the Service ledger,
// and answers for its EndpointSlices with the two functions. The real server cannot be
// made to expire a watch on demand, and would take most of a benchmark's time.
func scripted(t testing.TB, list func() string, watch func(from string, send func(string), ended <-chan struct{})) []string {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		send := func(text string) {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
		}
		switch services, watching := strings.HasSuffix(r.URL.Path, "/services"), r.URL.Query().Has("watch"); {
		case services && watching:
			<-r.Context().Done()
		case services:
			send(`{"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "ledger", "labels": {"app": "ledger"}}}]}`)
		case watching:
			watch(r.URL.Query().Get("resourceVersion"), send, r.Context().Done())
		default:
			send(`{"metadata": {"resourceVersion": "1"}, "items": [` + list() + "]}")
		}
	}))
	t.Cleanup(api.Close)
	path := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf("current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: %q}}]", api.URL)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"KUBECONFIG=" + path}
}

// sliceJSON returns slice n, whose pods' addresses depend on the generation.
func sliceJSON(n, generation, pods int) string {
	s := endpointSlice{Ports: []port{{Name: "http", Protocol: "TCP", Port: 80}}}
	s.Metadata.Name = fmt.Sprint(n)
	for i := range pods {
		e := endpoint{Addresses: []string{fmt.Sprintf("10.%d.%d.%d", generation, n, i)}}
		e.TargetRef.UID = e.Addresses[0]
		s.Endpoints = append(s.Endpoints, e)
	}
	text, _ := json.Marshal(s)
	return string(text)
}

func TestAWatchResumesAndExpiresWithoutAnError(t *testing.T) {
	var lists atomic.Int32
	environ := scripted(t, func() string { return sliceJSON(0, int(lists.Add(1)), 1) }, func(from string, send func(string), ended <-chan struct{}) {
		switch {
		case lists.Load() > 1:
			<-ended
		case from == "1":
			send(`{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}}`)
		case from == "7":
			send(`{"type": "ERROR", "object": {"kind": "Status", "code": 410}}`)
		}
	})
	await(t, open(t, environ, Settings{}), "ledger", "http://10.2.0.0:80 UP")
}

// BenchmarkChurn follows a service into a balancer. In "one", an operation replaces the pods
// of one slice of 100. In "all", it replaces every pod, slice by slice, within a second.
// Most of the time is spent waiting, so compare the allocations.
func BenchmarkChurn(b *testing.B) {
	for _, share := range []string{"one", "all"} {
		for _, size := range []int{500, 5000} {
			b.Run(fmt.Sprint(share, "/", size), func(b *testing.B) { churn(b, size/100, share == "all") })
		}
	}
}

func churn(b *testing.B, count int, all bool) {
	var objects [2][]string // by generation
	for n := range count {
		for generation := range objects {
			objects[generation] = append(objects[generation], sliceJSON(n, generation, 100))
		}
	}
	changes := make(chan string)
	environ := scripted(b, func() string { return strings.Join(objects[0], ",") }, func(_ string, send func(string), ended <-chan struct{}) {
		for {
			select {
			case object := <-changes:
				send(`{"type": "MODIFIED", "object": `)
				send(object)
				send("}")
			case <-ended:
				return
			}
		}
	})
	cache := registry.NewCache(open(b, environ, Settings{}), registry.CacheOptions{})
	defer cache.Close()
	balancer, err := lb.New(lb.Settings{}, lb.Options{})
	if err != nil {
		b.Fatal(err)
	}
	var latest atomic.Pointer[[]registry.Instance]
	err = cache.Subscribe("ledger", func(instances []registry.Instance) {
		balancer.SetInstances(instances)
		latest.Store(&instances)
	}).Wait(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	changing := 1
	if all {
		changing = count
	}
	b.ReportAllocs()
	for generation := 1; b.Loop(); generation = 1 - generation {
		for _, object := range objects[generation][:changing] {
			changes <- object
			time.Sleep(time.Second / time.Duration(count))
		}
		host := fmt.Sprintf("10.%d.%d.0", generation, changing-1)
		for !slices.ContainsFunc(*latest.Load(), func(inst registry.Instance) bool { return inst.Host == host }) {
			time.Sleep(10 * time.Millisecond)
		}
	}
}
