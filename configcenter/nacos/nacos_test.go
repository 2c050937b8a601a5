package nacos_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/nacos"
	"github.com/virga/virga/configcenter/sourcetest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/timing"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A stub answers as Nacos does, so that these tests run everywhere. Those in
// real_test.go hold the Source to a real server.
type stub struct {
	*httptest.Server
	files sync.Map // by group/dataID
}

func newStub(files map[string]string) *stub {
	s := &stub{}
	for name, content := range files {
		s.files.Store(name, content)
	}
	digest := func(group, dataID string) string {
		if content, ok := s.files.Load(group + "/" + dataID); ok {
			return fmt.Sprintf("%x", sha256.Sum256([]byte(content.(string))))
		}
		return ""
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /nacos/v1/cs/configs", func(w http.ResponseWriter, r *http.Request) {
		content, ok := s.files.Load(r.FormValue("group") + "/" + r.FormValue("dataId"))
		if !ok {
			http.Error(w, "config data not exist", http.StatusNotFound)
			return
		}
		w.Header().Set("Content-MD5", digest(r.FormValue("group"), r.FormValue("dataId")))
		fmt.Fprint(w, content)
	})
	mux.HandleFunc("POST /nacos/v1/cs/configs/listener", func(w http.ResponseWriter, r *http.Request) {
		list := strings.TrimSuffix(r.FormValue("Listening-Configs"), "\x01")
		for timing.Sleep(r.Context(), 5*time.Millisecond) {
			for entry := range strings.SplitSeq(list, "\x01") {
				if f := strings.Split(entry, "\x02"); digest(f[1], f[0]) != f[2] {
					fmt.Fprint(w, f[0], "%02", f[1], "%01")
					return
				}
			}
		}
	})
	s.Server = httptest.NewServer(mux)
	return s
}

func serve(t *testing.T, files map[string]string) (*stub, nacos.Server) {
	s := newStub(files)
	t.Cleanup(s.Close)
	return s, nacos.Server{Addrs: []string{s.URL}, Timeout: testkit.MaxWait}
}

