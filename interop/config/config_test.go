// Package config gives Spring and virga the same configuration, and compares what
// they make of it.
package config

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

var layouts = flag.Uint64("layouts", 64, "how many random layouts to compare")

// A fixture is a Java program that starts Spring applications, and what they read.
type fixture struct {
	url, dir string
	agent    *consultest.Agent
}

// start runs the Java program without one of its libraries. Spring cannot import from
// Consul while it has both the config server's client and Consul's discovery.
func start(t *testing.T, g spring.Generation, agent *consultest.Agent, without string) fixture {
	classpath := slices.DeleteFunc(filepath.SplitList(g.Classpath(t, "app")), func(jar string) bool { return strings.Contains(jar, without) })
	port := strconv.Itoa(testkit.FreePort(t))
	cmd := spring.Java(t, "-cp", strings.Join(classpath, string(os.PathListSeparator)), "app.Main", port)
	cmd.Env = append(os.Environ(), importedVariable())
	spring.Run(t, cmd, "Listening")
	return fixture{"http://127.0.0.1:" + port, cmd.Dir, agent}
}

func TestSameConfiguration(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		f := start(t, g, agent, "spring-cloud-consul-discovery")
		for seed := range *layouts {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { f.compare(t, newLayout(seed)) })
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refusals matches Spring's errors for the few layouts that only virga accepts: a
// server that is imported for a profile chooses profiles, or Consul has none of the files.
var refusals = regexp.MustCompile(`ConfigServerConfigDataResource.* is invalid in a profile specific resource|location 'consul:.*' cannot be found`)

// ask has the Java program start an application.
func (f fixture) ask(t *testing.T, action string, settings ...string) string {
	t.Helper()
	settings = append(settings, "--spring.main.banner-mode=off", "--logging.level.root=error", "--spring.cloud.inetutils.ignored-interfaces=.*",
		"--spring.cloud.config.import-check.enabled=false", "--spring.cloud.consul.config.import-check.enabled=false")
	status, body := testkit.Answer(http.Post(f.url+action, "text/plain", strings.NewReader(strings.Join(settings, "\n"))))
	if status != http.StatusOK && refusals.MatchString(body) {
		t.Skipf("Spring refuses the layout: %s", body)
	}
	if status != http.StatusOK {
		t.Fatalf("Spring failed: %s", body)
	}
	return body
}

func (f fixture) compare(t *testing.T, l *layout) {
	defer func() {
		if t.Failed() {
			t.Log(l)
		}
	}()
	flags, environ := f.install(t, l)
	flags = append(flags, "--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", f.agent.Port))
	want := map[string]string{}
	for line := range strings.SplitSeq(f.ask(t, "/resolve", slices.Concat(flags, environ, []string{fmt.Sprint("--spring.cloud.bootstrap.enabled=", l.bootstrap)})...), "\n") {
		key, value, _ := strings.Cut(line, "=")
		want[key] = value
	}

	snapshot, err := configcenter.Read(t.Context(), configcenter.Options{
		Dir: f.dir, Args: flags, Environ: environ,
		Sources: func(local *configcenter.Snapshot) ([]configcenter.Source, error) {
			settings, on := springkeys.ConsulKV(springkeys.NewReader(local))
			if !on {
				return nil, nil
			}
			source, err := consulkv.New(settings)
			must(t, err)
			t.Cleanup(func() { source.Close() })
			return []configcenter.Source{source}, nil
		},
	})
	must(t, err)
	got := map[string]string{"profiles": cmp.Or(strings.Join(snapshot.Profiles(), ","), "default")}
	for p := range snapshot.All("pair") {
		got[p.Key] = p.Value
	}
	if !maps.Equal(got, want) {
		t.Errorf("highest first:\nSpring %s %v\nvirga  %s %v", want["profiles"], ranking(want), got["profiles"], ranking(got))
	}
}

// ranking sorts documents by how many keys they win.
func ranking(values map[string]string) []string {
	wins := map[string]int{}
	for key, name := range values {
		if key != "profiles" {
			wins[name]++
		}
	}
	return slices.SortedFunc(maps.Keys(wins), func(a, b string) int { return wins[b] - wins[a] })
}

