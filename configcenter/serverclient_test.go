package configcenter_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/testkit"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

// A configServer is a real one over a folder, which can be made to fail.
type configServer struct {
	url, dir string
	failures atomic.Int64 // how many more requests get 503
}

const outage = 1 << 30

func startServer(t *testing.T, content files) *configServer {
	s := &configServer{dir: write(t, t.TempDir(), content)}
	handler, err := server.New(t.Context(), server.Settings{Folders: []string{s.dir}}, server.Options{})
	must(t, err)
	t.Cleanup(func() { handler.Close() })
	s.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if s.failures.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	})
	return s
}

func (s *configServer) options(dir string, settings ...string) configcenter.Options {
	return options(dir, append(settings, "--spring.application.name=shop", "--spring.cloud.config.uri="+s.url)...)
}

func TestValuesSurviveTheServer(t *testing.T) {
	s := startServer(t, files{
		"shop.yml":        "branch: '00417'\nrelease: '2.10'\nserial: 9007199254740993\ntenants: {NorthCo: 1, northco: 2, X-Team: 3}\nmotto: [早安 Zürich]\nhidden: '" + encryptedValue + "'",
		"shop.properties": "plain=早安 Zürich\nescaped=\\u65e9\\u5b89 Z\\u00fcrich",
	})
	type settings struct {
		Branch, Release, Plain, Escaped, Hidden string
		Serial                                  int64
		Tenants                                 map[string]int
		Motto                                   []string
	}
	const motto = "早安 Zürich"
	snapshot := load(t, s.options("", "ENCRYPT_KEY=password")).Snapshot()
	wantDecoded(t, snapshot, "", settings{}, settings{
		"00417", "2.10", motto, motto, "value", 9007199254740993, map[string]int{"NorthCo": 1, "northco": 2, "X-Team": 3}, []string{motto},
	})
	if got := fmt.Sprint(snapshot.Names("tenants")); got != "[NorthCo northco X-Team]" {
		t.Errorf("order is %s", got)
	}
}

func TestServerRanksBetweenFilesAndEnvironment(t *testing.T) {
	s := startServer(t, files{"application.yml": "{a: shared, b: shared, c: shared}", "shop-dev.yml": "b: dev\nmine: ${local}"})
	dir := write(t, t.TempDir(), files{"bootstrap.yml": "spring.profiles.active: dev", "application-dev.yml": "{a: local, local: x}"})
	c := load(t, s.options(dir, "C=variable"))
	wantValues(t, c.Snapshot(), map[string]string{"a": "shared", "b": "dev", "c": "variable", "mine": "x"})

	version := c.Status().Version
	write(t, s.dir, files{"shop.yml": "spring.cloud.config.override-none: true"})
	wantRefresh(t, c, "a", "config.client.version", "spring.cloud.config.override-none")
	wantValues(t, c.Snapshot(), map[string]string{"a": "local", "b": "dev"})
	if now := c.Status().Version; version == "" || now == version || now != c.Snapshot().Version() {
		t.Errorf("the version went from %q to %q", version, now)
	}

	write(t, s.dir, files{"shop.yml": "a: 1\na: 2"})
	_, err := c.Refresh(t.Context())
	wantError(t, err, "shop.yml:2: duplicate key")
	wantValues(t, c.Snapshot(), map[string]string{"b": "dev"})
}

