package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/virga/virga/internal/test/testkit"
)

// The tests here hold what docs/security.md says.

// untrustedHeaders are the marks of requests that come from this machine, yet are not
// its operator's.
var untrustedHeaders = map[string][]string{
	"a proxy":                 {"X-Forwarded-For", "192.0.2.1"},
	"a standard proxy":        {"Forwarded", "for=192.0.2.1"},
	"a page's fetch":          {"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "empty"},
	"a page on another port":  {"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script"},
	"a page's frame":          {"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"},
	"an old browser's form":   {"Origin", "http://page.example", "Content-Type", "text/plain"},
	"a sandboxed page":        {"Origin", "null"},
	"a page's WebSocket":      {"Origin", "http://page.example", "Connection", "Upgrade", "Upgrade", "websocket"},
	"a page's own host name":  {"Host", "page.example", "Sec-Fetch-Site", "same-origin"},
	"a name like a local one": {"Host", "localhost.page.example"},
}

// An exposure is the status that a request gets from the operator, and from
// every untrusted client.
type exposure struct {
	method, url      string
	local, untrusted int
}

const (
	httpGet, httpPost = http.MethodGet, http.MethodPost
	listenersSecret   = "s3cret-of-the-listeners"
	listenersPassword = "--info.db.password=" + listenersSecret
)

func (e exposure) check(t *testing.T) {
	t.Helper()
	if !strings.HasPrefix(e.url, "http://127.0.0.1:") {
		t.Fatalf("%s is not on loopback", e.url)
	}
	expect := func(who string, want int, headers ...string) {
		t.Helper()
		status, body := request(t, e.method, e.url, headers...)
		if status != want || strings.Contains(body, listenersSecret) || who != "the operator" && strings.Contains(body, "components") {
			t.Errorf("%s %s from %s = %d %.300s, want %d", e.method, e.url, who, status, body, want)
		}
	}
	for who, headers := range untrustedHeaders {
		expect(who, e.untrusted, headers...)
	}
	if e.method != httpGet { // unlike a link, a form that opens a page changes things
		expect("a page's form", e.untrusted, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	}
	expect("the operator", e.local)
}

func managementAt(url string) []exposure {
	return []exposure{
		{httpGet, url + "/actuator/health", 200, 200},
		{httpGet, url + "/actuator/info", 200, 403},
		{httpGet, url + "/actuator/virga", 200, 403},
		{httpGet, url + "/actuator/prometheus", 200, 403},
		{httpPost, url + "/actuator/refresh", 200, 403},
		{httpPost, url + "/actuator/serviceregistry", 400, 403},
		{httpGet, url + "/actuator/env", 404, 404},
	}
}

func registryAt(url string) []exposure {
	return append(managementAt(url),
		exposure{httpGet, url + "/", 200, 403},
		exposure{httpGet, url + "/eureka/apps", 200, 403},
		exposure{httpPost, url + "/eureka/apps/ledger", 400, 403},
		exposure{http.MethodDelete, url + "/eureka/apps/ledger/1", 404, 403})
}

func configAt(url string) []exposure {
	return append(managementAt(url),
		exposure{httpGet, url + "/ledger/default", 200, 403},
		exposure{httpGet, url + "/ledger-default.yml", 200, 403},
		exposure{httpPost, url + "/monitor?path=ledger", 200, 403},
		exposure{httpPost, url + "/decrypt", 404, 403})
}

func dashboardAt(url string) []exposure {
	return append(managementAt(url), exposure{httpGet, url + "/", 200, 403}, exposure{httpGet, url + "/api/view", 200, 403})
}

func gatewayAt(url, service string) []exposure {
	return append(managementAt(url),
		exposure{httpGet, url + "/actuator/routes", 200, 403},
		exposure{httpGet, url + "/" + service + "/actuator/info", 404, 404},
		exposure{httpPost, url + "/" + service + "/refresh", 404, 404},
		exposure{httpGet, url + "/configserver/ledger/default", 404, 404},
		exposure{httpGet, url + "/registry/eureka/apps", 404, 404},
		exposure{httpGet, url + "/dashboard/api/view", 404, 404})
}

func checkAll(t *testing.T, tables ...[]exposure) {
	t.Helper()
	for _, table := range tables {
		for _, e := range table {
			e.check(t)
		}
	}
}

// checkBus sends what a page's fetch would: NATS commands as the body of a POST.
func checkBus(t *testing.T, addr string) {
	t.Helper()
	nc, err := nats.Connect(addr)
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	heard, err := nc.SubscribeSync("listeners")
	if err != nil || nc.Flush() != nil {
		t.Fatal(err)
	}
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testkit.MaxWait))
	const body = "\r\nCONNECT {}\r\nPUB listeners 4\r\npage\r\nPING\r\n"
	fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", addr, len(body), body)
	if said, err := io.ReadAll(conn); os.IsTimeout(err) || strings.Contains(string(said), "PONG") {
		t.Errorf("the bus went on after a POST: %q, %v", said, err)
	}
	_ = nc.Publish("listeners", []byte("operator")) // a failure shows below
	if m, err := heard.NextMsg(testkit.MaxWait); err != nil || string(m.Data) != "operator" {
		t.Errorf("first on the bus: %+v, %v", m, err)
	}
}

