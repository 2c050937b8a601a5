package configcenter_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/test/testkit"
)

// ranked returns the files, each of which has gained a key that shows its rank.
func ranked(store string, content files) files {
	for name, text := range content {
		content[name] = fmt.Sprintf("rank.[%s%s]: x\n%s", store, name, text)
	}
	return content
}

// ranking lists the files that apply, highest first.
func ranking(s *configcenter.Snapshot) string {
	var names []string
	for p := range s.All("rank") {
		names = append(names, strings.TrimSuffix(strings.Trim(strings.TrimPrefix(p.Key, "rank."), "[]"), ".yml"))
	}
	return strings.Join(names, " ")
}

func TestRanking(t *testing.T) {
	one := startServer(t, ranked("1:", files{"application.yml": "", "shop.yml": "spring.cloud.config.override-none: true", "shop-p.yml": ""}))
	two := startServer(t, ranked("2:", files{"application.yml": "spring.profiles: {group.p: q, active: r}", "shop-q.yml": ""}))
	fill := strings.NewReplacer("ONE", "configserver:"+one.url, "TWO", "configserver:"+two.url, "URL", one.url).Replace
	for _, tt := range []struct{ imports, settings, want string }{
		{"ONE", "", "1:shop-p application-p 1:shop 1:application application"},
		{"ONE, a.yml", "", "a-p 1:shop-p application-p a 1:shop 1:application application"},
		{"a.yml, ONE", "", "1:shop-p a-p application-p 1:shop 1:application a application"},
		{"ONE, TWO", "", "2:shop-q 1:shop-p application-q application-p 2:application 1:shop 1:application application"},
		{"TWO", "--spring.config.import=ONE?replace=true", "1:shop-p application-p 1:shop 1:application application"},
		{"", "--spring.config.import=ONE", "1:shop-p 1:shop 1:application application-p application"},
		{"", "--spring.cloud.config.uri=URL", "application-p application 1:shop-p 1:shop 1:application"},
		{"", "--spring.config.additional-location=a.yml", "a-p a application-p application"},
		{"", "--spring.config.location=a.yml,b.yml", "b a-p a"},
		{"", "--spring.config.location=a.yml;b.yml", "a-p b a"},
		{"a.yml, b.yml", "", "a-p application-p b a application"},
		{"sub/*/, optional:none/", "", "application-p sub/y/application sub/x/application application"},
		{"none.yml", "--spring.config.on-not-found=ignore", "application-p application"},
		{"'env:TEXT[.yml]'", "TEXT=rank.[variable]:\tx", "application-p variable application"},
		{"'b.yml[encoding=utf-8]'", "", "application-p b application"},
	} {
		content := ranked("", files{
			"application.yml": "spring.config.import: " + fill(tt.imports), "application-p.yml": "", "application-q.yml": "",
			"a.yml": "", "a-p.yml": "", "b.yml": "", "sub/x/application.yml": "", "sub/y/application.yml": "", "config": "", "none-p/x": "",
		})
		s := read(t, content, "--spring.application.name=shop", "--spring.profiles.active=p", fill(tt.settings))
		if got := ranking(s); got != tt.want {
			t.Errorf("importing %q with %q:\ngot  %s\nwant %s", tt.imports, tt.settings, got, tt.want)
		}
	}
}

func TestProfilesAreChosenAsInBoot(t *testing.T) {
	for _, tt := range []struct{ text, setting, want string }{
		{"spring.profiles: {active: a, include: b}\n---\nspring.profiles.include: c", "SPRING_PROFILES_INCLUDE=d", "[d c b a]"},
		{"spring.profiles: {default: a, include: b}", "", "[b]"},
		{"spring.profiles: {default: a, group.a: b}", "", "[a b]"},
		{"spring.profiles.group.default: a", "", "[default a]"},
		{"", "--spring.profiles.active=late", "[late]"},
	} {
		content := files{"application.yml": tt.text, "application-late.yml": "spring.profiles.group.late: ignored"}
		if got := fmt.Sprint(read(t, content, tt.setting).Profiles()); got != tt.want {
			t.Errorf("%q with %q gave %s, want %s", tt.text, tt.setting, got, tt.want)
		}
	}
}

