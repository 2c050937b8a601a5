package servers

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"reflect"
	"regexp"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
)

// applications is the number of random applications of each kind.
const applications = 12

var profileLists = []string{"default", "dev", "dev,db", "db,prod,dev"}

// configFiles returns the applications plain0, plain1 and so on, and two more kinds.
// The keys of typed0 are random scalars too, and linked0 has imports and profile groups.
func configFiles() gittest.Files {
	files := gittest.Files{
		"docs.yml":         "springdoc.api-docs.enabled: off\npool.size: 10_000\n",
		"latin.properties": "city=Z\xfcrich\n",
	}
	g := generator{rand.New(rand.NewPCG(1, 2))}
	g.application(files, "application", false)
	for i := range applications {
		g.application(files, fmt.Sprint("plain", i), false)
		g.application(files, fmt.Sprint("typed", i), true)
		g.linked(files, fmt.Sprint("linked", i))
	}
	return files
}

// A configPair is Spring's config server and virga's, started with the same keys.
type configPair struct {
	generation   spring.Generation
	theirs, ours string
}

func startConfigPair(t *testing.T, g spring.Generation, keys ...string) configPair {
	t.Helper()
	return configPair{
		generation: g,
		theirs:     g.Start(t, "configserver", append(keys, "eureka.client.enabled=false", "logging.level.org.springframework=warn")...).URL,
		ours:       launch(t, servers.Config(), keys...).URL(),
	}
}

func TestConfigServerOnGit(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		repo := gittest.New(t, configFiles())
		first := repo.Head()
		repo.Git("tag", "v1")
		repo.Git("branch", "feature/x")
		repo.Commit(gittest.Files{"docs-dev.yml": "k0: new"})
		_, uri := repo.Serve()
		const git = "spring.cloud.config.server.git."
		p := startConfigPair(t, g, git+"uri="+uri, git+"username="+gittest.Username, git+"password="+gittest.Password,
			git+"search-paths=sub", git+"refresh-rate=600",
			"spring.cloud.config.server.native.search-locations=file:///${GIT_REPO}")

		t.Run("labels", func(t *testing.T) {
			// Spring's HEAD is the label that it served last, so that one comes first.
			for _, label := range []string{"HEAD", "v1", "feature(_)x", "origin(_)feature(_)x", first, first[:7], "main", "v1,main"} {
				p.compareEnvironments(t, "/docs/dev/"+label)
			}
		})
		t.Run("answers", p.compareAnswers)
		t.Run("clients", p.compareClients)
	})
}

func TestConfigServerOnFolders(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		dir := t.TempDir()
		configFiles().Write(t, dir)
		gittest.Files{"server.yml": "spring.cloud.config.server.overrides:\n  k9: off\n  k10: '010'\n  k11: 1e3\n  url: $\\{host}\n"}.Write(t, dir)
		keys := []string{
			"spring.profiles.active=native", "spring.cloud.config.server.git.uri=${GIT_REPO}",
			"spring.cloud.config.server.native.search-locations=file:" + dir + "/,file:" + dir + "/sub/",
			"spring.config.additional-location=file:" + dir + "/server.yml",
		}
		p := startConfigPair(t, g, keys...)
		t.Run("answers", p.compareAnswers)

		t.Run("discovery of a prefixed server", func(t *testing.T) {
			registry := launch(t, servers.Registry()).URL()
			launch(t, servers.Config(), append(keys, eurekaClient(registry, "spring.cloud.config.server.prefix=/config")...)...)
			testkit.Eventually(t, "the registration", func() bool { return get(t, registry+"/eureka/apps/configserver").status == http.StatusOK })
			got := p.javaClient(t, eurekaClient(registry, "spring.application.name=docs",
				"spring.config.import=configserver:", "spring.cloud.config.discovery.enabled=true", "spring.cloud.config.uri="+registry))
			if got["springdoc.api-docs.enabled"] != "false" || got["pool.size"] != "10000" {
				t.Errorf("the Java client has %v", got)
			}
		})
	})
}

func (p configPair) compareAnswers(t *testing.T) {
	for _, profiles := range profileLists {
		for _, app := range []string{"docs", "latin", "docs,application", "plain0,plain1", "unknown"} {
			p.compareEnvironments(t, "/"+app+"/"+profiles)
		}
		for i := range applications {
			p.compareEnvironments(t, fmt.Sprintf("/plain%d/%s", i, profiles))
			p.compareEnvironments(t, fmt.Sprintf("/typed%d/%s", i, profiles))
			// Under "default", Boot 3's server includes profiles, as virga does, and Boot 4's does not.
			if profiles != "default" || p.generation == spring.Boot3 {
				p.compareEnvironments(t, fmt.Sprintf("/linked%d/%s", i, profiles))
			}
			// Spring cannot merge keys that are not strings: it reads m[404] as a list.
			p.compareMerged(t, fmt.Sprintf("/plain%d-%s", i, profiles))
		}
	}
}

