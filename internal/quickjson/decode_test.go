package quickjson_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/test/testkit"
)

type (
	Left  struct{ Same, OnlyLeft, Tagged string }
	Right struct {
		Same   string
		Winner string `json:"Tagged"`
	}
	verbatim string
	order    struct {
		ID     int64  `json:"id"`
		Name   string `json:"name,omitempty"`
		Größe  uint8
		Kind   float32
		Paid   bool
		Lines  []struct{ Qty int }
		Extra  map[string]any
		ByID   map[int]*bool
		ByAddr map[netip.Addr]string
		Pair   [2]int
		Blob   []byte
		When   time.Time
		Number json.Number
		Raw    json.RawMessage
		Big    *big.Int
		Addr   netip.Addr
		Own    verbatim
		Parent *order
		Admin  bool `json:"-"`
		Any    any
		Left
		*Right
	}
	quoted struct {
		Quoted int      `json:",string"`
		Rate   *float64 `json:",omitempty,string"`
		Flag   bool     `json:",string"`
		Word   string   `json:",string"`
	}
)

func (v *verbatim) UnmarshalJSON(data []byte) error {
	*v = verbatim(data)
	return nil
}

var members = []string{
	`"id":11`, `"ID":-9223372036854775808`, `"id":null`, `"i\u0064":7`, `"name":"A\u00e9\ud83d\ude00\n\/"`, `"NAME":"é\ud800"`, `"größe":255`, `"GRÖßE":1`,
	`"Kind":1.5e38`, `"\u212aind":-0`, `"Paid":true`, `"Lines":[{"Qty":1},{}]`, `"Lines":[{}]`, `"Lines":[]`, `"Lines":null`,
	`"Extra":{"a":[null,1e2,"x"],"a":{}}`, `"Extra":{"b":1e308}`, `"ByID":{"1":true,"-2":null}`, `"ByAddr":{"::1":"x"}`, `"Pair":[1,2,3]`, `"Pair":[4]`,
	`"Blob":"aGk="`, `"Blob":[1,2]`, `"Quoted":"12"`, `"Quoted":"+2"`, `"Rate":"1.5"`, `"Rate":"null"`, `"Flag":"true"`, `"Word":"\"a\""`,
	`"When":"2020-01-01T00:00:00Z"`, `"When":null`, `"Number":1.0`, `"Number":"12"`,
	`"Raw": [ 1 ,"a"] `, `"Raw":null`, `"Big":123456789012345678901234567890`, `"Addr":"192.0.2.1"`, `"Addr":null`, `"Own":{"a": 1}`, `"Own":null`,
	`"Parent":{"id":1}`, `"Parent":{"name":"b"}`, `"Parent":null`, `"Parent":{"Quoted":"+2"}`, `"Admin":true`, `"-":true`, `"Any":[{"a":"\""}]`, `"Any":12`,
	`"Same":"x"`, `"OnlyLeft":"x"`, `"Tagged":"x"`, `"unknown":{"y":[1.0e-2,"\\",false]}`,
}

// agree checks that Decode reads what encoding/json reads, and no wrong syntax.
func agree[T any](t *testing.T, data []byte) {
	t.Helper()
	var got, want T
	own := slices.Clone(data)
	err, wantErr := quickjson.Decode(own, &got, 0), json.Unmarshal(data, &want)
	clear(own)
	switch {
	case !utf8.Valid(data) || !json.Valid(bytes.TrimPrefix(data, []byte("\uFEFF"))):
		if err == nil {
			t.Errorf("%.200q into %T: no error", data, got)
		}
	case wantErr == nil && (err != nil || !reflect.DeepEqual(got, want)):
		t.Errorf("%.200q into %T: got %.200v, %v; want %.200v", data, got, got, err, want)
	}
}

func agreeOnAll(t *testing.T, data []byte) {
	t.Helper()
	agree[order](t, data)
	agree[*order](t, data)
	agree[[]order](t, data)
	agree[quoted](t, data)
	agree[struct{ Parent *struct{ quoted } }](t, data)
	agree[any](t, data)
	agree[struct{ ID int }](t, data)
	agree[map[string]json.RawMessage](t, data)
	agree[int](t, data)
}

func TestAgreesWithEncodingJSON(t *testing.T) {
	testkit.Slow(t, "compares many random cases")
	rng := rand.New(rand.NewPCG(1, 2))
	for range 4000 {
		var chosen []string
		for range 1 + rng.IntN(3) {
			chosen = append(chosen, members[rng.IntN(len(members))])
		}
		data := []byte("{" + strings.Join(chosen, ",") + "}")
		const slips = "\x00\xff\n 09-+.e\"\\,:{}[]nu"
		switch i, slip := rng.IntN(len(data)), slips[rng.IntN(len(slips))]; rng.IntN(4) {
		case 0:
			data[i] = slip
		case 1:
			data = slices.Delete(data, i, i+1)
		case 2:
			data = slices.Insert(data, i+1, slip)
		}
		agreeOnAll(t, data)
	}
	for _, depth := range []int{9_999, 10_001, 1_000_000} {
		agreeOnAll(t, []byte(`{"x":`+strings.Repeat("[", depth)+strings.Repeat("]", depth)+"}"))
		agreeOnAll(t, []byte(strings.Repeat(`{"Parent":`, depth)+"null"+strings.Repeat("}", depth)))
	}
}

type Octet uint8

func TestAgreesOnUnusualTypes(t *testing.T) {
	agree[[]map[string]quoted](t, []byte(`[{"a":{"Rate":".5"}}]`))
	agree[map[float64]int](t, []byte(`{"1":1}`))
	agree[map[any]int](t, []byte(`{"1":1}`))
	agree[[]struct{ time.Time }](t, []byte(`["2020-01-01T00:00:00Z"]`))
	agree[struct{ verbatim }](t, []byte(`{"a":1}`))
	agree[struct{ Octet }](t, []byte(`{"Octet":1}`))
	agree[struct{ Lock struct{ held bool } }](t, []byte(`{"Lock":{"held":true}}`))
	agree[struct {
		IDs []int `json:",string"` //nolint:staticcheck // the tag is wrong on purpose
	}](t, []byte(`{"IDs":[1]}`))
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, member := range members {
		f.Add([]byte("{" + member + "}"))
	}
	f.Fuzz(agreeOnAll)
}