func TestTheServersGroupsAreFollowed(t *testing.T) {
	s := startServer(t, files{"shop.yml": "a: 1", "shop-db.yml": "remote: db"})
	dir := write(t, t.TempDir(), files{"application.yml": "spring.config.import: 'configserver:'", "application-db.yml": "local: db"})
	opts := s.options(dir, "--spring.profiles.active=prod", "--virga.config.last-good-file=state/copy.json")
	c := load(t, opts)
	write(t, s.dir, files{"shop.yml": "spring.profiles.group.prod: db"})
	_, err := c.Refresh(t.Context())
	must(t, err)
	wantValues(t, c.Snapshot(), map[string]string{"remote": "db", "local": "db"})

	write(t, dir, files{"application-db.yml": "local: edited"})
	testkit.Eventually(t, "the edit", func() bool { return value(c.Snapshot(), "local") == "edited" })
	c.Close()
	s.failures.Store(outage)
	wantValues(t, load(t, opts).Snapshot(), map[string]string{"remote": "db", "local": "edited"})
}

func TestSeveralServers(t *testing.T) {
	low, high := startServer(t, files{"shop.yml": "{a: low, b: low}"}), startServer(t, files{"shop-p.yml": "a: high"})
	absent := fmt.Sprint("optional:configserver:http://127.0.0.1:", testkit.FreePort(t))
	dir := write(t, t.TempDir(), yml(fmt.Sprintf("spring.config.import: %s, configserver:%s, configserver:%s", absent, low.url, high.url)))
	opts := options(dir, "--spring.application.name=shop", "--spring.profiles.active=p", "--virga.config.last-good-file=state/copy.json")
	want := map[string]string{"a": "high", "b": "low"}
	c := load(t, opts)
	wantRefresh(t, c) // the optional server that never answered is no outage
	must(t, c.Status().Err())

	low.failures.Store(outage)
	_, err := c.Refresh(t.Context())
	wantError(t, err, "503")
	wantValues(t, c.Snapshot(), want)
	c.Close()

	high.failures.Store(outage)
	wantValues(t, load(t, opts).Snapshot(), want)
}

func TestACommitBetweenTheTwoAnswersAppliesWhole(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer := `{"name":"shop-p.yml","source":{"b":"new"}},{"name":"shop.yml","source":{"a":"new"}}`
		if strings.HasSuffix(r.URL.Path, "/default") {
			answer = `{"name":"shop.yml","source":{"a":"old"}}`
		}
		fmt.Fprintf(w, `{"propertySources":[%s]}`, answer)
	})
	wantValues(t, read(t, yml("spring.config.import: configserver:"+url), "--spring.profiles.active=p"), map[string]string{"a": "new", "b": "new"})
}

func TestTheTwoAnswersFailTogether(t *testing.T) {
	var first, second atomic.Int64
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status := &second
		if strings.HasSuffix(r.URL.Path, "/default") {
			status = &first
		}
		w.WriteHeader(int(status.Load()))
		fmt.Fprintf(w, `{"propertySources":[{"name":%[1]q,"source":{"rank.%[1]s":1}}]}`, path.Base(r.URL.Path))
	})
	first.Store(200)
	second.Store(200)
	c := load(t, options(write(t, t.TempDir(), yml("spring.config.import: configserver:"+url)), "--spring.profiles.active=p"))
	for _, tt := range []struct {
		first, second int64
		want          string
		fails         bool
	}{{503, 200, "p default", true}, {404, 404, "p default", true}, {404, 200, "p", false}, {200, 503, "p", true}} {
		first.Store(tt.first)
		second.Store(tt.second)
		_, err := c.Refresh(t.Context())
		if got := ranking(c.Snapshot()); got != tt.want || (err != nil) != tt.fails {
			t.Errorf("%+v: got %q and %v", tt, got, err)
		}
	}
}

