package configcenter

import (
	"errors"
	"testing"

	"github.com/virga/virga/internal/spring/props"
)

func TestOriginLine(t *testing.T) {
	for origin, want := range map[string]int{"": 0, "a1.yml:12": 12, "URL [file:a.yml] - 7:3": 7, "[a.yml]:7:3": 7, "7:18": 7, "file:a.yml": 0} {
		if got := originLine(origin); got != want {
			t.Errorf("%q gave %d, want %d", origin, got, want)
		}
	}
}

func FuzzReadAnswer(f *testing.F) {
	f.Add([]byte(`{"version":null,"propertySources":[{"name":"a","source":{"k":2.10,"l":{"value":null,"origin":"a - 1:2"}}}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		content, err := readAnswer(body)
		if err == nil && content.Version == "" || err != nil && !errors.Is(err, errNotEnvironment) && !errors.As(err, new(*props.Error)) {
			t.Fatalf("got %+v, %v", content, err)
		}
	})
}
