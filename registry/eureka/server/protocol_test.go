package server_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
	"github.com/virga/virga/registry/eureka/server"
)

func TestLookUps(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	if got := n.want(200, "GET apps", "", "Accept", "application/json"); got != `{"applications":{"versions__delta":"1","apps__hashcode":"","application":[]}}` {
		t.Errorf("empty registry: %s", got)
	}
	n.register("h:a/1", `"vipAddress":"ledger,Books"`, `"secureVipAddress":"vault"`)
	n.register("b", `"status":"DOWN"`)
	for _, path := range []string{"apps", "apps/", "/eureka/v2/apps/", "/eureka//apps?regions=x"} {
		n.lists(path, "DOWN_1_UP_1_ b:ADDED h:a/1:ADDED")
	}
	n.lists("vips/Books", "UP_1_ h:a/1:ADDED")
	n.lists("vips/books", "")
	n.lists("vips/vault", "")
	n.lists("svips/vault", "UP_1_ h:a/1:ADDED")
	for line, status := range map[string]int{
		"GET apps/Ledger": 200, "GET apps/ledger/h:a%2F1": 200, "GET instances/h%3Aa%2F1": 200, "HEAD apps": 200,
		"GET apps/other": 404, "GET apps/ledger/B": 404, "GET instances/c": 404, "GET /apps": 404, "GET v2": 404,
		"PUT apps/ledger/c": 404, "DELETE apps/ledger/c": 404, "PUT apps/ledger/c/status?value=UP": 404, "PUT apps/ledger/c/metadata?a=b": 404,
		"PUT apps/ledger/b/status": 400, "PUT apps/ledger/b/status?value=ASLEEP": 400, "PUT apps/ledger/b?lastDirtyTimestamp=x": 400,
		"DELETE apps": 405,
	} {
		n.want(status, line, "")
	}
	if got := n.want(200, "GET apps/ledger", "", "Accept", "application/json"); !strings.HasPrefix(got, `{"application":{"name":"LEDGER","instance":[{`) {
		t.Errorf("application: %s", got)
	}
}

func TestDeltaHoldsThreeMinutesOfChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, server.Settings{}, nil)
		for _, id := range []string{"a", "b", "c", "d"} {
			n.register(id, `"leaseInfo":{"durationInSecs":1000}`)
		}
		time.Sleep(2 * time.Minute)
		n.want(200, "PUT apps/ledger/a", "")
		n.want(200, "PUT apps/ledger/b/status?value=OUT_OF_SERVICE", "")
		n.want(200, "DELETE apps/ledger/c", "")
		n.lists("apps/delta", "OUT_OF_SERVICE_1_UP_2_ a:ADDED b:MODIFIED c:DELETED d:ADDED")
		time.Sleep(2 * time.Minute)
		n.lists("apps/delta", "OUT_OF_SERVICE_1_UP_2_ b:MODIFIED c:DELETED")
		time.Sleep(2 * time.Minute)
		n.lists("apps/delta", "OUT_OF_SERVICE_1_UP_2_")
	})
}

func TestZippedAnswersAreNeverBehind(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	for i := range 3 {
		n.register(fmt.Sprint(i))
		for _, line := range []string{"GET apps", "GET apps/delta", "GET apps"} {
			for _, accept := range []string{"application/json", "application/xml"} {
				z, err := gzip.NewReader(n.do(line, "", "Accept", accept, "Accept-Encoding", "gzip").Body)
				if err != nil {
					t.Fatal(err)
				}
				if got, _ := io.ReadAll(z); string(got) != n.want(200, line, "", "Accept", accept) {
					t.Errorf("%s in %s: %s", line, accept, got)
				}
			}
		}
	}
}

func TestDirtyTimestamps(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	n.register("a", `"lastDirtyTimestamp":"20"`, `"hostName":"new"`)
	n.want(200, "PUT apps/ledger/a?status=UP&lastDirtyTimestamp=20", "")
	n.want(200, "PUT apps/ledger/a?lastDirtyTimestamp=10", "")
	n.want(404, "PUT apps/ledger/a?lastDirtyTimestamp=30", "")
	if body := n.want(409, "PUT apps/ledger/a?lastDirtyTimestamp=10", "", "x-netflix-discovery-replication", "true"); !strings.Contains(body, "<hostName>new<") {
		t.Errorf("the conflict lacks the stored instance: %s", body)
	}
	n.register("a", `"lastDirtyTimestamp":"10"`, `"hostName":"old"`)
	if got := n.get("a").HostName; got != "new" {
		t.Errorf("an older registration replaced a newer: %s", got)
	}
}

