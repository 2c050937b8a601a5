package quickjson

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

func TestRunsOwnCodeFindsAnUnmarshalerAtAnyDepth(t *testing.T) {
	type tree struct {
		At       *time.Time
		Raw      json.RawMessage
		Children map[string][]tree
		_        netip.Addr
	}
	for want, types := range map[bool][]reflect.Type{
		false: {reflect.TypeFor[tree](), reflect.TypeFor[any](), reflect.TypeFor[[]byte]()},
		true: {
			reflect.TypeFor[netip.Addr](), reflect.TypeFor[map[netip.Addr]int](), reflect.TypeFor[struct{ netip.Addr }](),
			reflect.TypeFor[[]struct{ Of map[int]*[2]netip.Addr }](),
		},
	} {
		for _, typ := range types {
			if RunsOwnCode(typ) != want {
				t.Errorf("%v: want %t", typ, want)
			}
		}
	}
}
