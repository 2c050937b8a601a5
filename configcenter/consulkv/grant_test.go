package consulkv_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/test/consultest"
)

func reading(prefixes ...string) (rules string) {
	for _, prefix := range prefixes {
		rules += fmt.Sprintf("key_prefix %q { policy = \"read\" }\n", prefix)
	}
	return rules
}

// fetchTwice returns the content, and the contexts named in each warning.
func fetchTwice(t *testing.T, s consulkv.Settings, req configcenter.Request) (content, warned string) {
	t.Helper()
	var log strings.Builder
	s.Logger = slog.New(slog.NewTextHandler(&log, nil))
	source := open(t, s)
	for range 2 {
		got, err := source.Fetch(t.Context(), req)
		must(t, err)
		content = describe(got)
	}
	for line := range strings.Lines(log.String()) {
		_, contexts, _ := strings.Cut(line, "contexts=")
		warned += strings.Trim(contexts, "\"\n")
	}
	return content, warned
}

func TestContextsThatTheTokenMayNotReadAreNamedOnce(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{ACL: true})
	put(t, agent, "config/shop/db/url", "1", "config/shop/data", "a: 2", "config/application/b", "3", "config/shop.yml", "a: 4")
	prod := configcenter.Request{Name: "shop", Profiles: []string{"prod"}}
	many := configcenter.Request{Name: "shop", Profiles: strings.Split("abcdefghij", "")}
	for name, c := range map[string]struct {
		format               consulkv.Format
		request              configcenter.Request
		rules, content, warn string
	}{
		"all":  {"", prod, reading("config/"), "config/shop/ data=a: 2 db.url=1 > config/application/ b=3", ""},
		"own":  {"", prod, reading("config/shop"), "config/shop/ data=a: 2 db.url=1", "[config/application,prod/ config/application/]"},
		"part": {"", prod, reading("config/shop/db/", "config/shop,", "config/app"), "config/shop/ db.url=1 > config/application/ b=3", "[config/shop/]"},
		"empty": {
			consulkv.YAML, prod, reading("config/application"), "", "[config/shop,prod/data config/shop/data]",
		},
		"files": { // more places than one transaction takes
			consulkv.Files, many, reading("config/") + `key "config/application.yml" { policy = "deny" }`,
			"config/shop.yml a=4", "[config/application.yml]",
		},
	} {
		s := consulkv.Settings{Agent: agent.Connection, Format: c.format}
		s.Agent.Token = agent.Token(t, name, c.rules)
		if content, warned := fetchTwice(t, s, c.request); content != c.content || warned != c.warn {
			t.Errorf("%s: got %q with a warning of %q, want %q and %q", name, content, warned, c.content, c.warn)
		}
	}
}

func TestKeysHiddenWithinAContextAreReportedIfConsulSaysSo(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	proxy := agent.Proxy(t)
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Header.Set("X-Consul-Results-Filtered-By-ACLs", fmt.Sprint(r.Request.URL.Path == "/v1/kv/config/shop/"))
		return nil
	}
	newer := httptest.NewServer(proxy)
	t.Cleanup(newer.Close)
	if _, warned := fetchTwice(t, consulkv.Settings{Agent: consulkv.Agent{Address: newer.URL}}, shop); warned != "[config/shop/]" {
		t.Errorf("it warned of %q", warned)
	}
}

func TestLosingTheRightToAContextInUseIsAnError(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{ACL: true})
	put(t, agent, "config/shop/a", "1", "config/application/b", "2")
	s := consulkv.Settings{Agent: agent.Connection, Logger: slog.New(slog.DiscardHandler)}
	s.Agent.Token = agent.Token(t, "shop", reading("config/"))
	config, err := load(t, s)
	must(t, err)
	self, _, err := agent.API.ACL().TokenReadSelf(&api.QueryOptions{Token: s.Agent.Token})
	must(t, err)
	allow := func(prefix string) {
		_, _, err := agent.API.ACL().PolicyUpdate(&api.ACLPolicy{ID: self.Policies[0].ID, Name: "shop", Rules: reading(prefix)}, nil)
		must(t, err)
	}

	allow("config/shop")
	for range 2 {
		_, err := config.Refresh(t.Context())
		if _, kept := config.Snapshot().Lookup("b"); !kept || err == nil || !strings.Contains(err.Error(), `no longer read ["config/application/"]`) {
			t.Errorf("kept: %v; error: %v", kept, err)
		}
	}
	allow("config/")
	_, err = config.Refresh(t.Context())
	must(t, err)
}
