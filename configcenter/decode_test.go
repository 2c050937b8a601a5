package configcenter_test

import (
	"log/slog"
	"net/netip"
	"net/url"
	"reflect"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
)

func wantDecoded[T any](t *testing.T, s *configcenter.Snapshot, prefix string, got, want T) {
	t.Helper()
	must(t, s.Decode(prefix, &got))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", prefix, got, want)
	}
}

type common struct{ Owner string }

type backend struct {
	BaseURL string
	Weight  int
}

type shop struct {
	common
	Branch, Release string
	Serial          int64
	Port            uint16
	Ratio           float32
	Open            bool
	Wait, Kept      time.Duration
	Limit           configcenter.DataSize
	Level           slog.Level
	Address         netip.Addr
	Home            *url.URL
	Retries, Unset  *int
	Tags            []string
	Pair            [2]int
	Backends        []backend
	Renamed         string `config:"a.b"`
	Skipped         string `config:"-"`
	Raw             []byte
	Extra           any
}

func TestDecode(t *testing.T) {
	s := read(t, yml(`shop:
  owner: Ada
  branch: 00417
  release: 2.10
  serial: 9007199254740993
  port: 08080
  ratio: 0.5
  open: yes
  wait: 500
  kept:
  limit: 2KB
  level: warn
  address: 192.0.2.1
  home: http://shop.example/a
  unset:
  tags: a, b
  pair: [1, 2]
  backends: [{base-url: u, weight: 1}, {base_url: v}]
  a.b: renamed
  skipped: x
  raw: abc
  extra: {Key: [1, {n: 2}]}
  unknown: x
`), "SHOP_RETRIES=0", "SHOP_BACKENDS_1_WEIGHT=7", "SHOP=chance", "SHOP_PORT_OF_CALL=chance")
	wantDecoded(t, s, "shop", shop{Kept: time.Hour, Tags: []string{"x", "y", "z"}}, shop{
		common: common{"Ada"}, Branch: "00417", Release: "2.10", Serial: 9007199254740993, Port: 8080, Ratio: 0.5, Open: true,
		Wait: 500 * time.Millisecond, Kept: time.Hour, Limit: 2048, Level: slog.LevelWarn, Address: netip.MustParseAddr("192.0.2.1"),
		Home: &url.URL{Scheme: "http", Host: "shop.example", Path: "/a"}, Retries: new(0), Tags: []string{"a", "b"}, Pair: [2]int{1, 2},
		Backends: []backend{{"u", 1}, {"v", 7}}, Renamed: "renamed", Raw: []byte("abc"),
		Extra: map[string]any{"Key": []any{"1", map[string]any{"n": "2"}}},
	})
	wantDecoded(t, s, "shop.port", 0, 8080)
	wantDecoded(t, s, "nothing", 3, 3)
}

func TestEmbeddedStructsKeepFieldsOfOneNameApart(t *testing.T) {
	type Pool struct {
		Size  int
		Hosts []string
	}
	type Replicas Pool
	type database struct {
		Hosts    []string
		Pool     `config:"write"`
		Replicas `config:"read"`
	}
	s := read(t, yml("db: {hosts: [a], write: {size: 1, hosts: [b]}, read: {size: 2, hosts: [c]}}"))
	wantDecoded(t, s, "db", database{}, database{[]string{"a"}, Pool{1, []string{"b"}}, Replicas{2, []string{"c"}}})
}

