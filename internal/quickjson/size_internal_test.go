package quickjson

import (
	"errors"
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
	plan := plans.of(reflect.TypeFor[node]())
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := walk(data, plan.shape, int64(len(data)+1)*plan.perValue, true)
		if _, ok := errors.AsType[*SizeError](err); ok {
			t.Errorf("%q takes more than %d bytes for each of its own", data, plan.perValue)
		}
	})
}