func TestListenersOfServicesAndServers(t *testing.T) {
	registry, bus := start(t, "virga registry", listenersPassword), start(t, "virga bus serve")
	joined := func(line string, more ...string) *server {
		return start(t, line, append(more, listenersPassword, "--virga.bus.url=nats://"+listenersSecret+"@"+bus.Addr,
			"--eureka.client.service-url.defaultZone=http://user:"+listenersSecret+"@"+registry.Addr+"/eureka/")...)
	}
	config := joined("virga config serve", "--spring.profiles.active=native", "--spring.cloud.config.server.native.search-locations="+t.TempDir())
	dashboard := joined("virga dashboard")
	port := testkit.FreePort(t)
	users, business := joined("shop-user-center", fmt.Sprint("--management.server.port=", port)), joined("shop-business")
	gateway := joined("virga gateway")
	awaitBody(t, registry.URL()+"/eureka/apps", "CONFIGSERVER")
	const page = "/api/v1/business/get/11"
	awaitBody(t, gateway.URL()+"/shop-business"+page, `"degraded":false`)

	checkAll(t, registryAt(registry.URL()), configAt(config.URL()), dashboardAt(dashboard.URL()), gatewayAt(gateway.URL(), "shop-business"),
		managementAt(business.URL()), managementAt(fmt.Sprint("http://127.0.0.1:", port)),
		[]exposure{
			{httpGet, business.URL() + page, 200, 200},
			{httpPost, business.URL() + "/refresh", 200, 403},
			{httpGet, business.URL() + "/debug/vars", 404, 403},
			{httpGet, business.URL() + "/debug/pprof/cmdline", 404, 403},
			{httpGet, users.URL() + "/actuator/health", 200, 200},
			{httpPost, users.URL() + "/actuator/refresh", 404, 404},
		})
	checkBus(t, bus.Addr)
	for _, s := range []*server{registry, config, dashboard, users, business, gateway} {
		if s.logged(listenersSecret) > 0 {
			t.Errorf("%s logged a secret", s.Addr)
		}
	}
}

func TestListenersOfDev(t *testing.T) {
	w := newWorkspace(t, "ledger")
	port := testkit.FreePort(t)
	w.write("ledger/application.yml", fmt.Sprintln("server.port:", port))
	w.startDev("./ledger")
	url := func(name string) string {
		w.read = 0
		return w.expect(name + ` +\| ==> ready at ([^\s,]+)`)
	}
	url("ledger")
	checkAll(t, registryAt(url("registry")), configAt(url("config")), dashboardAt(url("dashboard")), gatewayAt(url("gateway"), "ledger"),
		managementAt(fmt.Sprint("http://127.0.0.1:", port)))
	checkBus(t, strings.TrimPrefix(url("bus"), "nats://"))
}

func TestListenersOfTheServedDemo(t *testing.T) {
	cmd := command(t, "virga demo --serve --scale 0.1 --server.port=0")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait() })
	var urls []string
	for lines := bufio.NewScanner(stdout); len(urls) < 2 && lines.Scan(); {
		urls = append(urls, regexp.MustCompile(`http://[^\s/]+`).FindAllString(lines.Text(), -1)...)
	}
	if len(urls) < 2 {
		t.Fatalf("it printed the URLs %q", urls)
	}
	checkAll(t, dashboardAt(urls[0]), gatewayAt(urls[1], "shop"), []exposure{
		{httpGet, urls[0] + "/api/demo", 200, 403},
		{httpPost, urls[0] + "/api/demo/instances/1/heal", 204, 403},
		{httpPost, urls[0] + "/api/demo/coupons/new", 204, 403},
	})
}
