package springkeys_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

func TestBaggage(t *testing.T) {
	for yaml, want := range map[string]string{
		"management.tracing.baggage: {remote-fields: 'X-A, X-B', correlation.fields: [X-A]}":            "{[X-A X-B] [X-A]}",
		"spring.sleuth.baggage: {remoteFields: [a], correlation-fields: a, correlation-enabled: false}": "{[a] []}",
		"management.tracing.baggage: {remote-fields: a, enabled: false}":                                "{[] []}",
		"management.tracing.baggage.remote-fields: [a, Authorization]":                                  "a.yml:1: management.tracing.baggage.remote-fields[1]: credentials would go to every service",
		"management.tracing.baggage.remote-fields: Content-Length":                                      "its own Content-Length header",
		"management.tracing.baggage.remote-fields: a b":                                                 "not a header name",
	} {
		snapshot, err := configcenter.Parse("a.yml", yaml)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(keys.Read(snapshot, keys.Baggage)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", yaml, got)
		}
	}
}
