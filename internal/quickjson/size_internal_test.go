package quickjson

import (
	"reflect"
	"testing"
)

// FuzzEstimate holds the estimate, which sees unchecked text, below the bound by
// which Decode skips it.
func FuzzEstimate(f *testing.F) {
	for _, seed := range []string{`{"A":[{"B":{"k":[1,{"":"\"}"}]}},null]}`, `]},"`, `{{:[,"\`, `{1}`} {
		f.Add([]byte(seed))
	}
	type node struct {
		A []*node
		B map[string]any
	}
	plan := decodePlans.of(reflect.TypeFor[node]())
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) <= maxNesting && plan.shape.exceeds(data, int64(len(data))*plan.perValue) {
			t.Errorf("%q takes more than %d bytes for each of its own", data, plan.perValue)
		}
	})
}
