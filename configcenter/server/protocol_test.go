package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter/server"
)

func TestEnvironment(t *testing.T) {
	t.Parallel()
	s, repo := fromGit(t, server.Settings{}, files{
		"a.yml": "branch: '00417'\nrelease: 2.10\nserial: 9007199254740993\nok: yes\nsize: 10_000\nmax: .inf\noff: 010\nnone:\nlist: [x]\nurl: ${host}",
	})
	same(t, "environment", s.get("/a/dev,db"),
		`{"name":"a","profiles":["dev,db"],"label":null,"version":"`+repo.Head()+`","state":"","propertySources":[{"name":"`+repo.Dir+`/a.yml",`+
			`"source":{"branch":"00417","release":2.1,"serial":9007199254740993,"ok":true,"size":10000,"max":"Infinity","[false]":8,`+
			`"none":"","list[0]":"x","url":"${host}"}}]}`)
	v2 := s.get("/a/dev", "Accept: application/vnd.spring-cloud.config-server.v2+json")
	if !strings.Contains(v2, `,"release":{"value":2.1,"origin":"a.yml:2"},`) {
		t.Errorf("no origin in %s", v2)
	}
	first := repo.Head()
	if both := first + "," + repo.Commit(nil); !strings.Contains(s.get("/a/dev/"+first+",main"), `"version":"`+both+`"`) {
		t.Errorf("the version of two labels is not %s", both)
	}
	same(t, "unknown application", fromFolder(t, server.Settings{}, nil).get("/b/default/x/"),
		`{"name":"b","profiles":["default"],"label":"x","version":null,"state":null,"propertySources":[]}`)
	fromFolder(t, server.Settings{RefuseEmpty: true}, nil).refuses("/b/default", 404, "no file")
}

func TestSourceOrder(t *testing.T) {
	t.Parallel()
	f := files{}
	for name := range strings.FieldsSeq(`application.yml application-dev.yml application-db.yml a.yaml a.yml a.properties
		a-dev.yml a-db.yml a-default.yml b.yml team-1/a/b.yaml team-2/a/application.yaml dev/application-dev.properties other/a.yml`) {
		f[name] = "k: v"
	}
	s, _ := fromGit(t, server.Settings{}, f)
	same(t, "profiles", s.order("/a/dev,db"),
		"a-db.yml application-db.yml a-dev.yml application-dev.yml a.properties a.yml a.yaml application.yml")
	same(t, "applications", s.order("/a,b,application/default"), "a-default.yml b.yml a.properties a.yml a.yaml application.yml")

	s, _ = fromGit(t, server.Settings{
		Git:       server.Git{SearchPaths: []string{"team-*/{application}", "/{profile}/", ".", "absent"}},
		Overrides: map[string]string{"k": "top"},
	}, f)
	same(t, "search paths", s.order("/b,a/dev"), "overrides application-dev.properties a-dev.yml application-dev.yml "+
		"application.yaml b.yaml a.properties a.yml a.yaml b.yml application.yml")
}

func TestDocumentsAndProfiles(t *testing.T) {
	t.Parallel()
	s := fromFolder(t, server.Settings{}, files{
		"a.yml": "\ufeffv: base\r\n---\r\nspring.config.activate.on-profile: dev & !db\r\nv: new\r\n---\r\nspring:\r\n  profiles: old\r\nv: old\r\n" +
			"---\r\nspring.config.activate.on-cloud-platform: heroku\r\nv: heroku",
		"b.properties": "v=base\n#---\nspring.config.activate.on-profile=default\nv=default",
		"c.yml":        "spring.profiles:\n  include: common\n  group.prod: [db, mq]",
		"c-common.yml": "k: v", "c-prod.yml": "k: v", "c-db.yml": "k: v", "c-mq.YML": "k: v",
	})
	same(t, "selected", s.order("/a/dev"), "a.yml (document #1) a.yml (document #0)")
	same(t, "expression", s.order("/a/dev,db"), "a.yml (document #0)")
	same(t, "old selector", s.get("/a-old.properties"), "v: old")
	same(t, "default", s.get("/b-default.properties"), "v: default\nspring.config.activate.on-profile: default")
	same(t, "include and group", s.order("/c/prod"), "c-common.yml c-mq.YML c-db.yml c-prod.yml c.yml")
}

