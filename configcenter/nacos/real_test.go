package nacos_test

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/nacos"
	"github.com/virga/virga/configcenter/sourcetest"
	"github.com/virga/virga/internal/test/nacostest"
)

func TestRealNacosPassesTheSuite(t *testing.T) {
	n := nacostest.Open(t)
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.Server.Addrs[0]}))
	defer proxy.Close()
	server := n.Server
	server.Addrs = []string{proxy.URL}
	sourcetest.Run(t, sourcetest.Harness{
		Open: func(t *testing.T, _ configcenter.Request) configcenter.Source {
			return open(t, nacos.Settings{Server: server})
		},
		Put: func(t *testing.T, application, profile string, values map[string]string) {
			n.Publish(t, "", strings.TrimSuffix(application+"-"+profile, "-")+".properties", properties(values))
		},
		Stop: func(*testing.T) { proxy.Close() },
	})
}

func TestRealNacosPushesChanges(t *testing.T) {
	n := nacostest.Open(t)
	n.Publish(t, "SALES", "shop.yml", "a: 1")
	config := load(t, nacos.Settings{Server: n.Server}, "--spring.config.import=nacos:shop.yml?group=SALES,nacos:later.json")
	await(t, config, "a", "1")
	n.Publish(t, "SALES", "shop.yml", "a: 早安")
	await(t, config, "a", "早安")
	n.Publish(t, "", "later.json", `{"a": 3}`)
	await(t, config, "a", "3")
	n.Publish(t, "", "later.json", "")
	await(t, config, "a", "早安")

	if restart := nacostest.Restarter(); restart != nil {
		restart(t)
		await(t, config, "a", "早安")
		n.Publish(t, "SALES", "shop.yml", "a: 4")
		await(t, config, "a", "4")
	}
}

func TestRealNacosRefusalsNameTheirCause(t *testing.T) {
	n := nacostest.Open(t)
	for want, change := range map[string]func(*nacos.Server){
		"no username and password":                     func(s *nacos.Server) { s.Username = "" },
		"log in as " + n.Server.Username:               func(s *nacos.Server) { s.Password += "x" },
		"lacks a permission in the namespace accounts": func(s *nacos.Server) { s.Namespace = "accounts" },
		"status 404": func(s *nacos.Server) { s.ContextPath = "/elsewhere" },
	} {
		server := n.Server
		change(&server)
		_, err := open(t, nacos.Settings{Server: server}).Fetch(t.Context(), configcenter.Request{Name: "shop"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), n.Server.Password) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}
