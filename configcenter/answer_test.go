package configcenter

import (
	"errors"
	"testing"
)

func FuzzReadAnswer(f *testing.F) {
	f.Add([]byte(`{"version":null,"propertySources":[{"name":"a","source":{"k":2.10,"l":{"value":null,"origin":"a - 1:2"}}}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		content, err := readAnswer(body)
		if err == nil && content.Version == "" || err != nil && !errors.Is(err, errNotEnvironment) {
			t.Fatalf("got %+v, %v", content, err)
		}
	})
}