func TestImports(t *testing.T) {
	t.Parallel()
	s, _ := fromGit(t, server.Settings{}, files{
		"a.yml":         "spring.config.import: [shared/db.yml, 'optional:absent.yml', 'consul:', 'optional:file:/x.yml', more/]",
		"shared/db.yml": "spring.config.import: ../a.yml, mq.properties", "shared/db-dev.yml": "k: v", "shared/mq.properties": "k=v",
		"more/application.yml": "k: v", "a-dev.yml": "k: v",
		"missing.yml": "\nspring.config.import: absent.yml", "outside.yml": "spring.config.import: ../x.yml",
		"deep.yml": "spring.config.import: middle.yml", "middle.yml": "spring.config.import: inner.yml",
		"deep-dev.yml": "k: v", "inner.yml": "k: v", "inner-dev.yml": "k: v",
		"broken.yml": "\nspring.config.import: twice.yml", "twice.yml": "a: 1\na: 2",
	})
	same(t, "order", s.order("/a/dev"), "db-dev.yml a-dev.yml application.yml mq.properties db.yml a.yml")
	same(t, "missing", s.order("/missing/default"), "missing.yml")
	same(t, "outside", s.order("/outside/default"), "outside.yml")
	same(t, "a profile's file moves up one level only", s.order("/deep/dev"), "deep-dev.yml inner-dev.yml inner.yml middle.yml deep.yml")
	s.refuses("/broken/default", 500, "broken.yml:2: import twice.yml")
}

func TestMergedViews(t *testing.T) {
	t.Parallel()
	s, _ := fromGit(t, server.Settings{}, files{
		"application.yml": "hosts: [a, b, c]\nempty: [x]\nlog.level: INFO\nmy-port: 80",
		"shop-a.yml": "hosts: [{name: z}]\nempty: []\nlog.level.web: DEBUG\ncodes: {404: gone}\n" +
			"url: ${myPort}/${no:d}/${PATH}/\\${x}\ntext: \" a\\nb: c\"\ncountry: 'no'\nbranch: '00417'\nrelease: 2.10\nmin: -.inf",
	})
	same(t, "properties", s.get("/shop-a-dev.properties"), `log.level: INFO
my-port: 80
hosts[0].name: z
empty: 
log.level.web: DEBUG
codes[404]: gone
url: 80/d/${PATH}/${x}
text: \ a\nb: c
country: no
branch: 00417
release: 2.1
min: -Infinity`)
	same(t, "json", s.get("/main/shop-a-dev.json"), `{"log":{"level":"INFO","level.web":"DEBUG"},"my-port":80,"hosts":[{"name":"z"}],"empty":"",`+
		`"codes":{"404":"gone"},"url":"80/d/${PATH}/${x}","text":" a\nb: c","country":"no","branch":"00417","release":2.1,"min":"-Infinity"}`)
	same(t, "yaml", s.get("/shop-a-dev.yaml?resolvePlaceholders=false"), `log:
  level: INFO
  level.web: DEBUG
my-port: 80
hosts:
  - name: z
empty: ""
codes:
  "404": gone
url: ${myPort}/${no:d}/${PATH}/\${x}
text: " a\nb: c"
country: "no"
branch: "00417"
release: 2.1
min: -.inf
`)
}

func TestTextIsTheSameInEveryFormat(t *testing.T) {
	t.Parallel()
	s := fromFolder(t, server.Settings{}, files{
		"a.properties": "plain=早安 Zürich\nescaped=\\u65e9\\u5b89 Z\\u00fcrich",
		"a.yml":        "yaml: 早安 Zürich\ntenants: {NorthCo: 1, northco: 2, X-Team: 3}",
	})
	for _, target := range []string{"/a/default", "/a-default.yml", "/a-default.json", "/a-default.properties"} {
		body := s.get(target)
		for text, want := range map[string]int{"早安 Zürich": 3, "NorthCo": 1, "northco": 1, "X-Team": 1} {
			if strings.Count(body, text) != want {
				t.Errorf("%s has not %d of %s:\n%s", target, want, text, body)
			}
		}
	}
}

func TestPlainFiles(t *testing.T) {
	t.Parallel()
	s, _ := fromGit(t, server.Settings{Git: server.Git{SearchPaths: []string{"sub"}}}, files{
		"a.yml": "port: 80", "web/nginx.conf": "listen ${port}; $host ${other}", "sub/web/nginx.conf": "sub",
		"log-dev.xml": "dev", "log-db.xml": "db", "log.xml": "plain", "logo.bin": "\xff${port}",
	})
	for target, want := range map[string]string{
		"/a/dev/main/web/nginx.conf":                           "listen 80; $host ${other}",
		"/a/dev/web/nginx.conf?useDefaultLabel":                "listen 80; $host ${other}",
		"/a/dev/main/web/nginx.conf?resolvePlaceholders=false": "listen ${port}; $host ${other}",
		"/a/x,dev,db/main/log.xml":                             "dev",
		"/a/default/main/log.xml":                              "plain",
		"/a/default/main/logo.bin":                             "\xff${port}",
	} {
		same(t, target, s.get(target), want)
	}
	same(t, "bytes", s.get("/a/dev/main/web/nginx.conf", "Accept: application/octet-stream"), "listen ${port}; $host ${other}")
	s.refuses("/a/dev/main/web", 404, "no file")
}

