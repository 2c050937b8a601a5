package springkeys

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/observe"
)

// Baggage reads which values follow a request, by Micrometer's keys and Sleuth's.
func Baggage(r *Reader) (b observe.Baggage) {
	const prefix, sleuth = "management.tracing.baggage.", "spring.sleuth.baggage."
	b.RemoteFields, _ = List(r, From(remoteField), prefix+"remote-fields", sleuth+"remote-fields", "spring.sleuth.propagation-keys")
	b.LogFields, _ = List(r, Text, prefix+"correlation.fields", sleuth+"correlation-fields")
	if !Or(r, true, Bool, prefix+"correlation.enabled", sleuth+"correlation-enabled") {
		b.LogFields = nil
	}
	if !Or(r, true, Bool, prefix+"enabled") {
		return observe.Baggage{}
	}
	return b
}

// EdgeBaggage is [Baggage] for a gateway, which reads it from its clients' requests. It
// logs no field that states a verified identity, since a client may have forged that.
func EdgeBaggage(s *configcenter.Snapshot) observe.Baggage {
	r := NewReader(s)
	b := Baggage(r)
	claimed := slices.Collect(maps.Values(r.Map("virga.gateway.auth.jwt.claim-headers")))
	b.LogFields = slices.DeleteFunc(b.LogFields, func(field string) bool {
		return strings.HasPrefix(names.Fold(field), "xverified") ||
			slices.ContainsFunc(claimed, func(header string) bool { return names.Fold(header) == names.Fold(field) })
	})
	return b
}

func remoteField(name string) (string, error) {
	name = strings.TrimSpace(name)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return "", fmt.Errorf("%q is not a header name", name)
	case isOneOf(name, "authorization proxy-authorization cookie"):
		return "", errors.New("credentials would go to every service that is called; " +
			"relay a token with oauth2client.Module() and virga.client.services.SERVICE.oauth2.relay")
	case isOneOf(name, "baggage host connection upgrade expect te trailer transfer-encoding content-length content-type content-encoding"):
		return "", fmt.Errorf("each request has its own %s header", name)
	}
	return name, nil
}
