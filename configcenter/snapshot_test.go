package configcenter_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type files = map[string]string

func write(t *testing.T, dir string, content files) string {
	t.Helper()
	for name, text := range content {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error is %v, want it to contain %q", err, part)
		}
	}
	if err != nil && strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error shows a secret: %v", err)
	}
}

// read loads files with settings, each a --flag or a NAME=value variable.
func read(t *testing.T, content files, settings ...string) *configcenter.Snapshot {
	t.Helper()
	s, err := configcenter.Read(t.Context(), options(write(t, t.TempDir(), content), settings...))
	must(t, err)
	return s
}

func options(dir string, settings ...string) configcenter.Options {
	opts := configcenter.Options{Dir: dir}
	for _, s := range settings {
		if strings.HasPrefix(s, "--") {
			opts.Args = append(opts.Args, s)
		} else {
			opts.Environ = append(opts.Environ, s)
		}
	}
	return opts
}

func yml(text string) files { return files{"application.yml": text} }

const absent = "<absent>"

func value(s *configcenter.Snapshot, key string) string {
	if p, ok := s.Lookup(key); ok {
		return p.Value
	}
	return absent
}

func wantValues(t *testing.T, s *configcenter.Snapshot, want map[string]string) {
	t.Helper()
	for key, text := range want {
		if got := value(s, key); got != text {
			t.Errorf("%s = %q, want %q", key, got, text)
		}
	}
}

func listed(s *configcenter.Snapshot, prefix string) string {
	return fmt.Sprint(slices.Collect(s.All(prefix)))
}

func TestLookupIsRelaxedAndKeepsTheOrigin(t *testing.T) {
	s, err := configcenter.Parse("a.yml", "my:\n  firstName: Ada\n  l: [x]")
	must(t, err)
	p, _ := s.Lookup("MY.first_name")
	if p.Key != "my.firstName" || p.Value != "Ada" || p.Origin() != "a.yml:2" {
		t.Errorf("got %s from %s", p, p.Origin())
	}
	wantValues(t, s, map[string]string{"my.l.0": "x", "my": absent, "myfirstname": absent})
}

func TestEnvironmentForms(t *testing.T) {
	s := read(t, yml("my.first-name: file\nmy.last-name: file\nhost.name: file\npath: file\nuser: ${USER}\nredis.port: 1\nempty: x\nh: ${hostname}"),
		"MY_FIRSTNAME=a", "MY_LAST_NAME=b", "only.by-env=c", "HOSTNAME=box", "PATH=/bin", "USER=me",
		"REDIS_PORT=tcp://192.0.2.1:6379", "EMPTY=", "MY_LIST_0_NAME=d", "SHOPDELAY=1")
	wantValues(t, s, map[string]string{
		"my.firstName": "a", "my.last-name": "b", "only.byEnv": "c", "my.list[0].name": "d", "empty": "",
		"host.name": "file", "path": "file", "user": "me", "h": "box", "redis.port": "1", "shop.delay": absent,
	})
	if p, _ := s.Lookup("my.last-name"); p.Origin() != "environment variable MY_LAST_NAME" {
		t.Errorf("origin is %s", p.Origin())
	}
}