func TestDecodeMaps(t *testing.T) {
	s := read(t, files{
		"bootstrap.yml": "backends: {user-api: {weight: 1}}",
		"application.yml": `
tenants: {NorthCo: 1, northco: 2, X-Team: 3}
deep: {NorthCo: {weight: 1}, northco: {base-url: u}}
level: INFO
level.org.example: DEBUG
level[a/b.c]: WARN
codes: {404: a, "010": b}
lists: {a.b: [1, 2], c: "3,4"}
backends: {userApi: {base-url: u}}
`}, "TENANTS_X_TEAM=4", "BACKENDS_NEW_ONE_BASE_URL=n", "BACKENDS_USERAPI_WEIGHT=5", "LEVEL_COM_ACME=ERROR", "LIMITS_GOLD=9")
	wantDecoded(t, s, "tenants", nil, map[string]int{"NorthCo": 1, "northco": 2, "X-Team": 4})
	wantDecoded(t, s, "deep", nil, map[string]*backend{"NorthCo": {Weight: 1}, "northco": {BaseURL: "u"}})
	wantDecoded(t, s, "level", nil, map[string]string{"org.example": "DEBUG", "a/b.c": "WARN", "com.acme": "ERROR"})
	wantDecoded(t, s, "codes", nil, map[int]string{404: "a", 10: "b"})
	wantDecoded(t, s, "lists", nil, map[string][]int{"a.b": {1, 2}, "c": {3, 4}})
	wantDecoded(t, s, "backends", nil, map[string]backend{"userApi": {"u", 5}, "new-one": {BaseURL: "n"}})
	wantDecoded(t, s, "limits", map[string]int{"Gold": 1, "Tin": 2}, map[string]int{"Gold": 9, "Tin": 2})
}

func TestDecodeLeavesDefaultsAlone(t *testing.T) {
	type Embedded struct{ E int }
	type settings struct {
		*Embedded
		M map[string]int
		L []int
		P *backend
		N *int
	}
	fresh := func() settings {
		return settings{&Embedded{1}, map[string]int{"a": 1}, []int{1, 1}, &backend{"u", 1}, new(1)}
	}
	defaults := fresh()
	wantDecoded(t, read(t, yml("{e: 2, m.a: 2, l: [2], p.weight: 2, n: 2}")), "", defaults,
		settings{&Embedded{2}, map[string]int{"a": 2}, []int{2}, &backend{"u", 2}, new(2)})
	if !reflect.DeepEqual(defaults, fresh()) {
		t.Errorf("defaults became %+v", defaults)
	}
}

func TestDecodeNamesEveryBadKey(t *testing.T) {
	s, err := configcenter.Parse("a.yml", `port: 70000
open: maybe
wait: banana
address: x
branch: {a: 1}
backends: [x]
pair: [1, 2, 3]
tags: ${NONE}
retries: 1.5`)
	must(t, err)
	wantError(t, s.Decode("", new(shop)),
		`a.yml:1: port: "70000" is out of range`, `a.yml:2: open: "maybe" is not true or false`, `a.yml:3: wait: "banana" is not a duration`,
		"a.yml:4: address", "a.yml:5: branch.a: expected one value", "a.yml:6: backends[0]: expected keys", "a.yml:7: pair[0]: the list has 3",
		"a.yml:8: tags: placeholder ${NONE}", "a.yml:9: retries")
	wantError(t, s.Decode("", shop{}), "pointer")
}

func checkConversions[T comparable](t *testing.T, convert func(configcenter.Property) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := convert(configcenter.Property{Value: text + " "}); got != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range append(bad, "", "banana") {
		if got, err := convert(configcenter.Property{Value: text}); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestConversions(t *testing.T) {
	checkConversions(t, configcenter.Property.Bool, map[string]bool{"TRUE": true, "on": true, "1": true, "No": false, "off": false}, "2")
	checkConversions(t, configcenter.Property.Int, map[string]int64{"010": 10, "-5": -5, "0x1F": 31, "1_000": 1000}, "1.5", "1,000", "9223372036854775808")
	checkConversions(t, configcenter.Property.Float, map[string]float64{"2.10": 2.1, "1e3": 1000}, "NaN", "Inf", "1,5")
	checkConversions(t, configcenter.Property.DataSize, map[string]int64{"512": 512, "010KB": 10240, "1.5 gb": 3 << 29, "2MiB": 2 << 20, "-1": -1}, "1XB", "99999999TB")
	checkConversions(t, func(p configcenter.Property) (time.Duration, error) { return p.Duration(time.Second) }, map[string]time.Duration{
		"030": 30 * time.Second, "0.5": 500 * time.Millisecond, "500MS": 500 * time.Millisecond, "2d": 48 * time.Hour, "10 s": 10 * time.Second,
		"1m30s": 90 * time.Second, "PT0.5S": 500 * time.Millisecond, "P1DT1H": 25 * time.Hour, "-PT1M": -time.Minute, "-1": -time.Second,
	}, "P", "PT5", "P1M", "5 weeks", "99999999999999")
}
