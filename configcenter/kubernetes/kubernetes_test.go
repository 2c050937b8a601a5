package kubernetes

import (
	"errors"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/sourcetest"
	"github.com/virga/virga/internal/test/kubetest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/kubeapi"
)

var server kubetest.Server

func TestMain(m *testing.M) { server.Main(m) }

type values = map[string]string

func open(t *testing.T, environ []string, s Settings) *Source {
	t.Helper()
	s.Cluster.Environ = environ
	if s.Logger == nil {
		s.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	source, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = source.Close() })
	return source
}

// load reads the configuration of shop with the profile prod, and follows it.
func load(t *testing.T, source *Source) (*configcenter.Config, error) {
	config, err := configcenter.Load(t.Context(), configcenter.Options{
		Name: "shop", Args: []string{"--spring.profiles.active=prod", "--spring.config.import=kubernetes:"}, Logger: source.settings.Logger,
		Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil },
	})
	if err == nil {
		t.Cleanup(config.Close)
	}
	return config, err
}

func mustLoad(t *testing.T, source *Source) *configcenter.Config {
	t.Helper()
	config, err := load(t, source)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func valuesOf(config *configcenter.Config) values {
	found := values{}
	for p := range config.Snapshot().All("") {
		if !strings.HasPrefix(p.Key, "spring.") {
			found[p.Key] = p.Value
		}
	}
	return found
}

func awaitValues(t *testing.T, config *configcenter.Config, want values) {
	t.Helper()
	testkit.Eventually(t, kubetest.JSON(want), func() bool { return maps.Equal(valuesOf(config), want) })
}

// put writes a ConfigMap. More of its metadata may follow the name.
func put(ns kubetest.Namespace, name string, data values) {
	ns.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: %s}", name, kubetest.JSON(data))
}

func putSecret(ns kubetest.Namespace, name string, data values) {
	ns.Apply("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: %s}", name, kubetest.JSON(data))
}

