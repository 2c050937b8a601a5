package configcenter_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/configcenter"
)

func TestPrecedence(t *testing.T) {
	rising := []string{
		"defaults", "bootstrap.yml", "bootstrap-b.yml", "application.yaml", "application.yml", "application.properties",
		"config/application.yml", "config/extra/application.yml", "application-a.yml", "application-b.yml", "variable", "json", "flag",
	}
	// Each source sets its own key and those of all the sources above it.
	content, want, opts := files{}, map[string]string{}, configcenter.Options{Defaults: map[string]string{}}
	for i, source := range rising {
		want[fmt.Sprint("k", i)] = source
		var members []string
		for j := i; j < len(rising); j++ {
			switch key := fmt.Sprint("k", j); source {
			case "defaults":
				opts.Defaults[key] = source
			case "variable":
				opts.Environ = append(opts.Environ, strings.ToUpper(key)+"="+source)
			case "json":
				members = append(members, fmt.Sprintf("%q:%q", key, source))
			case "flag":
				opts.Args = append(opts.Args, "--"+key+"=earlier", "--"+key+"="+source)
			default:
				content[source] += key + ": " + source + "\n"
			}
		}
		if members != nil {
			opts.Environ = append(opts.Environ, "SPRING_APPLICATION_JSON={"+strings.Join(members, ",")+"}")
		}
	}
	opts.Dir, opts.Environ = write(t, t.TempDir(), content), append(opts.Environ, "SPRING_PROFILES_ACTIVE=a,b")
	s, err := configcenter.Read(t.Context(), opts)
	must(t, err)
	wantValues(t, s, want)
}

func TestProfiles(t *testing.T) {
	content := files{
		"application.yml": `
env: ${STAGE:dev}
spring.profiles: {active: "${env}", group.prod: [db, mq]}
v: base
---
spring.config.activate.on-profile: "!dev"
notdev: true
---
spring.profiles: db
v: db
---
spring.config.activate.on-cloud-platform: kubernetes
v: cluster
`,
		"application-dev.yml":    "spring.profiles.include: tools",
		"application-tools.yml":  "v: tools",
		"application-unused.yml": "not: [even valid",
	}
	for settings, want := range map[string]string{
		"":                                  "[tools dev] tools <absent>",
		"STAGE=prod":                        "[prod db mq] db true",
		"--spring.profiles.active=x":        "[x] base true",
		"STAGE=x KUBERNETES_SERVICE_HOST=h": "[x] cluster true",
		"STAGE=x --spring.cloud.kubernetes.discovery.enabled=true":                           "[x] base true",
		"STAGE=x --spring.cloud.kubernetes.discovery.enabled=true KUBERNETES_SERVICE_HOST=h": "[kubernetes x] cluster true",
		"STAGE=x --spring.cloud.kubernetes.enabled=false KUBERNETES_SERVICE_HOST=h":          "[x] cluster true",
		"STAGE=x SPRING_CONFIG_IMPORT=optional:kubernetes: KUBERNETES_SERVICE_HOST=h":        "[kubernetes x] cluster true",
	} {
		s := read(t, content, strings.Fields(settings)...)
		if got := fmt.Sprint(s.Profiles(), " ", value(s, "v"), " ", value(s, "notdev")); got != want {
			t.Errorf("%q: got %s, want %s", settings, got, want)
		}
	}
}

func TestLocationsAndImports(t *testing.T) {
	content := files{
		"application.yml": "a: main\nb: main\nspring.config.import: [sub/more.yml, 'optional:file:none.yml', 'file:.env[.properties]', 'configtree:mount/', 'optional:vault://x']",
		"sub/more.yml":    "b: more\nspring.config.import: last.yml, ../application.yml",
		"sub/last.yml":    "c: last",
		".env":            "d=env",
		"mount/db/user":   "tree\n",
		"other.yml":       "a: other",
		"other-p.yml":     "b: other-p",
	}
	wantValues(t, read(t, content), map[string]string{"a": "main", "b": "more", "c": "last", "d": "env", "db.user": "tree"})
	wantValues(t, read(t, content, "SPRING_CONFIG_IMPORT=other.yml"), map[string]string{"a": "other", "b": "more"})
	wantValues(t, read(t, content, "--spring.config.location=other.yml", "--spring.profiles.active=p"), map[string]string{"a": "other", "b": "other-p", "c": absent})
	wantValues(t, read(t, content, "--spring.config.additional-location=classpath:/other.yml"), map[string]string{"a": "other", "c": "last"})
	wantValues(t, read(t, content, "--spring.config.name=other"), map[string]string{"a": "other", "b": absent})
}

func TestNothingIsTakenFromTheProcess(t *testing.T) {
	t.Chdir(write(t, t.TempDir(), yml("a: 1")))
	t.Setenv("SERVER_PORT", "1")
	if got := listed(load(t, configcenter.Options{Name: "shop"}).Snapshot(), ""); got != "[spring.application.name=shop]" {
		t.Errorf("got %s", got)
	}
}

func TestLoadErrors(t *testing.T) {
	for _, tt := range []struct {
		text string
		args []string
		want string
	}{
		{"a: 1\na: 2", nil, "application.yml:2: duplicate key"},
		{"", []string{"--spring.config.location=none.yml"}, "none.yml: file does not exist"},
		{"spring.config.import: none.yml", nil, "application.yml:1: spring.config.import:"},
		{"spring.config.import: vault://x", nil, "cannot import from vault:"},
		{"spring.profiles.active: ../x", nil, "is not a profile's name"},
		{"spring.profiles.active: ${STAGE}", nil, "${STAGE}"},
		{"", []string{"--server.port", "80"}, "write --server.port=VALUE"},
		{"", []string{"--" + strings.Repeat("a.", 200) + "a=1"}, "more than 100 levels"},
		{"spring.cloud.config.uri: u:hunter2@127.0.0.1:1", nil, "application.yml:1: spring.cloud.config.uri: expected a URL"},
		{"spring.cloud.config.discovery.enabled: true", nil, "there is no registry"},
		{"virga.config.poll-interval: soon", nil, "virga.config.poll-interval"},
	} {
		_, err := configcenter.Load(t.Context(), configcenter.Options{Dir: write(t, t.TempDir(), yml(tt.text)), Args: tt.args})
		wantError(t, err, tt.want)
	}
}