// install puts a layout's documents in their stores, in place of the last layout's.
func (f fixture) install(t *testing.T, l *layout) (flags, environ []string) {
	old, err := os.ReadDir(f.dir)
	must(t, err)
	for _, entry := range old {
		must(t, os.RemoveAll(filepath.Join(f.dir, entry.Name())))
	}
	_, err = f.agent.API.KV().DeleteTree("", nil)
	must(t, err)

	dirs, urls := map[string]string{local: f.dir}, map[string]string{}
	for _, store := range []string{server0, server1} {
		dirs[store] = t.TempDir()
		settings := server.Settings{Folders: []string{dirs[store]}}
		for _, d := range l.documents {
			if d.store == store && d.path == "overrides" {
				settings.Overrides = l.values(d)
			}
		}
		handler, err := server.New(t.Context(), settings, server.Options{})
		must(t, err)
		site := httptest.NewServer(handler)
		t.Cleanup(func() { site.Close(); handler.Close() })
		urls[store] = site.URL
	}
	fill := strings.NewReplacer(server0URL, urls[server0], server1URL, urls[server1], consulAddress, fmt.Sprint("127.0.0.1:", f.agent.Port)).Replace

	flags, environ = slices.Clone(l.flags), slices.Clone(l.environ)
	files := map[string]string{}
	for _, d := range l.documents {
		values := l.values(d)
		switch {
		case d.path == "overrides":
		case d.store == consul:
			f.putInConsul(t, l.consulFormat, d.path, values)
		case d.store == imported:
			environ = append(environ, importedVariable())
		case dirs[d.store] != "":
			file := filepath.Join(dirs[d.store], d.path)
			files[file] = appendDocument(files[file], path.Ext(file), values)
		default:
			for key, value := range values {
				switch d.store {
				case tree:
					files[filepath.Join(f.dir, d.path, key)] = value
				case "flags":
					flags = append(flags, "--"+key+"="+value)
				default:
					environ = append(environ, key+"="+value)
				}
			}
		}
	}
	for file, text := range files {
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, []byte(fill(text)), 0o600))
	}
	return strings.Fields(fill(strings.Join(flags, " "))), strings.Fields(fill(strings.Join(environ, " ")))
}

func appendDocument(text, extension string, values map[string]string) string {
	separator, line := "---\n", "%s: %q\n"
	if extension == ".properties" {
		separator, line = "#---\n", "%s=%s\n"
	}
	lines := []string{text, separator}
	if text == "" {
		lines = nil
	}
	for key, value := range values {
		lines = append(lines, fmt.Sprintf(line, key, value))
	}
	return strings.Join(lines, "")
}

func (f fixture) putInConsul(t *testing.T, format, context string, values map[string]string) {
	var ops api.TxnOps
	put := func(key, value string) {
		ops = append(ops, &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVSet, Key: key, Value: []byte(value)}})
	}
	switch format {
	case "KEY_VALUE":
		for key, value := range values {
			put(context+"/"+strings.ReplaceAll(key, ".", "/"), value)
		}
	case "FILES":
		put(context, appendDocument("", path.Ext(context), values))
	default:
		put(context+"/data", appendDocument("", "."+strings.ToLower(format), values))
	}
	for batch := range slices.Chunk(ops, 64) {
		_, _, _, err := f.agent.API.Txn().Txn(batch, nil)
		must(t, err)
	}
}

// The host and port keys name a port where nothing listens, so a registration proves
// that the import's address was used.
func TestAConsulImportServesDiscovery(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		start(t, g, agent, "spring-cloud-config-client").compareRegistration(t)
	})
}

func (f fixture) compareRegistration(t *testing.T) {
	name, address := "orders"+strconv.Itoa(testkit.FreePort(t)), fmt.Sprint("127.0.0.1:", f.agent.Port)
	flags := []string{
		"--spring.application.name=" + name, "--spring.config.import=consul:" + address,
		"--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", testkit.FreePort(t)),
		"--server.address=127.0.0.1", "--server.port=0", "--spring.cloud.compatibility-verifier.enabled=false",
		"--spring.cloud.consul.discovery.hostname=127.0.0.1", "--spring.cloud.consul.discovery.register-health-check=false",
	}
	f.ask(t, "/serve", flags...)
	if found, _, err := f.agent.API.Catalog().Service(name, "", nil); err != nil || len(found) != 1 {
		t.Errorf("Spring registered %d instances (%v)", len(found), err)
	}
	snapshot, err := configcenter.Read(t.Context(), configcenter.Options{Args: flags, Offline: true})
	must(t, err)
	c := springkeys.Consul(springkeys.NewReader(snapshot), registry.Instance{Service: name, Host: "127.0.0.1", Port: 1})
	if !c.Enabled || !c.Register || c.Client.Agent.Address != "http://"+address {
		t.Errorf("virga's settings are %+v", c)
	}
}