// sourceName finds the parts of a name that both servers have: the file and the document.
var sourceName = regexp.MustCompile(`^.*?((?:sub/|dir/)?[\w-]+\.(?:ya?ml|properties)).*?( \(document #\d+\))?$`)

func (p configPair) compareEnvironments(t *testing.T, path string) {
	t.Helper()
	type source struct {
		Name   string
		Source map[string]any
	}
	type environment struct {
		Name, Label, Version string
		Profiles             []string
		PropertySources      []source
	}
	read := func(server string) (head string, names []string, values []map[string]any) {
		env := decode[environment](t, get(t, server+path))
		for _, s := range env.PropertySources {
			names, values = append(names, sourceName.ReplaceAllString(s.Name, "$1$2")), append(values, s.Source)
		}
		return fmt.Sprint(env.Name, env.Profiles, env.Label, env.Version), names, values
	}
	wantHead, wantNames, want := read(p.theirs)
	gotHead, gotNames, got := read(p.ours)
	if gotHead != wantHead || !reflect.DeepEqual(gotNames, wantNames) {
		t.Errorf("%s:\n   got %s %s\nSpring %s %s", path, gotHead, gotNames, wantHead, wantNames)
		return
	}
	for i := range want {
		compareValues(t, path+" "+wantNames[i], got[i], want[i])
	}
}

// compareMerged compares what the three merged forms read back as. JSON is read
// as YAML, of which it is a subset.
func (p configPair) compareMerged(t *testing.T, path string) {
	t.Helper()
	for ext, readAs := range map[string]string{".yml": ".yml", ".json": ".yml", ".properties": ".properties"} {
		read := func(server string) map[string]props.Property {
			r := get(t, server+path+ext)
			docs, err := props.Whole.ParseTyped(readAs, []byte(r.body))
			if err != nil || r.status != http.StatusOK {
				t.Fatalf("%s%s%s: %d %s: %v", server, path, ext, r.status, r.body, err)
			}
			values := map[string]props.Property{}
			for _, doc := range docs {
				for _, p := range doc.Properties {
					values[p.Key] = props.Property{Value: p.Value, Kind: p.Kind}
				}
			}
			return values
		}
		compareValues(t, path+ext, read(p.ours), read(p.theirs))
	}
}

// compareClients checks that a Java service cannot tell the two servers apart,
// and that a Go service has the Java one's values.
func (p configPair) compareClients(t *testing.T) {
	for i := range applications {
		name, profiles := fmt.Sprint("typed", i), profileLists[i%len(profileLists)]
		keys := func(server string, more ...string) []string {
			return append(more, "spring.application.name="+name, "spring.profiles.active="+profiles, "spring.config.import=configserver:"+server)
		}
		compareValues(t, "Java with virga's server, "+name, p.javaClient(t, keys(p.ours)), p.javaClient(t, keys(p.theirs)))

		// This key leaves out the answer for "default", which a client asks for first.
		fixed := keys(p.ours, "spring.cloud.config.profile="+profiles)
		want := p.javaClient(t, fixed)
		config, err := configcenter.Load(t.Context(), configcenter.Options{Args: flags(fixed)})
		must(t, err)
		got := map[string]string{}
		for key := range want {
			if property, ok := config.Snapshot().Lookup(key); ok {
				got[key] = property.Value
			} else if mayBeHidden.MatchString(key) {
				delete(want, key)
			}
		}
		config.Close()
		compareValues(t, "Go with virga's server, "+name, got, want)
	}
}

// mayBeHidden matches the keys that a Go service drops if a higher source has a
// list in their place. Java drops the items of lists only when it binds them.
var mayBeHidden = regexp.MustCompile(`^(?:list|other|m\d)\b`)

// javaClient returns the values that a Java service gets from a config server.
func (p configPair) javaClient(t *testing.T, keys []string) map[string]string {
	t.Helper()
	args, err := json.Marshal(flags(append(keys, "spring.cloud.config.enabled=true", "spring.main.banner-mode=off")))
	must(t, err)
	values := decode[map[string]string](t, send(t, http.MethodPost, p.theirs+"/client", string(args)))
	if len(values) == 0 {
		t.Fatalf("a Java client with %s has no values", keys)
	}
	return values
}

func compareValues[V comparable](t *testing.T, what string, got, want map[string]V) {
	t.Helper()
	all := maps.Clone(want)
	maps.Copy(all, got)
	for key := range all {
		a, inGot := got[key]
		b, inWant := want[key]
		if a != b || inGot != inWant {
			t.Errorf("%s: %s is %#v (set: %t), and in Spring %#v (set: %t)", what, key, a, inGot, b, inWant)
		}
	}
}