// watching runs a test on a fake clock, with a Config whose key v starts as
// "old". seen returns every value that v has had since.
func watching(t *testing.T, prepare func(dir string), test func(t *testing.T, c *configcenter.Config, dir string, seen func() string)) {
	dir := t.TempDir()
	prepare(dir)
	synctest.Test(t, func(t *testing.T) {
		c := load(t, options(dir))
		changes := make(chan string, 100)
		c.OnChange(func([]string) { changes <- value(c.Snapshot(), "v") })
		var values []string
		test(t, c, dir, func() string {
			time.Sleep(10 * time.Second)
			synctest.Wait()
			for len(changes) > 0 {
				values = append(values, <-changes)
			}
			return strings.Join(values, " ")
		})
	})
}

func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, dir, path string){
		"in place": func(t *testing.T, dir, _ string) { write(t, dir, yml("v: newer")) },
		"by rename": func(t *testing.T, dir, path string) {
			write(t, dir, files{"tmp": "v: newer"})
			must(t, os.Rename(filepath.Join(dir, "tmp"), path))
		},
		"removed and then written": func(t *testing.T, dir, path string) {
			must(t, os.Remove(path))
			time.Sleep(1500 * time.Millisecond)
			write(t, dir, yml("v: newer"))
		},
		"a piece at a time": func(t *testing.T, dir, _ string) {
			const text = "w: 1\nv: newer"
			for i := range len(text) + 1 {
				write(t, dir, yml(text[:i]))
				time.Sleep(110 * time.Millisecond)
			}
		},
		"as a new file": func(t *testing.T, dir, _ string) { write(t, dir, files{"config/x/application.properties": "v=newer"}) },
	} {
		t.Run(name, func(t *testing.T) {
			watching(t, func(dir string) { write(t, dir, yml("v: old")) }, func(t *testing.T, _ *configcenter.Config, dir string, seen func() string) {
				save(t, dir, filepath.Join(dir, "application.yml"))
				if got := seen(); got != "newer" {
					t.Errorf("v went through %q", got)
				}
			})
		})
	}
}

func TestWatchFollowsAKubernetesVolume(t *testing.T) {
	watching(t, func(dir string) {
		write(t, dir, files{"..1/application.yml": "v: old", "..2/application.yml": "v: new"})
		must(t, os.Symlink("..1", filepath.Join(dir, "..data")))
		must(t, os.Symlink("..data/application.yml", filepath.Join(dir, "application.yml")))
	}, func(t *testing.T, _ *configcenter.Config, dir string, seen func() string) {
		must(t, os.Symlink("..2", filepath.Join(dir, "..tmp")))
		must(t, os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
		if got := seen(); got != "new" {
			t.Errorf("v went through %q", got)
		}
	})
}

func TestWatchRefusesBrokenAndEmptiedFiles(t *testing.T) {
	watching(t, func(dir string) { write(t, dir, yml("v: old")) }, func(t *testing.T, c *configcenter.Config, dir string, seen func() string) {
		for text, want := range map[string]string{"v: [": "application.yml:1: invalid YAML", "": "has become empty"} {
			write(t, dir, yml(text))
			if got := seen(); got != "" {
				t.Errorf("after %q, v went through %q", text, got)
			}
			wantError(t, c.Status().Refused, want)
		}
		must(t, os.Remove(filepath.Join(dir, "application.yml")))
		if got := seen(); got != absent || c.Status().Err() != nil {
			t.Errorf("after deletion, v went through %q and the status is %v", got, c.Status().Err())
		}
	})
}

func TestWatchCanBeTurnedOff(t *testing.T) {
	watching(t, func(dir string) { write(t, dir, yml("virga.config.watch: false")) }, func(t *testing.T, _ *configcenter.Config, dir string, seen func() string) {
		write(t, dir, yml("v: new"))
		if got := seen(); got != "" {
			t.Errorf("v went through %q", got)
		}
	})
}

func TestJavasFlagsRankBetweenVariablesAndTheOthers(t *testing.T) {
	s, err := configcenter.Read(t.Context(), configcenter.Options{
		Args:    []string{"--x.a=flag", "-Dx.a=java", "-Dx.b=java=1", "-Dx.c", "-Debug", "-Dspring.profiles.active=prod", "--", "-Dx.d=late"},
		Environ: []string{"X_B=variable"},
	})
	must(t, err)
	wantDecoded(t, s, "x", nil, map[string]string{"a": "flag", "b": "java=1", "c": ""})
	if _, taken := s.Lookup("ebug"); taken || len(s.Profiles()) != 1 {
		t.Errorf("-Debug taken: %t; profiles %v", taken, s.Profiles())
	}
}

func TestAMavenTokenFailsOnlyWhoeverReadsIt(t *testing.T) {
	s := read(t, yml("a: @project.version@\nb: v${a}\nc: @x@\nd: fine"), "C=given")
	for key, bad := range map[string]bool{"a": true, "b": true, "c": false, "d": false} {
		if err := s.Decode(key, new(string)); (err != nil) != bad || bad && !strings.Contains(err.Error(), "Maven") {
			t.Errorf("%s: %v", key, err)
		}
	}
}