// A shelf is an ImportedSource with a layer for each import, and one for its profile.
type shelf struct{ down error }

func (shelf) Scheme() string { return "shelf" }

func (shelf) Place(req configcenter.Request, layer string) (int, bool) {
	name, _, forProfile := strings.Cut(layer, "-")
	return slices.Index(req.Imports, name), forProfile
}

func (s shelf) Fetch(_ context.Context, req configcenter.Request) (content configcenter.Content, _ error) {
	names := req.Imports
	if len(names) == 0 {
		names = []string{"shelf"}
	}
	for _, name := range names {
		for _, name := range []string{name + "-" + req.Profiles[0], name} {
			content.Layers = append(content.Layers, configcenter.Layer{Name: name, Properties: []configcenter.Property{{Key: "rank." + name}}})
		}
	}
	return content, s.down
}

func TestRankOfASource(t *testing.T) {
	server := startServer(t, ranked("1:", files{"application.yml": "", "application-p.yml": ""}))
	opts := func(imports string, source shelf) configcenter.Options {
		content := ranked("", files{"application.yml": "spring.config.import: " + imports, "application-p.yml": "", "a.yml": ""})
		opts := options(write(t, t.TempDir(), content), "--spring.profiles.active=p")
		opts.Sources = func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil }
		return opts
	}
	for imports, want := range map[string]string{
		"":                           "shelf-p shelf application-p application",
		"shelf:x, a.yml, shelf:y":    "y-p x-p application-p y x a application",
		"configserver:" + server.url: "1:application-p shelf-p shelf application-p 1:application application",
	} {
		if got := ranking(load(t, opts(imports, shelf{})).Snapshot()); got != want {
			t.Errorf("importing %q:\ngot  %s\nwant %s", imports, got, want)
		}
	}
	down := shelf{errors.New("the shelf is down")}
	wantError(t, load(t, opts("optional:shelf:x", down)).Status().Unreachable, "is down")
	_, err := configcenter.Load(t.Context(), opts("optional:shelf:x, shelf:y", down))
	wantError(t, err, "is down")
}

// The first release wrote the file, from a config server and from Consul.
func TestACopyOfVersion1RanksAsTheSourcesDo(t *testing.T) {
	saved, err := os.ReadFile(filepath.Join("testdata", "last-good-v1.json"))
	must(t, err)
	s := startServer(t, nil)
	s.failures.Store(outage)
	source, err := consulkv.New(consulkv.Settings{Agent: consulkv.Agent{Address: testkit.FreeAddr(t)}})
	must(t, err)
	t.Cleanup(func() { source.Close() })
	opts := s.options(write(t, t.TempDir(), files{
		"copy.json":            string(saved),
		"application.yml":      "spring.config.import: ['consul:', 'configserver:', later.yml]\na: local\nh: local",
		"later.yml":            "{e: later, 'list[1]': later}",
		"application-prod.yml": "{b: local-prod, c: local-prod, d: local-prod, f: local-prod, g: local-prod}",
	}), "--spring.profiles.active=prod", "--virga.config.last-good-file=copy.json")
	opts.Sources = func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil }
	c := load(t, opts)
	wantValues(t, c.Snapshot(), map[string]string{
		"a": "shared", "b": "local-prod", "c": "shop-prod", "d": "overrides", "e": "shared-prod",
		"f": "consul-prod", "g": "local-prod", "h": "consul-shop", "motto": `早安 <Zürich> "q"`, "list[0]": "a", "list[1]": "later",
	})
	if status := c.Status(); !status.LastGood || status.Version != "6c07b00f25e7+b009baa4f24ac4be942a" {
		t.Errorf("status is %+v", status)
	}
}