func TestBadRequestsAndBadFiles(t *testing.T) {
	t.Parallel()
	bomb := []byte("a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	s := fromFolder(t, server.Settings{}, files{
		"twice.yml": "a: 1\na: 2", "bomb.yml": string(bomb), "cycle.yml": "a: ${b}\nb: ${a}", "big.yml": strings.Repeat("#", 17<<20),
	})
	for _, target := range []string{
		"/..%2Fa/dev", "/..(_)a/dev", "/(_)a/dev", "/a/dev/..", "/a/dev/a%23b", "/a/de%2Fv", "/a/-dev", "/a/dev,", "/*/dev", "/a%00/dev",
		"/a/dev/main/../x", "/a/dev/main/%2e%2e%2fx", "/a/dev/main/..%5Cx", "/a/dev/main//x", "/-dev.yml",
	} {
		s.refuses(target, 400, "invalid")
	}
	for _, target := range []string{"/", "/a", "/key", "/a.yml", "/main/a.yml"} {
		s.refuses(target, 404, "ask for")
	}
	s.refuses("/a/"+strings.Repeat("p", 3000), 414, "longer")
	s.refuses("/twice/default", 500, "twice.yml:2")
	s.refuses("/bomb/default", 500, "bomb.yml")
	s.refuses("/cycle-default.yml", 500, "cycle")
	s.refuses("/big/default", 500, "larger than the limit of 16 MiB")
}

func TestEncryption(t *testing.T) {
	t.Parallel()
	const springVector = "4b0febebd439db7ca77153cb254520c3b7232ac29355d07869433f1ecf55fe94"
	keyed := server.Settings{EncryptKey: "password"}
	s := fromFolder(t, keyed, nil)
	same(t, "status", s.get("/encrypt/status"), `{"status":"OK"}`)
	same(t, "Spring's vector", s.ok("POST", "/decrypt", springVector+"="), "value")
	const form, plain = "Content-Type: application/x-www-form-urlencoded", "Content-Type: text/plain"
	for _, c := range []struct{ body, kind, want string }{
		{"a+b", form, "a+b"}, {"a%2Bb=", form, "a+b"}, {"YQ==", form, "YQ=="}, {"100%", form, "100%"}, {" é%2B=\n", plain, " é%2B=\n"},
	} {
		same(t, c.body, s.ok("POST", "/decrypt/a/dev", s.ok("POST", "/encrypt", c.body, c.kind)+"\n"), c.want)
	}
	for _, r := range []*http.Request{request("POST", "/decrypt", "00ff"), request("POST", "/encrypt", "a%2Bb", form)} {
		if status, body := s.serve(r); status != 400 || !strings.Contains(body, "INVALID") {
			t.Errorf("%s: %d %s", r.URL, status, body)
		}
	}

	f := files{"a.properties": "good={cipher}{key:x}" + springVector + "\nbad={cipher}00\nurl=${good}\nodd={cipher}" + s.ok("POST", "/encrypt", "${good}")}
	same(t, "served", fromFolder(t, keyed, f).get("/a-x.properties"), "good: value\ninvalid.bad: <n/a>\nurl: value\nodd: ${good}")
	keyed.LeaveEncrypted = true
	if body := fromFolder(t, keyed, f).get("/a/x"); !strings.Contains(body, springVector) {
		t.Errorf("decrypted after all: %s", body)
	}
	fromFolder(t, server.Settings{}, nil).refuses("/encrypt/status", 404, "NO_KEY")
}

func TestAccess(t *testing.T) {
	t.Parallel()
	open := fromFolder(t, server.Settings{EncryptKey: "k"}, nil)
	locked := fromFolder(t, server.Settings{EncryptKey: "k", Access: access.Policy{Password: "pw"}}, nil)
	for _, line := range []string{"GET /a/dev", "GET /a-dev.yml", "GET /monitor/dev", "POST /encrypt", "POST /monitor"} {
		method, target, _ := strings.Cut(line, " ")
		r := request(method, target, "")
		r.RemoteAddr = "192.0.2.1:50000"
		afar, _ := open.serve(r)
		without, _ := locked.serve(r)
		r.SetBasicAuth("user", "pw")
		with, _ := locked.serve(r)
		same(t, line, fmt.Sprint(afar, without, with), "403 401 200")
	}
}