func TestObjectsAreReadAsInSpring(t *testing.T) {
	const documents = "a: all\nb: all\n---\nspring.config.activate.on-profile: prod\nb: prod\n---\nspring.config.activate.on-profile: dev\na: dev\n"
	for name, c := range map[string]struct {
		objects   map[string]values
		selectors []Selector
		want      values
	}{
		"a single file of any name": {
			objects: map[string]values{"shop": {"other.yaml": documents}},
			want:    values{"a": "all", "b": "prod"},
		},
		"a file from Windows": {
			objects: map[string]values{"shop": {"shop.properties": "\ufeffa=早安\r\nb=007\r\n"}},
			want:    values{"a": "早安", "b": "007"},
		},
		"files by name and profile, and then keys": {
			objects: map[string]values{"shop": {
				"shop.yml": "{a: file, b: file, c: file}", "shop-prod.properties": "b=prod\nc=prod", "c": " key\n",
				"shop-dev.yml": "a: dev", "application.yml": "d: unread",
			}},
			want: values{"a": "file", "b": "prod", "c": " key\n"},
		},
		"a profile's list replaces single items": {
			objects: map[string]values{"shop": {"shop.yml": "a: [1, 2]"}, "shop-prod": {"shop.yml": "a: [3]"}},
			want:    values{"a[0]": "3", "a[1]": "2"},
		},
		"later selectors win": {
			objects:   map[string]values{"one": {"a": "1", "b": "1"}, "two": {"b": "2"}, "two-prod": {"b": "unread"}, "shop": {"c": "unread"}},
			selectors: []Selector{{Name: "one"}, {Name: "two", NoProfiles: true}},
			want:      values{"a": "1", "b": "2"},
		},
		"labels and prefixes": {
			objects:   map[string]values{"one, labels: {team: a}": {"a": "1"}, "two, labels: {team: a}": {"a": "2"}, "three": {"a": "3"}},
			selectors: []Selector{{Labels: values{"team": "a"}, NameAsPrefix: true}, {Name: "three", Prefix: "p"}},
			want:      values{"one.a": "1", "two.a": "2", "p.a": "3"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ns := server.Namespace(t)
			for name, data := range c.objects {
				put(ns, name, data)
			}
			if c.selectors == nil {
				c.selectors = []Selector{{}}
			}
			if got := valuesOf(mustLoad(t, open(t, ns.Kubeconfig(""), Settings{ConfigMaps: c.selectors}))); !maps.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestSecretsAreMaskedAndRankBelowConfigMaps(t *testing.T) {
	ns, other := server.Namespace(t), server.Namespace(t)
	put(ns, "shop", values{"a": "map", "url": "db/${b}"})
	putSecret(other, "shop", values{"a": "secret", "b": "hunter2\n"})
	config := mustLoad(t, open(t, ns.Kubeconfig(""), Settings{ConfigMaps: []Selector{{}}, Secrets: []Selector{{Namespace: other.Name}}}))
	awaitValues(t, config, values{"a": "map", "b": "hunter2", "url": "db/hunter2"})
	for p := range config.Snapshot().All("") {
		if strings.Contains(p.String(), "hunter2") {
			t.Errorf("%s is shown", p)
		}
	}
	putSecret(other, "shop", values{"b": "rotated"})
	awaitValues(t, config, values{"a": "map", "b": "rotated", "url": "db/rotated"})
}

func TestAChangeAppliesWholeOrNotAtAll(t *testing.T) {
	ns := server.Namespace(t)
	config := mustLoad(t, open(t, ns.Kubeconfig(""), Settings{ConfigMaps: []Selector{{}}}))
	put(ns, "shop", values{"a": "1"})
	awaitValues(t, config, values{"a": "1"})

	put(ns, "shop", values{"a": "2", "shop.yml": "b: 1\n\tc: 2"})
	testkit.Eventually(t, "the error", func() bool { return config.Status().Err() != nil })
	if err := config.Status().Err(); !strings.Contains(err.Error(), "configmaps/"+ns.Name+"/shop/shop.yml:2") || valuesOf(config)["a"] != "1" {
		t.Errorf("got %v, %v", valuesOf(config), err)
	}
	put(ns, "shop", values{"a": "2", "shop.yml": "b: 1"})
	awaitValues(t, config, values{"a": "2", "b": "1"})
	ns.Delete("v1", "ConfigMap", "shop")
	awaitValues(t, config, values{})
}

func TestAMissingPermissionPrintsARoleThatSuffices(t *testing.T) {
	ns := server.Namespace(t)
	source := open(t, ns.Pod(ns.Token("shop")), Settings{ConfigMaps: []Selector{{}}, Secrets: []Selector{{Name: "db", NoProfiles: true}}})
	_, err := load(t, source)
	if !errors.Is(err, kubeapi.ErrForbidden) || !strings.Contains(err.Error(), "resources: [secrets], resourceNames: ['db']") {
		t.Fatalf("got %v", err)
	}
	ns.Grant("shop", err)
	ns.AwaitAccess("shop", kubeapi.Secrets, "db")
	config := mustLoad(t, source)
	put(ns, "shop-prod", values{"a": "1"})
	putSecret(ns, "db", values{"b": "2"})
	awaitValues(t, config, values{"a": "1", "b": "2"})
	if source.forbidden.Load() {
		t.Error("the Role does not allow the watch")
	}
}

func TestAForbiddenWatchIsLogged(t *testing.T) {
	ns, log := server.Namespace(t), new(testkit.Log)
	source := open(t, ns.Pod(ns.Token("shop")), Settings{ConfigMaps: []Selector{{}}, Logger: slog.New(slog.NewTextHandler(log, nil))})
	_, err := load(t, source)
	ns.Grant("shop", errors.New(strings.ReplaceAll(err.Error(), "list, watch", "list")))
	var config *configcenter.Config
	testkit.Eventually(t, "the permission to list", func() bool {
		config, err = load(t, source)
		return err == nil
	})
	testkit.Eventually(t, "the Role in the log", func() bool { return strings.Contains(log.String(), "verbs: [list, watch]") })
	put(ns, "shop", values{"a": "1"})
	awaitValues(t, config, values{"a": "1"})
}

func TestTheLastValuesServeWhileTheServerIsAway(t *testing.T) {
	ns := server.Namespace(t)
	put(ns, "shop", values{"a": "1"})
	config := mustLoad(t, open(t, ns.Kubeconfig(""), Settings{ConfigMaps: []Selector{{}}}))
	server.Stop()
	testkit.Eventually(t, "the outage to show", func() bool { return config.Status().Unreachable != nil })
	if got := valuesOf(config); got["a"] != "1" {
		t.Errorf("got %v", got)
	}
	server.Start(t)
	put(ns, "shop", values{"a": "2"})
	awaitValues(t, config, values{"a": "2"})
}

// This test is last, since it leaves the server stopped.
func TestSuite(t *testing.T) {
	ns := server.Namespace(t)
	sourcetest.Run(t, sourcetest.Harness{
		Open: func(t *testing.T, _ configcenter.Request) configcenter.Source {
			return open(t, ns.Kubeconfig(""), Settings{ConfigMaps: []Selector{{}}})
		},
		Put: func(_ *testing.T, application, profile string, data values) {
			put(ns, strings.TrimSuffix(application+"-"+profile, "-"), data)
		},
		Stop: func(*testing.T) { server.Stop() },
	})
}