func TestStatusOverrides(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	is := func(status, override string) {
		t.Helper()
		if in := n.get("a"); in.Status != status || in.Override != override {
			t.Fatalf("status %s, override %s; want %s, %s", in.Status, in.Override, status, override)
		}
	}
	n.register("a")
	n.want(200, "PUT apps/ledger/a/status?value=OUT_OF_SERVICE", "")
	n.register("a")
	is(wire.OutOfService, wire.OutOfService)
	n.register("a", `"status":"DOWN"`)
	is(wire.Down, wire.OutOfService)
	n.register("a")
	is(wire.OutOfService, wire.OutOfService)
	n.want(200, "DELETE apps/ledger/a/status?value=UP", "")
	is(wire.Up, wire.Unknown)

	// Without a value, the instance is made to say how it is.
	n.want(200, "PUT apps/ledger/a/status?value=DOWN", "")
	n.want(200, "DELETE apps/ledger/a/status", "")
	n.want(404, "PUT apps/ledger/a", "")
	n.register("a")
	is(wire.Up, wire.Unknown)

	n.want(200, "PUT apps/ledger/a/status?value=DOWN", "")
	n.want(200, "DELETE apps/ledger/a", "")
	n.register("a")
	is(wire.Up, wire.Unknown)
}

func TestMetadataIsMerged(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	n.register("a", `"metadata":{"zone":"north","v":"1"}`)
	n.want(200, "PUT apps/ledger/a/metadata?v=2;3&prometheus.io%2Fscrape=true", "")
	for _, query := range []string{"v=%00", "v=%ff", "=x", "%40class=x", "v=%"} {
		n.want(400, "PUT apps/ledger/a/metadata?"+query, "")
	}
	if got := fmt.Sprint(n.get("a").Metadata); got != "map[prometheus.io/scrape:true v:2;3 zone:north]" {
		t.Error(got)
	}
}

func zipped(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return b.String()
}

func TestBadRegistrationsNameTheirCauseAndSpoilNothing(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	n.want(204, "POST apps/ledger", zipped("\uFEFF"+registration("good")), "Content-Encoding", "gzip")
	var keys []string
	for i := range 513 {
		keys = append(keys, fmt.Sprintf(`"k%d":""`, i))
	}
	long := strings.Repeat("x", 40<<10)
	for _, c := range []struct {
		status      int
		cause, body string
	}{
		{400, "empty", ""},
		{400, "line 2", "{\n,"},
		{400, `no "instance"`, instance("a")},
		{400, "not <instance>", "<application/>"},
		{400, "XML syntax error", "<instance><metadata><a b>1</a b></metadata></instance>"},
		{400, `cannot hold "http"`, "<instance><port>http</port></instance>"},
		{400, "not text", "<instance><metadata><a><b/></a></metadata></instance>"},
		{400, "UTF-8", registration("a", "\"asgName\":\"\xff\"")},
		{400, "hostName is missing", registration("a", `"hostName":" "`)},
		{400, "not a host name", registration("a", `"hostName":"a/b"`)},
		{400, "ipAddr is missing", registration("a", `"ipAddr":""`)},
		{400, "dataCenterInfo.name is missing", registration("a", `"dataCenterInfo":{"name":""}`)},
		{400, "the path says", registration("a", `"app":"other"`)},
		{400, "no URL can carry", registration("..")},
		{400, "port is 70000", registration("a", `"port":{"$":70000}`)},
		{400, `port.$ cannot be "http"`, registration("a", `"port":{"$":"http"}`)},
		{400, "durationInSecs", registration("a", `"leaseInfo":{"durationInSecs":99999999999}`)},
		{400, "vipAddress contains the control character U+000A", registration("a", `"vipAddress":"a\nb"`)},
		{400, `key "k" contains the control character U+0001`, registration("a", `"metadata":{"k":"\u0001"}`)},
		{400, `key "k" is not text`, registration("a", `"metadata":{"k":{}}`)},
		{400, "depth", registration("a", `"x":`+strings.Repeat("[", 20000))},
		{413, "instanceId is too large", registration(long)},
		{413, "513 keys", registration("a", `"metadata":{`+strings.Join(keys, ",")+"}")},
		{413, "with its metadata", registration("a", `"metadata":{"a":"`+long+`","b":"`+long+`"}`)},
		{413, "the body is too large", strings.Repeat(" ", 1<<20)},
	} {
		if w := n.do("POST apps/ledger", c.body); w.Code != c.status || !strings.Contains(w.Body.String(), c.cause) {
			t.Errorf("%.60q: %d %.200s; want %d and %q", c.body, w.Code, w.Body, c.status, c.cause)
		}
	}
	n.want(413, "POST apps/ledger", zipped(strings.Repeat(" ", 1<<20)), "Content-Encoding", "gzip")

	// These are odd, but a stock Eureka takes them.
	n.register("odd", `"status":"NAPPING"`, `"actionType":"DELETED"`, `"metadata":{"1 <b>":"]]>&"}`, `"dataCenterInfo":{"@class":"x.Y","name":"Mars"}`)
	n.lists("apps", "UNKNOWN_1_UP_1_ good:ADDED odd:ADDED")
	if in := n.get("odd"); in.Metadata["1 <b>"] != "]]>&" || in.DataCenter.Name != "MyOwn" {
		t.Errorf("%+v", in)
	}
}

