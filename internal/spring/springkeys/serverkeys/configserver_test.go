package serverkeys_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/access"
	busserver "github.com/virga/virga/bus/server"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
)

func readWhole[T any](t *testing.T, area func(*springkeys.Reader) T, text string) (T, error) {
	t.Helper()
	s, err := configcenter.Parse("a.yml", text)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(s)
	settings := area(r)
	if unread := r.Unread(); r.Err() == nil && len(unread) > 0 {
		t.Errorf("not read: %v", unread)
	}
	return settings, r.Err()
}

func TestConfigServerGit(t *testing.T) {
	got, err := readWhole(t, serverkeys.ConfigServer, `
encrypt.key: k
spring.cloud.config.server:
  prefix: config/
  overrides: {Shop.fee: 2}
  native.searchLocations: ignored
  git:
    uri: https://git.example/config
    username: u
    password: p
    searchPaths: '{application}, shared'
    refreshRate: -1
    timeout: 9
    force-pull: true
    repos:
      simple: https://git.example/simple
      far:
        pattern: ['*/dev', far*]
        uri: git@other.example:far.git
        hostKey: AAAA
        hostKeyAlgorithm: ssh-ed25519
`)
	main := server.Git{URI: "https://git.example/config", Username: "u", Password: "p", RefreshRate: -time.Second, Timeout: 9 * time.Second}
	simple := main
	simple.URI, main.SearchPaths = "https://git.example/simple", []string{"{application}", "shared"}
	want := serverkeys.ConfigServerConfig{Prefix: "/config", Server: server.Settings{
		EncryptKey: "k", Overrides: map[string]string{"Shop.fee": "2"}, Git: main,
		Repos: []server.Repo{
			{Patterns: []string{"simple"}, Git: simple},
			{Patterns: []string{"*/dev", "far*"}, Git: server.Git{
				URI: "git@other.example:far.git", HostKey: "ssh-ed25519 AAAA", RefreshRate: -time.Second, Timeout: 9 * time.Second,
			}},
		},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
	}
}

func TestConfigServerFolders(t *testing.T) {
	got, err := readWhole(t, serverkeys.ConfigServer,
		"spring.cloud.config.server.native.search-locations: classpath:/shared, file:///etc/shop, file:./here, there")
	if want := []string{".//shared", "/etc/shop", "./here", "there"}; err != nil || !reflect.DeepEqual(got.Server.Folders, want) {
		t.Errorf("got %q, %v", got.Server.Folders, err)
	}
}

func TestOverridesHaveSpringsValues(t *testing.T) {
	s, err := configcenter.Parse("a.yml", `spring.cloud.config.server:
  native.search-locations: here
  overrides:
    docs: off
    size: 10_000
    quoted: '010'
    replaced: 1
    filled: ${none:off}
    escaped: $\{a}\${b}`, "SPRING_CLOUD_CONFIG_SERVER_OVERRIDES_REPLACED=010")
	if err != nil {
		t.Fatal(err)
	}
	got, err := springkeys.Read(s, serverkeys.ConfigServer)
	want := map[string]string{"docs": "false", "size": "10000", "quoted": "010", "replaced": "010", "filled": "off", "escaped": "${a}${b}"}
	if err != nil || !reflect.DeepEqual(got.Server.Overrides, want) {
		t.Errorf("got %q, %v", got.Server.Overrides, err)
	}
}

func TestConfigServerIgnoresTheBackendThatIsNotUsed(t *testing.T) {
	const p = "spring.cloud.config.server."
	got, err := readWhole(t, serverkeys.ConfigServer, p+"git.uri: https://git.example/a\n"+p+"native.searchLocations: file:///${GIT_REPO}")
	if err != nil || got.Server.Git.URI == "" || got.Server.Folders != nil {
		t.Errorf("git: got %+v, %v", got, err)
	}
	config, err := configcenter.Load(t.Context(), configcenter.Options{Args: []string{
		"--spring.profiles.active=native", "--" + p + "native.searchLocations=here",
		"--" + p + "git.uri=${GIT_REPO}", "--" + p + "git.password=${TOKEN}", "--" + p + "git.repos.a=${OTHER}",
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer config.Close()
	got, err = springkeys.Read(config.Snapshot(), serverkeys.ConfigServer)
	if err != nil || got.Server.Git.URI != "" || len(got.Server.Folders) != 1 {
		t.Errorf("native: got %+v, %v", got, err)
	}
}

func TestConfigServerErrorsNameTheKey(t *testing.T) {
	const git = "spring.cloud.config.server.git."
	for text, want := range map[string]string{
		"":                              git + "uri: set it",
		git + "uri: ftp://u:s3cret@a/b": "a.yml:1: " + git + "uri",
		git + "uri: ${GIT_REPO}":        "GIT_REPO",
		git + "repos.a.pattern: b":      git + "repos.a.uri",
		git + "uri: a\nencrypt.key-store.location: x":    "a.yml:2: encrypt.key-store.location",
		git + "uri: a\n" + git + "search-paths: ../b":    "a.yml:2: " + git + "search-paths",
		git + "uri: a\n" + git + "timeout: banana":       "a.yml:2: " + git + "timeout",
		git + "uri: a\nencrypt: {key: s3cret, salt: zz}": "salt",
	} {
		_, err := readWhole(t, serverkeys.ConfigServer, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBusServer(t *testing.T) {
	const text = "server.address: 0.0.0.0\nvirga.bus.server.cluster: {port: 6222, peers: 'a:6222, b:6222'}"
	with := func(p access.Policy) func(*springkeys.Reader) busserver.Settings {
		return func(r *springkeys.Reader) busserver.Settings { return serverkeys.BusServer(r, p) }
	}
	got, err := readWhole(t, with(access.Policy{Password: "p"}), text)
	want := busserver.Settings{Host: "0.0.0.0", Port: 4222, Username: "user", Password: "p", ClusterPort: 6222, Peers: []string{"a:6222", "b:6222"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := readWhole(t, with(access.Policy{}), text); err == nil || !strings.Contains(err.Error(), "a.yml:1: server.address") {
		t.Errorf("open to the network: %v", err)
	}
}

func TestSpringsWebhookSecretsAreEnforced(t *testing.T) {
	const p = "spring.cloud.config.server."
	text := p + "git.uri: https://git.example/a\n" + p + "monitor.github.webhook-secret: one\n"
	if got, err := readWhole(t, serverkeys.ConfigServer, text); err != nil || got.Server.WebhookSecret != "one" {
		t.Errorf("got %q, %v", got.Server.WebhookSecret, err)
	}
	if _, err := readWhole(t, serverkeys.ConfigServer, text+p+"monitor.gitlab.webhook-secret: two"); err == nil {
		t.Error("two secrets were accepted")
	}
}
