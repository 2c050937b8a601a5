package server_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/server"
)

func TestFromFileThroughServerToClient(t *testing.T) {
	t.Parallel()
	s, repo := fromGit(t, server.Settings{Access: access.Policy{Password: "pw"}}, files{
		"shop.properties": "shop.plain=早安 Zürich\nshop.escaped=\\u65e9\\u5b89 Z\\u00fcrich",
		"shop.yml": `shop:
  branch: '00417'
  release: 2.10
  serial: 9007199254740993
  tenants: {NorthCo: 1, northco: 2, X-Team: 3}
  banner: autumn
  limits: {gold: 9, silver: 3}`,
	})
	web := httptest.NewServer(s)
	defer web.Close()
	c, err := configcenter.Load(t.Context(), configcenter.Options{
		Name: "shop", Transport: web.Client().Transport,
		Args: []string{"--spring.cloud.config.uri=" + web.URL, "--spring.cloud.config.password=pw"},
	})
	must(t, err)
	defer c.Close()
	type shop struct {
		Plain, Escaped, Branch, Release, Banner string
		Serial                                  int64
		Tenants, Limits                         map[string]int
	}
	live, err := configcenter.Bind(c, "shop", shop{Banner: "none"})
	must(t, err)
	same(t, "values", fmt.Sprint(live.Get()),
		"{早安 Zürich 早安 Zürich 00417 2.1 autumn 9007199254740993 map[NorthCo:1 X-Team:3 northco:2] map[gold:9 silver:3]}")

	good := repo.Commit(files{"shop.properties": "", "shop.yml": "shop.limits.gold: 9"})
	_, err = c.Refresh(t.Context())
	must(t, err)
	const trimmed = "{    none 0 map[] map[gold:9]}"
	same(t, "after removals", fmt.Sprint(live.Get()), trimmed)

	for text, want := range map[string]string{
		"shop:\n  serial: banana": "shop.yml:2: shop.serial",
		"a: 1\nb: 2\na: 3":        "shop.yml:3",
	} {
		repo.Commit(files{"shop.yml": text})
		if _, err := c.Refresh(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		same(t, "after a refusal", fmt.Sprint(live.Get(), c.Status().Version), trimmed+good)
	}
}

func TestAWholeFloatIsAnInteger(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(fromFolder(t, server.Settings{}, files{"shop.yml": "a: 1e3\nb: -2.5e9\nc: 2.5"}))
	defer web.Close()
	c, err := configcenter.Load(t.Context(), configcenter.Options{
		Name: "shop", Transport: web.Client().Transport, Args: []string{"--spring.cloud.config.uri=" + web.URL},
	})
	must(t, err)
	defer c.Close()
	for key, want := range map[string]string{"a": "1000 true", "b": "-2500000000 true", "c": "0 false"} {
		p, _ := c.Snapshot().Lookup(key)
		n, err := p.Int()
		same(t, key, fmt.Sprint(n, err == nil), want)
	}
}
