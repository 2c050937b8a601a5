package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	oldJSON = `{"applications":{"versions__delta":1,"apps__hashcode":"UP_1_","application":{"name":"LEDGER","instance":{
		"hostName":"ledger.test:8081","ipAddr":"127.0.0.1","status":"up","overriddenstatus":"OUT_OF_SERVICE","sid":"na",
		"port":{"$":"8081","@enabled":true},"dataCenterInfo":{"@class":"com.netflix.appinfo.MyDataCenterInfo","name":"MyOwn"},
		"leaseInfo":{"durationInSecs":"15"},"metadata":{"@class":"java.util.HashMap","release":2.10,"a_b":true},
		"homePageUrl":null,"isCoordinatingDiscoveryServer":false,"lastDirtyTimestamp":17}}}}`
	oldXML = `<?xml version="1.0" encoding="UTF-8"?><!-- note --><applications><apps__hashcode>UP_1_</apps__hashcode>
		<application><name>ledger</name><instance><hostName> ledger.test:8081 </hostName><ipAddr>127.0.0.1</ipAddr>
		<overriddenStatus>OUT_OF_SERVICE</overriddenStatus><port> 8081 </port><dataCenterInfo><name>MyOwn</name><metadata/></dataCenterInfo>
		<leaseInfo><durationInSecs>15</durationInSecs></leaseInfo><metadata><release>2.10</release><a__b>true</a__b></metadata>
		<lastDirtyTimestamp>17</lastDirtyTimestamp></instance></application></applications>`
	minimal = `{"instance":{"hostName":"h","app":"a","ipAddr":"127.0.0.1","dataCenterInfo":{"name":"MyOwn"}}}`
)

