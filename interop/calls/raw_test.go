package calls

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

// A field lists what clients send for it. Whatever both twins accept, they must
// read alike.
type field struct {
	common  []string // both accept these
	refused []string // only Java may accept these, since it loses or guesses something
	other   []string // Go accepts these if Java does
}

var jsonFields = map[string]field{
	"id":    {common: []string{`9007199254740993`, `"-12"`, `" 12 "`, `1.0`, `1e3`, `""`, `null`}, refused: []string{`1.5`, `"null"`}, other: []string{`"x"`, `true`, `[1]`, `1e30`, `"+1"`, `"007"`}},
	"qty":   {common: []string{`-2147483648`, `"7"`}, other: []string{`2147483648`, `"1.0"`}},
	"price": {common: []string{`1`, `-0.1`, `"19.99"`, `1E-7`, `""`}, refused: []string{`"NaN"`, `"Infinity"`, `1e999`}, other: []string{`"1,5"`, `false`}},
	"paid":  {common: []string{`true`, `"false"`, `"TRUE"`, `1`, `0`, `""`}, refused: []string{`2`}, other: []string{`"yes"`, `"1"`, `1.0`}},
	"note":  {common: []string{`""`, `"é中😀<\u0000\"\\"`, `12`, `1.10`, `true`}, other: []string{`["a"]`, `{}`}},
	"tags":  {common: []string{`[]`, `null`, `["a,b",""]`, `[1,true]`}, other: []string{`"a"`, `""`}},
	"stock": {common: []string{`{}`, `null`, `{"a":1,"b":"2"}`}, other: []string{`[]`}},
	"within": {
		common:  []string{`"PT1M30S"`, `"P2DT3H"`, `"-PT0.5S"`, `"pt-1m+1s"`, `"PT0.000000001S"`, `90.500000000`, `0`, `""`},
		refused: []string{`90`, `"PT3000000H"`}, other: []string{`"90s"`, `"90"`, `"P1M"`, `"PT"`, `-1.500000000`},
	},
	"created": {
		common: []string{`"2030-01-31T10:15:30Z"`, `"2030-01-31T10:15:30.123456789+05:30"`, `"2030-01-31T10:15:30.000+0000"`, `1900000000`, `1900000000.250000000`, `"1900000000"`, `""`},
		other:  []string{`"2030-01-31T10:15:30+0100"`, `"2030-01-31T10:15:30+01"`, `"2030-01-31T10:15Z"`, `"2030-01-31"`, `"2030-01-31t10:15:30z"`, `"tomorrow"`, `-100.250000000`},
	},
	"day": {common: []string{`"2030-01-31"`, `[2030,1,31]`, `"2030-01-31T10:15:30"`}, refused: []string{`20000`}, other: []string{`"2030-02-31"`, `"2030-1-31"`, `"31/01/2030"`, `"2030-01-31T23:15:30Z"`}},
	"at":  {common: []string{`"2030-01-31T10:15"`, `"2030-01-31T10:15:30.5"`, `"2030-01-31T10:15:30Z"`, `[2030,1,31,10,15,30,5]`}, other: []string{`"2030-01-31 10:15:30"`, `"2030-01-31"`, `1900000000000`}},
}

var parameters = map[string]field{
	"q":      {common: []string{"", " a b ", "é中😀", "a,b", "+&=%;"}},
	"page":   {common: []string{"", "7", "+7", " 7 ", "007"}, refused: []string{"0x1F", "1 2"}, other: []string{"x", "1.0", "2147483648"}},
	"exact":  {common: []string{"", "true", "FALSE", "On", "no", "1"}, other: []string{"2", "t"}},
	"within": {common: []string{"", "PT1M30S", "-P1DT0.5S"}, refused: []string{"90"}, other: []string{"90s", "2d", "x"}},
	"since":  {common: []string{"2030-01-31T10:15:30Z", "2030-01-31T10:15:30.5+01:00"}, other: []string{"", "1900000000000", "2030-01-31"}},
	"day":    {common: []string{"2030-01-31"}, refused: []string{"1/31/30"}, other: []string{"", "2030-02-31"}},
	"tag":    {common: []string{"", "a", "a,b", " a , b ", "a,,b,", ",", `"a,b"`}},
	"id":     {common: []string{"7"}, other: []string{"", "1,2", "1, 2", "x"}},
}