func TestWhatTheServerIsAsked(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/missing") {
			http.NotFound(w, r)
			return
		}
		user, password, _ := r.BasicAuth()
		asked := strings.TrimSpace(r.RequestURI + " " + user + " " + password + r.Header.Get("X-Config-Token") + r.Header.Get("X-Team"))
		fmt.Fprintf(w, `{"propertySources":[{"name":"s","source":{"asked":{"value":%q,"origin":"URL [a.yml] - 7:3"}}}]}`, asked)
	})
	withUser, dead := strings.Replace(url, "//", "//me:p%40ss@", 1), fmt.Sprint("http://127.0.0.1:", testkit.FreePort(t))
	for text, want := range map[string]string{
		"spring.cloud.config: {uri: URL}": "/application/default",
		"spring: {application.name: a, profiles.active: 'p,q', cloud.config.uri: URL/base/}": "/base/a/p,q",
		"spring.cloud.config: {uri: URL, name: 'a?b', profile: x, label: 'missing,fix/1'}":   "/a%3Fb/x/fix(_)1",
		"spring.cloud.config: {uri: 'DEAD,USER'}":                                            "/application/default me p@ss",
		"spring.cloud.config: {uri: [DEAD, USER], password: other}":                          "/application/default me other",
		"spring.cloud.config: {uri: URL, password: p}":                                       "/application/default user p",
		"spring.cloud.config: {uri: URL, token: t, headers.X-Team: h}":                       "/application/default  th",
		"spring: {config.import: 'configserver:DEAD,URL', cloud.config.uri: DEAD}":           "/application/default",
		"spring: {config.import: 'optional:configserver:', cloud.config.uri: URL}":           "/application/default",
		"spring.cloud.config.discovery: {enabled: true, service-id: found}":                  "/found/application/default",
		"spring.cloud.config: {uri: URL, enabled: false}":                                    absent,
	} {
		opts := options(write(t, t.TempDir(), yml(strings.NewReplacer("URL", url, "USER", withUser, "DEAD", dead).Replace(text))))
		opts.Discover = func(_ context.Context, _ *configcenter.Snapshot, service string) ([]string, error) {
			return []string{dead, url + "/" + service}, nil
		}
		s, err := configcenter.Read(t.Context(), opts)
		must(t, err)
		if p, ok := s.Lookup("asked"); value(s, "asked") != want || ok && p.Origin() != "s:7" {
			t.Errorf("%s: asked %q (%s), want %q", text, p.Value, p.Origin(), want)
		}
	}
}

func TestBadAnswers(t *testing.T) {
	answer := func(code int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}
	}
	for _, tt := range []struct {
		handler       http.HandlerFunc
		timeout, want string
	}{
		{answer(401, ""), "", "401 Unauthorized; check spring.cloud.config.username"},
		{answer(500, `{"message":"cannot clone https://u:hunter2@git.example/r"}`), "", "cannot clone"},
		{answer(200, "<html>"), "", "not a Spring Cloud Config environment"},
		{answer(200, `{"status":"UP"}`), "", "not a Spring Cloud Config environment"},
		{answer(200, `{"propertySources":[{"source":{"a":`), "", "not a Spring Cloud Config environment"},
		{func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "50ms", "no answer within 50ms"},
	} {
		url := strings.Replace(serve(t, tt.handler), "//", "//u:hunter2@", 1)
		_, err := configcenter.Load(t.Context(), options("", "--spring.config.import=configserver:"+url, "--spring.cloud.config.request-read-timeout="+tt.timeout))
		wantError(t, err, "config server http://127.0.0.1", tt.want)
	}
}

func TestEmptyListsAndMapsInAnAnswer(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"propertySources":[{"name":"s","source":{"x.a":[],"x.b":{"value":[ ],"origin":"s:1"},"x.c":{},"x.d":{"value":{},"origin":"s:2"}}}]}`)
	})
	type settings struct {
		A, B []string
		C, D map[string]int
	}
	s := read(t, yml("x: {a: [1], b: [2], c.k: 3, d.k: 4}"), "--spring.cloud.config.uri="+url)
	wantDecoded(t, s, "x", settings{}, settings{[]string{}, []string{}, map[string]int{"k": 3}, map[string]int{"k": 4}})
}

func TestValueTheServerCouldNotDecryptDoesNotFallThrough(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"propertySources":[{"name":"s","source":{"invalid.db.password":"<n/a>"}}]}`)
	})
	s := read(t, yml("db.password: development"), "--spring.cloud.config.uri="+url)
	wantError(t, s.Decode("db.password", new(string)), "s: db.password: the config server could not decrypt")
}

func TestFailFastRetries(t *testing.T) {
	s := startServer(t, yml("v: remote"))
	for _, opts := range []configcenter.Options{
		s.options("", "SPRING_CLOUD_CONFIG_FAIL_FAST=true", "--spring.cloud.config.retry.initial-interval=1", "--spring.cloud.config.retry.max-attempts=3"),
		options("", "--spring.config.import=optional:configserver:"+s.url+"?fail-fast=true&initial-interval=1&max-attempts=3"),
	} {
		s.failures.Store(3)
		_, err := configcenter.Load(t.Context(), opts)
		wantError(t, err, "503")
		s.failures.Store(2)
		wantValues(t, load(t, opts).Snapshot(), map[string]string{"v": "remote"})
	}
}