func TestOlderSpellingsReadAlike(t *testing.T) {
	want := Instance{
		ID: "ledger.test:8081", HostName: "ledger.test:8081", App: "LEDGER", IPAddr: "127.0.0.1", Status: Up, Override: OutOfService,
		Port: Port{8081, true}, SecurePort: Port{7002, false}, CountryID: 1, Dirty: 17,
		DataCenter: DataCenter{Class: "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", Name: "MyOwn"},
		Lease:      Lease{RenewalSecs: 30, DurationSecs: 15}, Metadata: Metadata{"release": "2.10", "a_b": "true"},
	}
	for _, doc := range []string{oldJSON, oldXML} {
		apps, err := DecodeApplications([]byte(doc))
		if err != nil {
			t.Fatal(err)
		}
		if got := apps.Apps[0].Instances[0]; !reflect.DeepEqual(got, want) || apps.Hash != "UP_1_" {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestIDs(t *testing.T) {
	for fields, want := range map[string]string{
		`"instanceId":"i","metadata":{"instanceId":"m"}`:                      "i",
		`"metadata":{"instanceId":"m"}`:                                       "h:m",
		`"metadata":{"instanceId":"h:m"}`:                                     "h:m",
		`"dataCenterInfo":{"name":"Amazon","metadata":{"instance-id":"i-1"}}`: "i-1",
	} {
		in, err := DecodeInstance([]byte(`{"instance":{"hostName":"h",` + fields + `}}`))
		if err != nil || in.ID != want {
			t.Errorf("%s: got %+v, %v; want id %s", fields, in, err, want)
		}
	}
}

func TestAddress(t *testing.T) {
	for hostName, want := range map[string]string{"a.test": "a.test", "a.test:80": "a.test", "::1": "::1", "[::1]": "::1", "[::1]:80": "::1"} {
		if host, _, _ := (&Instance{HostName: hostName}).Address(); host != want {
			t.Errorf("%s gave %s, want %s", hostName, host, want)
		}
	}
}

func TestOtherDocumentsAreNoEmptyRegistry(t *testing.T) {
	for _, doc := range []string{"", "{}", "null", "[]", `{"applications":null}`, "<html><body>Sign in</body></html>", "<applications>", oldJSON[:90]} {
		if _, err := DecodeApplications([]byte(doc)); err == nil {
			t.Errorf("%q was accepted", doc)
		}
	}
}

func TestJSONHasEurekasFieldsAndTypes(t *testing.T) {
	in, _ := DecodeInstance([]byte(minimal))
	want := `{"instanceId":"h","hostName":"h","app":"A","ipAddr":"127.0.0.1","status":"UP","overriddenStatus":"UNKNOWN",` +
		`"port":{"$":7001,"@enabled":"true"},"securePort":{"$":7002,"@enabled":"false"},"countryId":1,` +
		`"dataCenterInfo":{"@class":"com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo","name":"MyOwn"},` +
		`"leaseInfo":{"renewalIntervalInSecs":30,"durationInSecs":90,"registrationTimestamp":0,"lastRenewalTimestamp":0,"evictionTimestamp":0,"serviceUpTimestamp":0},` +
		`"metadata":{"@class":"java.util.Collections$EmptyMap"},"isCoordinatingDiscoveryServer":"false","lastUpdatedTimestamp":"0","lastDirtyTimestamp":"0"}`
	if got := string(JSON.Encode(in)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// survives checks that a valid instance reads back the same from both formats.
func survives(t *testing.T, in *Instance) {
	t.Helper()
	for f := range Formats {
		var doc bytes.Buffer
		f.WriteApplications(&doc, 1, "", []Group{{in.App, [][]byte{f.Encode(in), f.Encode(in)}}, {Name: "B"}})
		apps, err := DecodeApplications(doc.Bytes())
		if err != nil {
			t.Fatalf("%v in %s", err, &doc)
		}
		if got := apps.Apps[0].Instances[1]; !reflect.DeepEqual(&got, in) || apps.Apps[0].Name != in.App {
			t.Fatalf("got  %+v\nwant %+v\nfrom %s", got, *in, &doc)
		}
	}
}

func TestAnyValidMetadataSurvivesBothFormats(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "Z", "_", "$", "-", ".", "_.", "0041", ":", "/", " ", "<", ">", "&", `"`, "]]>", "xmlns", "早", "😀", "@"}
	text := func() (s string) {
		for range 1 + rng.IntN(5) {
			s += pieces[rng.IntN(len(pieces))]
		}
		return s
	}
	for range 300 {
		in, _ := DecodeInstance([]byte(minimal))
		in.Metadata = Metadata{text(): text() + "\r\n\t", text(): ""}
		if _, err := in.Validate(); err != nil {
			t.Fatal(err)
		}
		survives(t, in)
	}
}

func FuzzDecodeInstance(f *testing.F) {
	f.Add([]byte(minimal))
	in, _ := DecodeInstance([]byte(minimal))
	in.Metadata = Metadata{"a/b": "c"}
	f.Add(XML.Encode(in))
	f.Add(fmt.Appendf(nil, `{"instance":%s}`, JSON.Encode(in)))
	f.Fuzz(func(t *testing.T, data []byte) {
		in, err := DecodeInstance(data)
		if err != nil {
			return
		}
		if _, err := in.Validate(); err == nil {
			in.Action = Added // as a server does
			survives(t, in)
		}
	})
}

func FuzzDecodeApplications(f *testing.F) {
	f.Add([]byte(oldJSON))
	f.Add([]byte(oldXML))
	f.Fuzz(func(t *testing.T, data []byte) {
		apps, err := DecodeApplications(data)
		if err != nil {
			return
		}
		for _, app := range apps.Apps {
			for _, in := range app.Instances {
				if !slices.Contains(Statuses[:], in.Status) || !json.Valid(JSON.Encode(&in)) {
					t.Errorf("not normalized: %+v", in)
				}
			}
		}
	})
}

func FuzzWatch(f *testing.F) {
	f.Add("ledger", "a&b=c, 早安")
	f.Fuzz(func(t *testing.T, followed, loaded string) {
		_, _ = ParseWatch(followed)
		want := Watch{
			Follow: Scope{Services: []string{followed}, Names: true}, Load: Scope{Services: []string{loaded}, All: true},
			Since: Cursor{"E", 7}, Wait: time.Second, ID: loaded,
		}
		if got, err := ParseWatch(want.Encode()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestHash(t *testing.T) {
	if got := (Tally{Up: 7, Starting: 2, Down: 1, Unknown: 0}).Hash(); got != "DOWN_1_STARTING_2_UP_7_" {
		t.Error(got)
	}
}

func TestEndpointsKeepPasswordsToThemselves(t *testing.T) {
	passwords := map[string]string{"s3cret": "s3cret", "s3:c@r/e#t?": "s3:c@r/e#t?", "s3%40cret": "s3@cret", "s3%": "s3%"}
	for written := range maps.Keys(passwords) {
		e, err := ParseEndpoints([]string{" http://ops:" + written + "@localhost:8761/eureka "})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := e[0].user.Password(); got != passwords[written] || e[0].String() != "http://localhost:8761/eureka/" {
			t.Errorf("%s gave %s and password %s", written, e[0], got)
		}
	}
	for _, bad := range []string{"http://ops:s3cret", "ops:s3cret@localhost", "ftp://ops:s3cret@localhost", "http://ops:s3cret@", "http://localhost/?s3cret"} {
		if _, err := ParseEndpoints([]string{bad}); err == nil || strings.Contains(err.Error(), "s3") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}
