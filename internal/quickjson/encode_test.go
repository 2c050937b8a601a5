package quickjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	v2 "github.com/goccy/go-json/v2"

	"github.com/virga/virga/internal/test/testkit"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

type (
	label string
	octet uint8
	node  struct {
		Next     *node
		Children []node `json:",omitempty"`
		ByName   map[label]*node
	}
)

func randomType(r *rand.Rand, depth int) reflect.Type {
	switch n := r.IntN(10); {
	case depth == 0 || n < 3:
		return reflect.TypeOf(pick[any](r, true, int8(0), 0, uint64(0), octet(0), "", label(""), 1.0, float32(1), []byte{}, time.Time{}, node{}))
	case n < 5:
		return reflect.PointerTo(randomType(r, depth-1))
	case n < 6:
		return reflect.SliceOf(randomType(r, depth-1))
	case n < 7:
		return reflect.MapOf(reflect.TypeOf(pick[any](r, "", label(""))), randomType(r, depth-1))
	}
	fields := make([]reflect.StructField, r.IntN(4))
	for i := range fields {
		tag := pick(r, "", "", "same", "F0", "-", "-,", "<é>", "a b") + pick(r, "", "", ",omitempty", ",omitzero", ",omitempty,omitzero")
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: randomType(r, depth-1), Tag: reflect.StructTag(`json:"` + tag + `"`)}
		if r.IntN(10) == 0 {
			fields[i].Name, fields[i].PkgPath = fmt.Sprint("f", i), "hidden"
		}
	}
	return reflect.StructOf(fields)
}

func fill(r *rand.Rand, v reflect.Value, depth int) {
	switch {
	case depth == 0 || r.IntN(4) == 0 || !v.CanSet():
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(r.Int64() >> r.IntN(64) * pick[int64](r, 1, -1))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	case v.CanFloat():
		v.SetFloat(pick(r, r.NormFloat64()*math.Pow10(r.IntN(60)-30), r.Float64(), math.Copysign(0, -1), 3, 1/float64(r.IntN(20))))
	case v.Kind() == reflect.String:
		for range r.IntN(6) {
			v.SetString(v.String() + pick(r, "abcdefghi", "<", "&", `"`, `\`, "\n", "\b", "\f", "\x01", "\x7f", "é", "\u2028", "\xff", "😀", "\xe2\x80"))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth-1)
	case v.Kind() == reflect.Slice:
		n := r.IntN(3)
		for v.Set(reflect.MakeSlice(v.Type(), n, n)); n > 0; n-- {
			fill(r, v.Index(n-1), depth-1)
		}
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(4) {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key, 1)
			fill(r, elem, depth-1)
			v.SetMapIndex(key, elem)
		}
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(r.Int64N(1<<38), r.Int64N(1e9)).In(time.FixedZone("", r.IntN(3)*1800))))
	default:
		for _, field := range v.Fields() {
			fill(r, field, depth-1)
		}
	}
}

// encodesAlike compares all but the encoding of nil, which differs on purpose.
func encodesAlike(t *testing.T, v any) {
	t.Helper()
	want, wantErr := json.Marshal(v)
	got, err := v2.Marshal(v, forJava, v2.FormatNilSliceAsNull(true), v2.FormatNilMapAsNull(true))
	if (err == nil) != (wantErr == nil) || err == nil && !sameTokens(got, want) {
		t.Fatalf("%T gives %.300s, %v; want %.300s, %v", v, got, err, want, wantErr)
	}
}

// sameTokens ignores whether the replacement for invalid UTF-8 is escaped.
func sameTokens(got, want []byte) bool {
	return bytes.Equal(got, bytes.ReplaceAll(want, []byte(`\ufffd`), []byte("\uFFFD"))) || bytes.Equal(got, want)
}

func TestNilAndDurationsAreWrittenAsJavaReadsThem(t *testing.T) {
	value := struct {
		List     []int
		Map      map[string]int
		Bytes    []byte
		Omitted  []int `json:",omitempty"`
		Pointer  *[]int
		Raw      json.RawMessage
		Wait     time.Duration
		Anything any
	}{Wait: 90 * time.Second, Anything: map[time.Duration]*time.Duration{time.Hour: new(-time.Millisecond)}}
	const want = `{"List":[],"Map":{},"Bytes":"","Pointer":null,"Raw":null,"Wait":"PT1M30S","Anything":{"PT1H":"PT-0.001S"}}`
	got, err := Marshal(value)
	var line bytes.Buffer
	lineErr := Encode(&line, value)
	if string(got) != want || line.String() != want+"\n" {
		t.Errorf("got %s, %v and %s, %v", got, err, &line, lineErr)
	}
}

func TestValuesOfRandomTypesAreEncodedAsEncodingJSONDoes(t *testing.T) {
	testkit.Slow(t, "compares many random cases")
	const types = 5000
	r := rand.New(rand.NewPCG(1, 1))
	for range types {
		typ := randomType(r, 1+r.IntN(4))
		for range 4 {
			v := reflect.New(typ).Elem()
			fill(r, v, 7)
			encodesAlike(t, v.Interface())
		}
	}
}

type never int

func (never) IsZero() bool { return false }

func TestUnusualValuesAreEncodedAsEncodingJSONDoes(t *testing.T) {
	loop, long := new(node), new(node)
	loop.Next = loop
	for range 5000 {
		long = &node{Next: long}
	}
	for _, v := range []any{
		nil, loop, long, make(chan int), netip.IPv6Loopback(), json.Number("1x"), json.RawMessage(" 1"), []any{1, nil}, map[int]bool{10: true, 9: false},
		struct{ *node }{}, struct {
			N never `json:",omitzero"`
			S int   `json:",string"`
		}{},
	} {
		encodesAlike(t, v)
	}
}