func open(t *testing.T, s nacos.Settings) *nacos.Source {
	t.Helper()
	s.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	source, err := nacos.New(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func options(source *nacos.Source, flags ...string) configcenter.Options {
	return configcenter.Options{Name: "shop", Args: flags, Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) {
		return []configcenter.Source{source}, nil
	}}
}

func load(t *testing.T, s nacos.Settings, flags ...string) *configcenter.Config {
	t.Helper()
	config, err := configcenter.Load(t.Context(), options(open(t, s), flags...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(config.Close)
	return config
}

func await(t *testing.T, config *configcenter.Config, key, want string) {
	t.Helper()
	testkit.Eventually(t, key+"="+want, func() bool { p, _ := config.Snapshot().Lookup(key); return p.Value == want })
}

func properties(values map[string]string) (text string) {
	for key, value := range values {
		text += key + "=" + value + "\n"
	}
	return text
}

func wantValues(t *testing.T, s *configcenter.Snapshot, want string) {
	t.Helper()
	for pair := range strings.FieldsSeq(want) {
		key, value, _ := strings.Cut(pair, "=")
		if p, _ := s.Lookup(key); p.Value != value {
			t.Errorf("%s = %q from %s, want %q", key, p.Value, p.Source, value)
		}
	}
}

func TestSuite(t *testing.T) {
	s, server := serve(t, nil)
	sourcetest.Run(t, sourcetest.Harness{
		Open: func(t *testing.T, _ configcenter.Request) configcenter.Source {
			return open(t, nacos.Settings{Server: server})
		},
		Put: func(_ *testing.T, application, profile string, values map[string]string) {
			s.files.Store("DEFAULT_GROUP/"+strings.TrimSuffix(application+"-"+profile, "-")+".properties", properties(values))
		},
		Stop: func(*testing.T) { s.Close() },
	})
}

func TestOrderWithoutImports(t *testing.T) {
	s, server := serve(t, map[string]string{
		"DEFAULT_GROUP/first.properties": "a=first\nb=first\nc=first\nd=first\ne=first",
		"COMMON/second.yml":              "{b: second, c: second, d: second, e: second}",
		"SALES/shop":                     "{c: bare, d: bare, e: bare}",
		"SALES/shop.yml":                 "\ufeffd: own\r\ne: own\r\n---\r\nspring.config.activate.on-profile: other\r\nd: inactive\r\n",
		"SALES/shop-prod.yml":            "e: prod",
	})
	config := load(t, nacos.Settings{Server: server, Group: "SALES", Extension: "yml", Shared: []nacos.File{
		{DataID: "first.properties"}, {DataID: "second.yml", Group: "COMMON", Refresh: true},
	}}, "--spring.profiles.active=prod")
	wantValues(t, config.Snapshot(), "a=first b=second c=bare d=own e=prod")

	s.files.Store("DEFAULT_GROUP/first.properties", "a=changed")
	s.files.Store("COMMON/second.yml", "b: changed")
	await(t, config, "b", "changed")
	wantValues(t, config.Snapshot(), "a=first")
}

func TestImportsRankWhereTheyAreNamed(t *testing.T) {
	_, server := serve(t, map[string]string{
		"DEFAULT_GROUP/one.yml":         "{a: one, b: one, c: one, d: one}",
		"SALES/two":                     "b=two\nc=two",
		"DEFAULT_GROUP/shop.properties": "a=not imported",
	})
	dir := t.TempDir()
	for name, content := range map[string]string{
		"application.yml":      "{a: local, spring.config.import: 'nacos:one.yml, nacos:two?group=SALES, nacos:absent.yml'}",
		"application-prod.yml": "c: prod",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o := options(open(t, nacos.Settings{Server: server}), "--spring.profiles.active=prod")
	o.Dir = dir
	s, err := configcenter.Read(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	wantValues(t, s, "a=one b=two c=prod d=one")
}

func TestJSONIsReadWithItsEscapes(t *testing.T) {
	_, server := serve(t, map[string]string{"DEFAULT_GROUP/shop.json": "{\n\t" + `"a": {"b": ["\ud83d\ude00\/\\u0041\"", 2.10]}}`})
	wantValues(t, load(t, nacos.Settings{Server: server, Extension: "json"}).Snapshot(), `a.b[0]=😀/\u0041" a.b[1]=2.10`)
}

func TestBadInputIsAClearError(t *testing.T) {
	_, server := serve(t, map[string]string{"DEFAULT_GROUP/bad.yml": "a: 1\n b: [", "DEFAULT_GROUP/shop.xml": "<a/>"})
	for location, want := range map[string]string{
		"":              "want a data ID",
		"a/b.yml":       "may hold only letters",
		"a.yml?group=%": "want a data ID",
		"bad.yml":       "nacos:DEFAULT_GROUP/bad.yml:2",
		"shop.xml":      "the format xml is not",
	} {
		_, err := configcenter.Read(t.Context(), options(open(t, nacos.Settings{Server: server}), "--spring.config.import=nacos:"+location))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", location, err, want)
		}
	}
}

func TestOnlyNacosCanSayThatAFileIsAbsent(t *testing.T) {
	for _, handler := range []http.HandlerFunc{http.NotFound, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }} {
		other := httptest.NewServer(handler)
		source := open(t, nacos.Settings{Server: nacos.Server{Addrs: []string{other.URL}}})
		if content, err := source.Fetch(t.Context(), configcenter.Request{Name: "shop"}); err == nil {
			t.Errorf("Fetch = %+v", content)
		}
		other.Close()
	}
}

func TestOneFileMayGoButNotAll(t *testing.T) {
	s, server := serve(t, map[string]string{"DEFAULT_GROUP/shop": "a=1", "DEFAULT_GROUP/shop.properties": "a=2"})
	config := load(t, nacos.Settings{Server: server})
	s.files.Delete("DEFAULT_GROUP/shop.properties")
	await(t, config, "a", "1")
	s.files.Clear()
	if _, err := config.Refresh(t.Context()); err == nil || !strings.Contains(err.Error(), "files are gone") {
		t.Errorf("Refresh: %v", err)
	}
	wantValues(t, config.Snapshot(), "a=1")
	s.files.Store("DEFAULT_GROUP/shop", "a=3")
	await(t, config, "a", "3")
}

func TestTheLastGoodCopyOutlivesTheFilesAndServesOneNamespace(t *testing.T) {
	s, server := serve(t, map[string]string{"DEFAULT_GROUP/shop": "a=1"})
	copied := "--virga.config.last-good-file=" + filepath.Join(t.TempDir(), "copy.json")
	load(t, nacos.Settings{Server: server}, copied).Close()
	s.files.Clear()
	for range 2 {
		config := load(t, nacos.Settings{Server: server}, copied)
		wantValues(t, config.Snapshot(), "a=1")
		config.Close()
	}
	server.Namespace = "prod"
	if p, ok := load(t, nacos.Settings{Server: server}, copied).Snapshot().Lookup("a"); ok {
		t.Errorf("another namespace has %v", p)
	}
}

func TestAFileThatIsReadOnceIsReadAgainIfItWasMalformed(t *testing.T) {
	s, server := serve(t, map[string]string{"DEFAULT_GROUP/common.yml": "a: ["})
	source := open(t, nacos.Settings{Server: server, Shared: []nacos.File{{DataID: "common.yml"}}})
	if _, err := configcenter.Read(t.Context(), options(source)); err == nil {
		t.Fatal("a malformed file was read")
	}
	for _, text := range []string{"a: 1", "a: 2"} {
		s.files.Store("DEFAULT_GROUP/common.yml", text)
		snapshot, err := configcenter.Read(t.Context(), options(source))
		if err != nil {
			t.Fatal(err)
		}
		wantValues(t, snapshot, "a=1")
	}
}

func Example() {
	server := newStub(map[string]string{"SALES/shop.yml": "shop.greeting: hello"})
	defer server.Close()

	source, err := nacos.New(nacos.Settings{Server: nacos.Server{Addrs: []string{server.URL}}})
	if err != nil {
		log.Print(err)
		return
	}
	defer source.Close()
	snapshot, err := configcenter.Read(context.Background(), configcenter.Options{
		Args:    []string{"--spring.config.import=nacos:shop.yml?group=SALES"},
		Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil },
	})
	if err != nil {
		log.Print(err)
		return
	}
	greeting, _ := snapshot.Lookup("shop.greeting")
	fmt.Println(greeting.Value, "from", greeting.Source)
	// Output: hello from nacos:SALES/shop.yml
}

func TestADocumentMayBeForACloudPlatform(t *testing.T) {
	const on = "\n---\nspring.config.activate.on-cloud-platform: "
	_, server := serve(t, map[string]string{"DEFAULT_GROUP/shop.yml": "a: any" + on + "none\na: none" + on + "kubernetes\na: pod"})
	for variable, want := range map[string]string{"A_B=c": "a=none", "KUBERNETES_SERVICE_HOST=h": "a=pod"} {
		o := options(open(t, nacos.Settings{Server: server, Extension: "yml"}))
		o.Environ = []string{variable}
		s, err := configcenter.Read(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		wantValues(t, s, want)
	}
}

func TestAMalformedFileStopsTheStartThoughItIsOptional(t *testing.T) {
	_, server := serve(t, map[string]string{"DEFAULT_GROUP/good.yml": "a: b", "DEFAULT_GROUP/bad.yml": "a: ["})
	_, err := configcenter.Read(t.Context(), options(open(t, nacos.Settings{Server: server}), "--spring.config.import=optional:nacos:good.yml,optional:nacos:bad.yml"))
	if err == nil || !strings.Contains(err.Error(), "bad.yml") {
		t.Errorf("got %v", err)
	}
}
