package quickjson_test

import (
	stdjson "encoding/json"
	"net/netip"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/virga/virga/internal/quickjson"
)

type (
	count  int16
	scalar struct {
		Int    int64           `json:"int,omitzero"`
		Count  *count          `json:"count,omitzero"`
		Uint   uint8           `json:"uint,omitzero"`
		Float  float64         `json:"float,omitzero"`
		Bool   bool            `json:"bool,omitzero"`
		Text   string          `json:"text,omitzero"`
		Quoted int64           `json:"quoted,omitzero,string"`
		Word   string          `json:"word,omitzero,string"`
		At     *time.Time      `json:"at,omitzero"`
		Wait   time.Duration   `json:"wait,omitzero"`
		Addr   netip.Addr      `json:"addr,omitzero"`
		ByID   map[int]bool    `json:"byID,omitzero"`
		Any    any             `json:"any,omitzero"`
		List   []scalar        `json:"list,omitzero"`
		Exact  *stdjson.Number `json:"exact,omitzero"`
	}
)

func TestValuesAreConvertedOnlyIfNothingIsLost(t *testing.T) {
	const wholeNumber = "want a whole number from -9223372036854775808 to 9223372036854775807"
	const writable = "want a year from 0 to 9999, and an offset below 24 hours"
	for text, want := range map[string]string{
		`{"int":"12","count":" -7 ","uint":2.0e1,"float":"1.5"}`: `{"int":12,"count":-7,"uint":20,"float":1.5}`,
		`{"int":9007199254740993.0}`:                             `{"int":9007199254740993}`,
		`{"bool":"true","text":1.10}`:                            `{"bool":true,"text":"1.10"}`,
		`{"bool":1,"text":false}`:                                `{"bool":true,"text":"false"}`,
		`{"int":"","count":"","at":"","wait":"","bool":""}`:      `{}`,
		`{"int":"1","quoted":"12","word":"\"a\"","any":"12"}`:    `{"int":1,"quoted":"12","word":"\"a\"","any":"12"}`,
		`{"byID":{"1":"true"},"list":[{"int":"+010"}]}`:          `{"byID":{"1":true},"list":[{"int":10}]}`,
		`{"int":"1","at":[2030,1,31],"wait":90.5}`:               `{"int":1,"at":"2030-01-31T00:00:00Z","wait":"PT1M30.5S"}`,
		`{"at":1900000000000,"wait":0}`:                          `{"at":"2030-03-17T17:46:40Z"}`,
		`{"int":"1","exact":1.10}`:                               `{"int":1,"exact":1.10}`,
		`{"quoted":12}`:                                          `{"quoted":"12"}`,
		`{"quoted":""}`:                                          `{}`,
		`{"at":"1900-01-01T00:00+00:19:32"}`:                     `{"at":"1900-01-01T00:00:28+00:20"}`,
		`{"at":"1900-01-01T00:00-00:19:32"}`:                     `{"at":"1900-01-01T00:00:32-00:19"}`,
		`{"at":"9999-12-31T23:59:59-05:00"}`:                     `{"at":"9999-12-31T23:59:59-05:00"}`,
		`{"exact":"1.10"}`:                                       `{"exact":1.10}`,
		`{"exact":""}`:                                           `{}`,
		"\uFEFF{}":                                               `{}`,

		`{"int":1.5}`:                     `field "int": ` + wholeNumber,
		`{"int":1e999999999}`:             `field "int": ` + wholeNumber,
		`{"int":1e-999999999}`:            `field "int": ` + wholeNumber,
		`{"quoted":1.5}`:                  `field "quoted": ` + wholeNumber,
		`{"at":[10000,1,1]}`:              `field "at": ` + writable,
		`{"at":[-1,1,1]}`:                 `field "at": ` + writable,
		`{"at":999999999999999}`:          `field "at": ` + writable,
		`{"at":"2030-01-31T10:00+24:00"}`: `field "at": ` + writable,
		`{"int":true}`:                    `field "int": ` + wholeNumber,
		`{"list":[{},{"uint":"-1"}]}`:     `field "list/1/uint": want a whole number from 0 to 255`,
		`{"float":"NaN"}`:                 `field "float": want a finite number`,
		`{"float":"Inf"}`:                 `field "float": want a finite number`,
		`{"exact":"ten"}`:                 `field "exact": want a finite number`,
		`{"exact":true}`:                  `field "exact": want a finite number`,
		`{"bool":2}`:                      `field "bool": want true or false`,
		`{"text":["secret"]}`:             `field "text": want a string`,
		`{"wait":90}`:                     `field "wait": want a duration with its unit, such as "PT1M30S"`,
		`{"int":"1","at":"secret"}`:       `field "at": want a time such as "2030-01-31T10:15:30Z"`,
		`{"addr":"1"}`:                    `field "addr": ParseAddr("1"): unable to parse IP`,
		`{"list":{}}`:                     `field "list" cannot be a JSON object`,
		`[]`:                              `the value cannot be a JSON array`,
		`{"int":1,}`:                      `the text is not JSON: invalid character ',' at start of value at byte 8`,
		"{\"text\":\"\xe9\"}":             `the text is not UTF-8, and declares no other charset`,
	} {
		var value scalar
		err := quickjson.Decode([]byte(text), &value, 0)
		got, _ := quickjson.Marshal(value)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestABlankUUIDIsNull(t *testing.T) {
	var got struct{ Ref *uuid.UUID }
	if err := quickjson.Decode([]byte(`{"Ref":""}`), &got, 0); err != nil || got.Ref != nil {
		t.Errorf("got %v, %v", got.Ref, err)
	}
	if err := quickjson.Decode([]byte(`{"Ref":"12"}`), &got, 0); err == nil {
		t.Errorf("12 was read as %v", got.Ref)
	}
}