func TestAllLeavesOutUnrelatedVariables(t *testing.T) {
	s := read(t, yml("shop: {b: 1, a: 2}"), "SHOP_B=3", "SHOP_C=4", "SERVER_PORT=5", "AWS_REGION=x", "PS1=${PS1}",
		"EUREKA_PORT_8761_TCP_ADDR=x", "EUREKA_SERVICE_HOST=x", "--new=6", "--SHOP.A=7")
	if got, want := listed(s, ""), "[shop.b=3 shop.a=7 new=6 server.port=5 shop.c=4]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := listed(s, "aws"), "[aws.region=x]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestListComesWholeFromTheHighestSource(t *testing.T) {
	for _, tt := range []struct{ low, high, settings, want string }{
		{"l: [a, b, c]", "", "", "a b c"},
		{"l: [a, b, c]", "l: [x]", "", "x"},
		{"l: [a, b, c]", "l: x, y", "", "x y"},
		{"l: a,b,c", "l: [x]", "", "x"},
		{"l: [a, b, c]", "l: []", "", ""},
		{"l: [a, b, c]", "", "L=x,y", "x y"},
		{"l: [a, b, c]", "", "L_0=x", "x"},
		{"l: a,b,c", "", "L_1=y L_0=x", "x y"},
		{"l: [a, b, c]", "", "L_1=y", "a y c"},
		{"l: [a, b, c]", "", "L_0=x L_1=y --l[0]=z", "z"},
		{"", "", "L_0=x L_1=y --l=z", "z"},
		{"", "", "L=x,y --l[0]=z", "z"},
		{"l: ${v}", "v: x,y", "", "x y"},
		{"l: [0,1,2,3,4,5,6,7,8,9,10]", "", "", "0 1 2 3 4 5 6 7 8 9 10"},
	} {
		s := read(t, files{"bootstrap.yml": tt.low, "application.yml": tt.high}, strings.Fields(tt.settings)...)
		items, ok := s.List("l")
		var got []string
		for _, p := range items {
			got = append(got, p.Value)
		}
		if !ok || strings.Join(got, " ") != tt.want {
			t.Errorf("%+v: got %q, %v", tt, got, ok)
		}
	}
}

func TestMapsWithNumericKeysMerge(t *testing.T) {
	s := read(t, files{"bootstrap.yml": "codes: {404: a}", "application.yml": "codes: {500: b}"})
	wantValues(t, s, map[string]string{"codes.404": "a", "codes[500]": "b"})
}

func TestNames(t *testing.T) {
	s := read(t, files{
		"bootstrap.yml":   "zuul.routes.rest.path: /**",
		"application.yml": "zuul.routes: {zebra: /z/**, user-api: {path: /u/**}}\nmy.svc.ribbon.x: 1\nribbon.x: 1\nhystrix.command:\n  Users#get(String).execution.x: 1",
	}, "ZUUL_ROUTES_USER_API_URL=u", "ZUUL_ROUTES_NEW_ONE_SERVICE_ID=s", "SHOP_USERS_RIBBON_READTIMEOUT=1", "--zuul.routes.rest.url=u")
	for _, tt := range []struct {
		prefix string
		next   []string
		want   string
	}{
		{"zuul.routes", []string{"path", "url", "service-id"}, "[new-one user-api rest]"},
		{"", []string{"ribbon"}, "[shop-users my.svc]"},
		{"hystrix.command", nil, "[Users#get(String)]"},
		{"nothing", nil, "[]"},
	} {
		if got := fmt.Sprint(s.Names(tt.prefix, tt.next...)); got != tt.want {
			t.Errorf("Names(%q, %q) = %s, want %s", tt.prefix, tt.next, got, tt.want)
		}
	}
	wantValues(t, s, map[string]string{"shop-users.ribbon.ReadTimeout": "1", "zuul.routes.new-one.serviceId": "s"})
}

func TestUnresolvedPlaceholderFailsOnlyItsReader(t *testing.T) {
	s := read(t, yml("ok: ${a:${b}}\nb: 2\nbad: ${MISSING}\nworse: ${bad:x}\nhidden: '{cipher}00'"))
	wantValues(t, s, map[string]string{"ok": "2"})
	for key, want := range map[string]string{"bad": "application.yml:3: bad: placeholder ${MISSING}", "worse": "${MISSING}", "hidden": "encrypt.key is not set"} {
		p, _ := s.Lookup(key)
		_, err := p.Text()
		wantError(t, err, want)
		if fault, ok := errors.AsType[*configcenter.KeyError](err); !ok || fault.Key != key {
			t.Errorf("%v is no KeyError for %s", err, key)
		}
	}
}

func TestCycleIsRefusedUnlessOverridden(t *testing.T) {
	const text = "a: ${b}\nb: ${a}"
	_, err := configcenter.Parse("a.yml", text)
	wantError(t, err, "a.yml:1: a:", "cycle", "a -> b -> a")
	wantValues(t, read(t, yml(text), "--b=1"), map[string]string{"a": "1"})
}

func TestRandomValuesHoldAcrossRefreshes(t *testing.T) {
	const text = "a: ${random.uuid}\nb: ${random.uuid}\nc: ${a}\nn: ${random.int[5,7]} ${random.long(1)} ${random.value} ${random.int}"
	dir := write(t, t.TempDir(), yml(text))
	c := load(t, options(dir))
	s := c.Snapshot()
	if a := value(s, "a"); len(a) != 36 || a == value(s, "b") || a != value(s, "c") || a == value(read(t, yml(text)), "a") {
		t.Errorf("got %s", listed(s, ""))
	}
	if n := value(s, "n"); !regexp.MustCompile(`^[56] 0 [0-9a-f]{32} -?\d+$`).MatchString(n) {
		t.Errorf("n = %s", n)
	}
	write(t, dir, yml("first: ${random.uuid}\n"+text))
	wantRefresh(t, c, "first")
}

func TestJavaPathPlaceholders(t *testing.T) {
	dir := write(t, t.TempDir(), yml("a: ${user.home} ${java.io.tmpdir} ${user.dir}\nb: ${PID}"))
	wantValues(t, load(t, options(dir, "HOME=/home/ada", "TMPDIR=/scratch")).Snapshot(), map[string]string{"a": "/home/ada /scratch " + dir, "b": strconv.Itoa(os.Getpid())})
}

const encryptedValue = "{cipher}4b0febebd439db7ca77153cb254520c3b7232ac29355d07869433f1ecf55fe94"

func TestCipherValues(t *testing.T) {
	text := "a: '" + encryptedValue + "'\nb: x${a}"
	s := read(t, yml(text), "ENCRYPT_KEY=password")
	wantValues(t, s, map[string]string{"a": "value", "b": "xvalue"})
	if got := listed(s, ""); got != "[a=****** b=****** encrypt.key=******]" {
		t.Errorf("got %s", got)
	}
	_, err := configcenter.Parse("a.yml", text, "ENCRYPT_KEY=hunter2")
	wantError(t, err, "a.yml:1: a: cannot decrypt")
}

func TestMasking(t *testing.T) {
	for line, want := range map[string]string{
		"my.password=hunter2":                                 "******",
		"a.clientSecret=hunter2":                              "******",
		"a.api-keys[0]=hunter2":                               "******",
		"secrets.stripe=hunter2":                              "******",
		"a=${DB_PASSWORD}":                                    "******",
		"a=${OTHER_TOKEN:hunter2}":                            "******",
		"a=http://u:hun@ter/2@h/x,http://v:p@g/y":             "http://u:******@h/x,http://v:******@g/y",
		"a=redis://:hunter2@h:1":                              "redis://:******@h:1",
		"a=nats://hunter2@h":                                  "nats://******@h",
		"a=jdbc:mysql://h/d?password=hunter2&x=1":             "jdbc:mysql://h/d?password=******&x=1",
		"a=root:hunter2@tcp(h)/d":                             "root:******@tcp(h)/d",
		"a=host=h password='hunter2 x' db=d":                  "host=h password=****** db=d",
		"a=Bearer hunter2hunter2":                             "Bearer ******",
		"a.accessTokenUri=http://h:1/token":                   "http://h:1/token",
		"a=ssh://git@h/r.git":                                 "ssh://git@h/r.git",
		"a=u:hunter2@h:5672/v, u:hunter2@g":                   "u:******@h:5672/v, u:******@g",
		"a=git@h:r.git, h:1":                                  "git@h:r.git, h:1",
		"a=SetRequestHeader=X-Api-Key, hunter2":               "SetRequestHeader=X-Api-Key, ******",
		"a=AddRequestParameter=token,hunter2":                 "AddRequestParameter=token,******",
		"a=AddRequestHeadersIfNotPresent=A:b,X-Token:hunter2": "AddRequestHeadersIfNotPresent=A:b,X-Token:******",
		"a=AddRequestHeader=X-Edge, shop":                     "AddRequestHeader=X-Edge, shop",
		"a.filters[0].args.value=Basic aHVudGVy":              "******",
		"a=Query=sig, hunter2":                                "Query=sig, ******",
		"a=Cookie=session, hunter2":                           "Cookie=session, ******",
		"a.predicates[0].args.regexp=hunter2":                 "******",
		"a.default-filters.0.args[value]=hunter2":             "******",
		"chaos.monkey=on":                                     "on",
	} {
		s, err := configcenter.Parse("a.properties", line, "DB_PASSWORD=hunter2")
		must(t, err)
		key, _, _ := strings.Cut(line, "=")
		p, _ := s.Lookup(key)
		if p.Masked() != want {
			t.Errorf("%s shows as %q, want %q", line, p.Masked(), want)
		}
		if _, err := p.Int(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s as a number: %v", line, err)
		}
	}
}

func TestTheWorkingFolderIsNoSecret(t *testing.T) {
	s := read(t, yml("a: ${PWD}/data\nb: ${OLDPWD}\nc: ${DB_PWD}"), "PWD=/srv/shop", "OLDPWD=/srv", "DB_PWD=hunter2")
	for key, want := range map[string]string{"a": "/srv/shop/data", "b": "/srv", "c": "******"} {
		if p, _ := s.Lookup(key); p.Masked() != want {
			t.Errorf("%s shows as %q, want %q", key, p.Masked(), want)
		}
	}
}

// Random layers, each with its own spelling, must read like one plain map.
func TestLayersAgreeWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	spellings := [][]string{{"max-size", "maxSize", "max_size"}, {"pool", "Pool"}, {"x"}}
	for round := range 60 {
		model, content := map[string]string{}, files{}
		var settings []string
		for _, layer := range []string{"bootstrap.properties", "application.properties", "application-default.properties", "env", "flag"} {
			for n := range random.IntN(5) {
				canonical, written := "app", "app"
				for range 1 + random.IntN(3) {
					forms := spellings[random.IntN(len(spellings))]
					canonical, written = canonical+"."+forms[0], written+"."+forms[(round+len(layer))%len(forms)]
				}
				model[canonical] = fmt.Sprint(layer, n)
				switch setting := "=" + model[canonical]; layer {
				case "env":
					settings = append(settings, strings.ToUpper(strings.NewReplacer(".", "_", "-", "").Replace(canonical))+setting)
				case "flag":
					settings = append(settings, "--"+written+setting)
				default:
					content[layer] += written + setting + "\n"
				}
			}
		}
		s := read(t, content, settings...)
		wantValues(t, s, model)
		if got := slices.Collect(s.All("app")); len(got) != len(model) {
			t.Fatalf("round %d lists %v, want %v", round, got, model)
		}
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add("a[0].b=${c:1}\na[x.y]=2\n#---\na=3\n", "A_0_B=4")
	f.Fuzz(func(t *testing.T, text, variable string) {
		s, err := configcenter.Parse("a.properties", text, variable)
		if err != nil {
			return
		}
		for p := range s.All("") {
			if _, ok := s.Lookup(p.Key); !ok && p.Line > 0 {
				t.Fatalf("%q is listed and cannot be looked up", p.Key)
			}
			s.List(p.Key)
			s.Names(p.Key, "b")
		}
		var tree map[string]any
		var typed struct{ A []map[string][]int }
		for _, err := range []error{s.Decode("", &tree), s.Decode("", &typed)} {
			if _, ok := errors.AsType[*configcenter.KeyError](err); err != nil && !ok {
				t.Fatal(err)
			}
		}
	})
}