// compareFields sends each value alone, and then random sets of the common ones.
func (w twins) compareFields(t *testing.T, fields map[string]field, build func(r *rand.Rand, pairs [][2]string) request) {
	r := rand.New(rand.NewPCG(1, 1))
	names := slices.Sorted(maps.Keys(fields))
	for _, name := range names {
		f := fields[name]
		for _, value := range slices.Concat(f.common, f.refused, f.other) {
			req := build(r, [][2]string{{name, value}})
			java, virga := req.send(t, w.java), req.send(t, w.virga)
			switch {
			case slices.Contains(f.refused, value):
				if virga.status != http.StatusBadRequest || !strings.Contains(virga.body, `\"`+name+`\"`) {
					t.Errorf("%v: Go must refuse it and name the field, but answers %d %s", req, virga.status, virga.body)
				}
			case java.status != http.StatusOK && slices.Contains(f.other, value):
			case java.status != http.StatusOK || java.String() != virga.String():
				t.Errorf("%v:\n Java %v\n Go   %v", req, java, virga)
			}
		}
	}
	for range 300 {
		var pairs [][2]string
		for range r.IntN(6) {
			name := pick(r, names...)
			pairs = append(pairs, [2]string{name, pick(r, fields[name].common...)})
		}
		w.same(t, build(r, pairs))
	}
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (w twins) same(t *testing.T, req request) (java, virga answer) {
	t.Helper()
	java, virga = req.send(t, w.java), req.send(t, w.virga)
	if java.String() != virga.String() {
		t.Errorf("%q:\n Java %v\n Go   %v", req, java, virga)
	}
	return java, virga
}

func (w twins) compareJSON(t *testing.T) {
	w.compareFields(t, jsonFields, func(_ *rand.Rand, pairs [][2]string) request {
		members := map[string]json.RawMessage{"unknown": json.RawMessage(`[{}]`)}
		for _, pair := range pairs {
			members[pair[0]] = json.RawMessage(pair[1])
		}
		body, err := json.Marshal(members)
		if err != nil {
			t.Fatal(err)
		}
		return request{http.MethodPost, "/orders", jsonType, string(body)}
	})
}

// compareParameters puts each parameter in the URL or in the form, at random.
func (w twins) compareParameters(t *testing.T) {
	w.compareFields(t, parameters, func(r *rand.Rand, pairs [][2]string) request {
		query, form := url.Values{}, url.Values{}
		for _, pair := range pairs {
			pick(r, query, form).Add(pair[0], pair[1])
		}
		if len(form) == 0 {
			return request{method: http.MethodGet, target: "/search?" + query.Encode()}
		}
		return request{http.MethodPost, "/search?" + query.Encode(), formType, form.Encode()}
	})
}

// multipartBody takes the heads and contents of parts in turn.
func multipartBody(parts ...string) string {
	var body strings.Builder
	for i := 0; i < len(parts); i += 2 {
		fmt.Fprintf(&body, "--b\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n", parts[i], parts[i+1])
	}
	return body.String() + "--b--\r\n"
}

func (w twins) compareRequests(t *testing.T) {
	const (
		post, get     = http.MethodPost, http.MethodGet
		multipartType = "multipart/form-data; boundary=b"
		photo         = `name="photo"; filename="a.png"`
	)
	for _, req := range []request{
		{post, "/orders", jsonType + ";charset=ISO-8859-1", "{\"note\":\"\xe9\x80\"}"},
		{post, "/orders", jsonType + "; charset=GBK", "{\"note\":\"\xd6\xd0\x81\x5c\"}"},
		{post, "/orders", jsonType + ";charset=UTF-16", "\xfe\xff\x00{\x00}"},
		{post, "/orders", jsonType + ";charset=utf8", "\uFEFF{\"note\":\"é\"}"},
		{post, "/orders", "application/vnd.shop+json", `{"qty":1}`},
		{post, "/notes", "text/plain;charset=ISO-8859-1", "\xe9"},
		{post, "/notes", "text/plain;charset=gb2312", "\xd6\xd0"},
		{post, "/notes", "text/plain;charset=Shift_JIS", "\x93\xfa"},
		{post, "/notes", "text/plain", "é"},
		{method: post, target: "/search?page=1"},
		{post, "/search", multipartType, multipartBody(`name="tag"`, "a", `name="tag"`, "é")},
		{post, "/photos?caption=url", multipartType, multipartBody(photo, "123")},
		{post, "/photos", multipartType, multipartBody(`name="caption"`, "first", photo, "123")},
		{post, "/photos", multipartType, multipartBody(photo, "123", `name="caption"`, "last")},
		{method: get, target: "/items/a%20b+c%C3%A9.json"},
		{method: get, target: "/items/a;jsessionid=0AF1"},
		{method: get, target: "/items/a%3Bjsessionid=0AF1"},
		{method: get, target: "/search;jsessionid=0AF1?q=a"},
		{method: http.MethodHead, target: "/items/a"},
	} {
		if java, _ := w.same(t, req); java.status != http.StatusOK {
			t.Errorf("%q: Java answers %v", req, java)
		}
	}

	java, virga := w.same(t, request{method: http.MethodOptions, target: "/items/a"})
	if allowed := strings.ReplaceAll(virga.header.Get("Allow"), " ", ""); allowed != java.header.Get("Allow") {
		t.Errorf("Go allows %s, and Java %s", allowed, java.header.Get("Allow"))
	}
	java, virga = w.same(t, request{method: get, target: "/old"})
	if location := virga.header.Get("Location"); location != "/shop/items/new" || !strings.HasSuffix(java.header.Get("Location"), location) {
		t.Errorf("Go redirects to %s, and Java to %s", location, java.header.Get("Location"))
	}
}

// compareErrors checks the status, and the members that Java callers read.
func (w twins) compareErrors(t *testing.T) {
	for _, req := range []request{
		{method: http.MethodGet, target: "/items/none"},
		{method: http.MethodGet, target: "/nothing"},
		{method: http.MethodGet, target: "/search/"},
		{method: http.MethodOptions, target: "/nothing"},
		{method: http.MethodDelete, target: "/orders"},
		{method: http.MethodGet, target: "/search?page=x"},
		{http.MethodPost, "/orders", jsonType, ""},
		{http.MethodPost, "/orders", jsonType, "{"},
		{http.MethodPost, "/orders", jsonType, "{\"note\":\"\xe9\"}"},
		{http.MethodPost, "/orders", "text/plain", "{}"},
		{http.MethodPost, "/orders", jsonType + ";charset=klingon", "{}"},
		{http.MethodPost, "/photos", "multipart/form-data; boundary=b", multipartBody(`name="caption"`, "a")},
	} {
		java, virga := w.same(t, req)
		var bodies [2]struct {
			Status         int
			Error, Message string
		}
		for i, a := range []answer{java, virga} {
			if err := json.Unmarshal([]byte(a.body), &bodies[i]); err != nil {
				t.Errorf("%q: %v in %d %s", req, err, a.status, a.body)
			}
			if req.target != "/items/none" {
				bodies[i].Message = "" // each has its own words
			}
		}
		if java.status < http.StatusBadRequest || bodies[0] != bodies[1] {
			t.Errorf("%q:\n Java %s\n Go   %s", req, java.body, virga.body)
		}
	}
}
