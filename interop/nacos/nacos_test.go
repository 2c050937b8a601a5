// Package nacos tests the module for Nacos beside Spring Cloud Alibaba, on a real server.
package nacos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/nacostest"
	"github.com/virga/virga/internal/test/rollout"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/service"
)

func get(t *testing.T, via http.RoundTripper, url string) string {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	_, body := testkit.Answer(via.RoundTrip(req))
	return body
}

func await(t *testing.T, via http.RoundTripper, url, want string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("%q from %s", want, url), func() bool { return get(t, via, url) == want })
}

func launch(t *testing.T, app service.App, keys ...string) *service.Service {
	t.Helper()
	flags := []string{"--virga.shutdown.linger=0"}
	for _, key := range keys {
		flags = append(flags, "--"+key)
	}
	app.Modules = []service.Module{nacos.Module()}
	svc, _ := rollout.Launch(t, app, flags...)
	return svc
}

func TestServicesCallEachOther(t *testing.T) {
	const d = "spring.cloud.nacos.discovery."
	keys := append(nacostest.Open(t).Keys("discovery"), d+"group=SALES", d+"cluster-name=north", d+"weight=0.5", d+"metadata.team=早安", d+"ip=127.0.0.1",
		"spring.cloud.nacos.config.enabled=false")
	java := spring.Boot3.Start(t, "app", append(keys, "spring.application.name=Stock-Java")...)
	var broken atomic.Bool
	svc := launch(t, service.App{Name: "ledger", Build: func(svc *service.Service) (http.Handler, error) {
		svc.AddHealthCheck("db", func(context.Context) error {
			if broken.Load() {
				return errors.New("no database")
			}
			return nil
		})
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "go") }), nil
	}}, append(keys, "virga.health.interval=50")...)

	const listed = "north 0.5 早安"
	await(t, svc.Client(), "http://stock-java/who", "java")
	await(t, http.DefaultTransport, java.URL+"/instances/ledger", listed)
	await(t, http.DefaultTransport, java.URL+"/call/ledger", "go")
	if found, err := svc.Discovery().Instances(t.Context(), "stock-java"); err != nil || len(found) != 1 ||
		found[0].Weight != 50 || found[0].Metadata["team"] != "早安" || found[0].Metadata["nacos.cluster"] != "north" {
		t.Errorf("Java's instance is %+v, %v", found, err)
	}

	broken.Store(true)
	await(t, http.DefaultTransport, java.URL+"/instances/ledger", "")
	broken.Store(false)
	await(t, http.DefaultTransport, java.URL+"/instances/ledger", listed)

	restart := nacostest.Restarter()
	if restart == nil {
		return
	}
	load, stopLoad := context.WithTimeout(t.Context(), 10*time.Minute)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer stopLoad()
	calls.Go(func() {
		n := 0
		for ; timing.Sleep(load, 50*time.Millisecond); n++ {
			if got := get(t, svc.Client(), "http://stock-java/who"); got != "java" {
				t.Errorf("a call during the restart: %s", got)
				return
			}
		}
		t.Log(n, "calls during the restart")
	})
	restart(t)
	back := time.Now()
	fresh := launch(t, service.App{Name: "fresh"}, keys...) // which remembers no instance
	await(t, fresh.Client(), "http://ledger/who", "go")
	t.Log("the Go instance was back after", time.Since(back))
	await(t, fresh.Client(), "http://stock-java/who", "java")
	t.Log("the Java instance was back after", time.Since(back))
}

// ranking gives each pair of files a key that only those two have, so that the values
// show the whole order.
type ranking []string

func (r ranking) key(i, j int) string { return fmt.Sprintf("k%dx%d", min(i, j), max(i, j)) }

func (r ranking) content(name string) string {
	var text strings.Builder
	for j := range r {
		fmt.Fprintf(&text, "%s: %s\n", r.key(slices.Index(r, name), j), name)
	}
	return text.String()
}

func (r ranking) compare(t *testing.T, java *spring.App, svc *service.Service) {
	t.Helper()
	for i := range r {
		for j := i; j < len(r); j++ {
			p, _ := svc.Config().Snapshot().Lookup(r.key(i, j))
			if want := get(t, http.DefaultTransport, java.URL+"/value/"+r.key(i, j)); p.Value != want {
				t.Errorf("of %s and %s, Spring takes %q and virga %q", r[i], r[j], want, p.Value)
			}
		}
	}
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFilesRankAsInSpring(t *testing.T) {
	n := nacostest.Open(t)
	r := ranking{"application.yml", "application-prod.yml", "shop", "shop.yml", "shop-prod.yml", "shop-eu.yml", "shop-default.yml",
		"first.properties", "second.json", "remote.yml", "document 1", "document 2", "inactive document"}
	for _, id := range []string{"shop", "shop.yml", "shop-prod.yml", "shop-eu.yml", "shop-default.yml", "remote.yml"} {
		n.Publish(t, "", id, r.content(id))
	}
	n.Publish(t, "SALES", "first.properties", r.content("first.properties"))
	n.Publish(t, "", "second.json", `{"`+strings.NewReplacer(": ", `": "`, "\n", `", "`).Replace(strings.TrimSpace(r.content("second.json")))+`"}`)
	n.Publish(t, "", "documents.yml", r.content("document 1")+"---\nspring.config.activate.on-profile: prod\n"+r.content("document 2")+
		"---\nspring.config.activate.on-profile: other\n"+r.content("inactive document"))

	const c = "spring.cloud.nacos.config."
	check := func(t *testing.T, g spring.Generation, imports string, keys ...string) {
		dir := t.TempDir()
		write(t, dir, "application.yml", imports+r.content("application.yml"))
		write(t, dir, "application-prod.yml", r.content("application-prod.yml"))
		keys = slices.Concat(keys, n.Keys("config"), []string{"spring.config.location=" + dir + "/", "spring.application.name=shop",
			"spring.profiles.active=prod,eu", c + "file-extension=yml", "spring.cloud.nacos.discovery.enabled=false"})
		r.compare(t, g.Start(t, "app", keys...), launch(t, service.App{}, keys...))
	}
	t.Run("imports", func(t *testing.T) {
		check(t, spring.Boot3, "spring.config.import: ['nacos:remote.yml?preference=remote', 'nacos:first.properties?group=SALES', "+
			"nacos:shop.yml, nacos:second.json, nacos:documents.yml, nacos:absent.yml]\n")
	})
	t.Run("bootstrap", func(t *testing.T) { // which the newer generation lacks
		check(t, spring.Netflix, "", c+"shared-configs[0].data-id=first.properties", c+"shared-configs[0].group=SALES",
			c+"shared-configs[1]=second.json", c+"extension-configs[0].data-id=remote.yml")
	})
}
