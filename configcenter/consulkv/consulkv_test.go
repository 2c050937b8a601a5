package consulkv_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var shop = configcenter.Request{Name: "shop", Profiles: []string{"prod", "eu"}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// put takes keys and values in turn.
func put(t *testing.T, agent *consultest.Agent, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		_, err := agent.API.KV().Put(&api.KVPair{Key: pairs[i], Value: []byte(pairs[i+1])}, nil)
		must(t, err)
	}
}

func open(t *testing.T, s consulkv.Settings) *consulkv.Source {
	t.Helper()
	source, err := consulkv.New(s)
	must(t, err)
	t.Cleanup(func() { must(t, source.Close()) })
	return source
}

func describe(content configcenter.Content) string {
	var layers []string
	for _, layer := range content.Layers {
		words := []string{strings.TrimPrefix(layer.Name, "consul:")}
		for _, p := range layer.Properties {
			words = append(words, p.Key+"="+p.Value)
		}
		layers = append(layers, strings.Join(words, " "))
	}
	return strings.Join(layers, " > ")
}

func TestLayouts(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	for name, c := range map[string]struct {
		settings consulkv.Settings
		pairs    []string
		want     string
	}{
		"key-value": {
			pairs: []string{
				"config/application/a", "1", "config/application,eu/a", "2", "config/shop/db/url", "00417", "config/shop/db/", "",
				"config/shop/empty", "", "config/shop,prod/a", "\ufeff早安", "config/shop,eu/X-Team", "5",
				"config/shop2/a", "no", "config/shop,dev/a", "no",
			},
			want: "config/shop,eu/ X-Team=5 > config/shop,prod/ a=早安 > config/shop/ db.url=00417 empty= > " +
				"config/application,eu/ a=2 > config/application/ a=1",
		},
		"yaml": {
			settings: consulkv.Settings{Format: consulkv.YAML},
			pairs: []string{
				"config/shop/data", "\ufeffz: 2.10\r\na: [x]\r\n---\r\nspring.profiles: dev\r\nz: no\r\n---\r\nz: 3\r\n",
				"config/shop/data.bak", "z: no", "config/application/data", "",
			},
			want: "config/shop/data z=3 > config/shop/data z=2.10 a[0]=x",
		},
		"properties with every name changed": {
			settings: consulkv.Settings{
				Format: consulkv.Properties, Prefixes: []string{"/team/", ""}, Name: "store", DefaultContext: "all",
				ProfileSeparator: "::", DataKey: "conf",
			},
			pairs: []string{"team/store::eu/conf", "a=1", "all/conf", `a=Z\u00fcrich`, "team/shop/conf", "a=no"},
			want:  "all/conf a=Zürich > team/store::eu/conf a=1",
		},
		"files": {
			settings: consulkv.Settings{Format: consulkv.Files},
			pairs: []string{
				"config/shop.yml", "a: 1", "config/shop.properties", "a=2", "config/shop-prod.yaml", "a: 3",
				"config/application.yml", "a: 4", "config/shop-dev.yml", "a: no", "config/shop.yml.old", "{",
			},
			want: "config/shop-prod.yaml a=3 > config/shop.properties a=2 > config/shop.yml a=1 > config/application.yml a=4",
		},
		"listed contexts": {
			settings: consulkv.Settings{Contexts: []string{"/one", "two/deep/"}},
			pairs:    []string{"one/a", "1", "two/deep/a", "2", "one,eu/a", "no", "config/shop/a", "no"},
			want:     "two/deep/ a=2 > one/ a=1",
		},
		"nothing": {},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := agent.API.KV().DeleteTree("", nil)
			must(t, err)
			put(t, agent, c.pairs...)
			c.settings.Agent = agent.Connection
			content, err := open(t, c.settings).Fetch(t.Context(), shop)
			if got := describe(content); got != c.want || err != nil {
				t.Errorf("got  %s, %v\nwant %s", got, err, c.want)
			}
		})
	}
}

