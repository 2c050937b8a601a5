package quickjson_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/test/testkit"
)

type (
	bulky struct {
		ID      int
		padding [1000]byte //nolint:unused // it only takes memory
	}
	Embedded struct {
		Rows []bulky `json:"rows"`
	}
	document struct {
		*Embedded
		Children []*document
		ByName   map[string][]*bulky
		Numbers  []int
		Note     string
	}
)

func list(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// decodeSize returns the bytes that decoding allocated.
func decodeSize[T any](text string, maxBody int64) (uint64, error) {
	var before, after runtime.MemStats
	data := []byte(text)
	runtime.ReadMemStats(&before)
	err := quickjson.Decode(data, new(T), maxBody)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestValuesOutOfProportionAreRefusedBeforeDecoding(t *testing.T) {
	empty := list(100_000, "{}")
	for name, tt := range map[string]struct {
		decode func(string, int64) (uint64, error)
		text   string
	}{
		"structs":        {decodeSize[[]bulky], empty},
		"wrong items":    {decodeSize[[]bulky], list(100_000, "1")},
		"pointers":       {decodeSize[*[]*bulky], empty},
		"embedded field": {decodeSize[document], `{"Note":"\"[","rows":` + empty + `}`},
		"other spelling": {decodeSize[document], `{"other":[{}], "\u0052OWſ" : ` + empty + `}`},
		"nested":         {decodeSize[document], `{"Children":[null,{"ByName":{"a":` + empty + `}}]}`},
		"maps":           {decodeSize[[]map[string]bulky], list(20_000, `{"":{}}`)},
		"any":            {decodeSize[any], list(500_000, `{"":0}`)},
	} {
		spent, err := tt.decode(tt.text, 0)
		if _, ok := errors.AsType[*quickjson.SizeError](err); !ok || spent > 1<<20 {
			t.Errorf("%s: got %v after allocating %d bytes", name, err, spent)
		}
	}
}

func TestOrdinaryLargeDocumentsAreDecoded(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	for name, tt := range map[string]struct {
		decode  func(string, int64) (uint64, error)
		text    string
		maxBody int64
	}{
		"short records":    {decodeSize[any], list(500_000, `{"id":123,"name":"abc"}`), 0},
		"numbers":          {decodeSize[document], `{"Numbers":` + list(1_000_000, "1") + `}`, 0},
		"an unknown field": {decodeSize[document], `{"other":` + list(1_000_000, "{}") + `}`, 0},
		"JSON as text":     {decodeSize[document], `{"Note":"` + list(1_000_000, "{}") + `"}`, 0},
		"sparse records":   {decodeSize[[]bulky], list(30_000, `{"ID":1}`), 1 << 10},
		"a raised limit":   {decodeSize[[]bulky], list(50_000, `{"ID":1}`), 64 << 20},
	} {
		if _, err := tt.decode(tt.text, tt.maxBody); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