func TestStartDuringAnOutageCatchesUp(t *testing.T) {
	s := startServer(t, yml("v: remote"))
	s.failures.Store(outage)
	c := load(t, s.options(write(t, t.TempDir(), yml("v: local"))))
	wantValues(t, c.Snapshot(), map[string]string{"v": "local"})
	wantError(t, c.Status().Unreachable, "503")
	s.failures.Store(0)
	testkit.Eventually(t, "the server's value", func() bool { return value(c.Snapshot(), "v") == "remote" && c.Status().Err() == nil })
}

func TestLastGoodCopy(t *testing.T) {
	s, dir := startServer(t, yml("fee: 2\nhidden: '"+encryptedValue+"'")), t.TempDir()
	opts := func(settings ...string) configcenter.Options {
		return s.options(dir, append(settings, "ENCRYPT_KEY=password", "--virga.config.last-good-file=state/copy.json", "--spring.config.import=configserver:")...)
	}
	c := load(t, opts())
	_, err := configcenter.Bind(c, "fee", 0)
	must(t, err)
	version, path := c.Status().Version, filepath.Join(dir, "state", "copy.json")
	info, err := os.Stat(path)
	must(t, err)
	if data, _ := os.ReadFile(path); info.Mode().Perm() != 0o600 || !strings.Contains(string(data), encryptedValue) {
		t.Errorf("the copy has mode %v and holds %s", info.Mode(), data)
	}

	// A bad value reaches the copy neither by a refresh nor by a start.
	write(t, s.dir, yml("fee: banana"))
	_, err = c.Refresh(t.Context())
	wantError(t, err, "banana")
	_, err = configcenter.Bind(load(t, opts()), "fee", 0)
	wantError(t, err, "banana")

	s.failures.Store(outage)
	c = load(t, opts())
	wantValues(t, c.Snapshot(), map[string]string{"fee": "2", "hidden": "value"})
	if status := c.Status(); !status.LastGood || status.Version != version || status.Unreachable == nil {
		t.Errorf("status is %+v", status)
	}
	_, err = configcenter.Load(t.Context(), opts("--spring.profiles.active=other"))
	wantError(t, err, "503")

	write(t, s.dir, yml("fee: 3"))
	s.failures.Store(0)
	testkit.Eventually(t, "the copy to be left", func() bool { return !c.Status().LastGood })
	wantValues(t, c.Snapshot(), map[string]string{"fee": "3"})

	c.Close()
	s.failures.Store(outage)
	write(t, dir, files{"state/copy.json": `{"For":`})
	_, err = configcenter.Load(t.Context(), opts())
	wantError(t, err, "503")
}

func TestLastGoodCopyOfVersion1Opens(t *testing.T) {
	const saved = `{"For":"shop [default] shop/default[]","Sources":[{"Version":"ad03077982a1","Layers":[{"Name":"file:///repo/shop.yml","Properties":[` +
		`{"Key":"motto","Value":"早安 \u003cZürich\u003e \"q\"","Line":2},{"Key":"list[0]","Value":"a","Line":4},{"Key":"list[1]","Value":"b","Line":4}]}]}]}`
	s := startServer(t, nil)
	s.failures.Store(outage)
	c := load(t, s.options(write(t, t.TempDir(), files{"copy.json": saved}), "--virga.config.last-good-file=copy.json", "--spring.config.import=configserver:"))
	wantValues(t, c.Snapshot(), map[string]string{"motto": `早安 <Zürich> "q"`, "list[0]": "a", "list[1]": "b"})
	if status := c.Status(); !status.LastGood || status.Version != "ad03077982a1" {
		t.Errorf("status is %+v", status)
	}
}

func TestActsOn(t *testing.T) {
	for key, want := range map[string]bool{
		"spring.cloud.config.uri[1]": true, "spring.cloud.config.failFast": true, "spring.cloud.config.fail.fast": true,
		"spring.cloud.config.headers.X-Team": true, "virga.config.last-good-file": true,
		"spring.cloud.config.tls.enabled": false, "spring.cloud.config.server.git.uri": false, "uri": false,
	} {
		if configcenter.ActsOn(key) != want {
			t.Errorf("ActsOn(%q) = %v", key, !want)
		}
	}
}