func TestAFullRegistryStillServesItsInstances(t *testing.T) {
	n := start(t, server.Settings{MaxInstances: 1}, nil)
	n.register("a")
	n.want(http.StatusInsufficientStorage, "POST apps/ledger", registration("b"))
	n.register("a", `"status":"DOWN"`)
	n.lists("apps", "DOWN_1_ a:ADDED")
}

func TestTheDefaultPolicyRefusesOtherMachines(t *testing.T) {
	s, err := server.New(server.Settings{}, server.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, line := range []string{"GET /", "GET apps", "POST apps/ledger", "POST peerreplication/batch/"} {
		node{s, t}.want(403, line, registration("a"))
	}
}

func TestPageKeepsTextAsText(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	if page := n.want(200, "GET /", ""); !strings.Contains(page, "Nothing is registered") {
		t.Error(page)
	}
	n.register("<script>a", `"statusPageUrl":"javascript:alert(1)"`,
		`"metadata":{"zone":"<i>north","<b>":"<u>","user.password":"s3cret","db":"jdbc://ops:s3cret@localhost"}`)
	n.register("second", `"status":"DOWN"`, `"statusPageUrl":"http://ops:s3cret@localhost/info"`)
	page := n.want(200, "GET /", "")
	for _, want := range []string{"LEDGER", "&lt;script&gt;a", "&lt;i&gt;north × 1", "1 DOWN", "1 UP", `href="http://localhost/info"`, "</html>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	for _, banned := range []string{"<script", "<i>", "<u>", "javascript:", "s3cret"} {
		if strings.Contains(page, banned) {
			t.Errorf("the page has %q", banned)
		}
	}
	if page := n.want(200, "GET /?q=North", ""); strings.Contains(page, "second") || !strings.Contains(page, "script&gt;a") {
		t.Errorf("the filter gave %s", page)
	}
}

func TestAnAmazonDataCenterAlwaysHasMetadata(t *testing.T) {
	const empty = `{"@class":"java.util.Collections$EmptyMap"}`
	for _, c := range []struct{ given, registered, removed string }{
		{
			`,"metadata":{"ami-id":"a","availability-zone":"z","instance-id":"i"}`,
			`{"ami-id":"a","availability-zone":"z","instance-id":"i"}`, `{"availability-zone":"z","instance-id":"i"}`,
		},
		{`,"metadata":{}`, empty, empty},
		{"", empty, empty},
	} {
		n := start(t, server.Settings{}, nil)
		has := func(metadata string) {
			t.Helper()
			delta := n.want(http.StatusOK, "GET apps/delta", "", "Accept", "application/json")
			if !strings.Contains(delta, `"name":"Amazon","metadata":`+metadata) {
				t.Errorf("want the metadata %s in %s", metadata, delta)
			}
		}
		n.register("a", `"dataCenterInfo":{"name":"Amazon"`+c.given+"}")
		has(c.registered)
		n.want(http.StatusOK, "DELETE apps/LEDGER/a", "")
		has(c.removed)
	}
}