func TestWaitEndsOnlyForARealChange(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	source := open(t, consulkv.Settings{Agent: agent.Connection, Format: consulkv.YAML, WatchDelay: time.Millisecond})
	var version string
	fetch := func() error {
		content, err := source.Fetch(t.Context(), shop)
		if err == nil {
			version = content.Version
		}
		return err
	}
	waitThrough := func(limit time.Duration, change func()) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		ended := make(chan error, 1)
		go func() { ended <- source.Wait(ctx, shop, version) }()
		change()
		return <-ended
	}
	quiet := func(what string, change func()) {
		t.Helper()
		if err := waitThrough(300*time.Millisecond, change); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s ended the wait: %v", what, err)
		}
	}

	must(t, fetch())
	quiet("a neighbour's write", func() { put(t, agent, "config/shop2/data", "a: 1", "other", "1") })
	must(t, waitThrough(testkit.MaxWait, func() { put(t, agent, "config/application,eu/data", "a: 1") }))
	must(t, fetch())
	quiet("the same value again", func() { put(t, agent, "config/application,eu/data", "a: 1") })

	must(t, waitThrough(testkit.MaxWait, func() { put(t, agent, "config/shop/data", "a: 1\nb: [") }))
	if err := fetch(); err == nil || !strings.Contains(err.Error(), "consul:config/shop/data:2") {
		t.Errorf("bad YAML gave %v, want its key and line", err)
	}
	quiet("content that was already refused", func() {})
	must(t, waitThrough(testkit.MaxWait, func() {
		_, err := agent.API.KV().Delete("config/shop/data", nil)
		must(t, err)
	}))
}

func TestFetchNeverSeesHalfATransaction(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	put(t, agent, "config/shop/n", "", "config/application/n", "")
	source := open(t, consulkv.Settings{Agent: agent.Connection})
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			n := fmt.Append(nil, i)
			_, _, _, err = agent.API.KV().Txn(api.KVTxnOps{
				{Verb: api.KVSet, Key: "config/shop/n", Value: n}, {Verb: api.KVSet, Key: "config/application/n", Value: n},
			}, nil)
		}
		written <- err
	}()
	for range 100 {
		content, err := source.Fetch(t.Context(), shop)
		must(t, err)
		if content.Layers[0].Properties[0].Value != content.Layers[1].Properties[0].Value {
			t.Errorf("torn: %s", describe(content))
		}
	}
	must(t, <-written)
}

func TestTokenThatMayReadNothingIsAnError(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{ACL: true, TLS: true})
	put(t, agent, "config/shop/a", "1")
	s := consulkv.Settings{Agent: agent.Connection}
	s.Agent.Token = agent.Token(t, "shop", `key_prefix "config/shop/" { policy = "read" }`)
	source := open(t, s)
	content, err := source.Fetch(t.Context(), shop)
	if got := describe(content); got != "config/shop/ a=1" || err != nil {
		t.Errorf("with a narrow token: %s, %v", got, err)
	}
	_, err = agent.API.KV().Delete("config/shop/a", nil)
	must(t, err)
	must(t, source.Wait(t.Context(), shop, content.Version))
	if _, err := source.Fetch(t.Context(), shop); err != nil {
		t.Errorf("with a narrow token and nothing to read: %v", err)
	}

	put(t, agent, "config/shop/a", "1")
	s.Agent.Token = ""
	if _, err := open(t, s).Fetch(t.Context(), shop); err == nil || !strings.Contains(err.Error(), "ACL token") {
		t.Errorf("without a token: %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	for mention, s := range map[string]consulkv.Settings{
		`"toml"`: {Format: "toml"},
		`"/"`:    {Contexts: []string{"/"}},
		"-1s":    {WatchDelay: -time.Second},
		"ftp":    {Agent: consulkv.Agent{Address: "ftp://127.0.0.1"}},
	} {
		if _, err := consulkv.New(s); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%+v: %v", s, err)
		}
	}
}
