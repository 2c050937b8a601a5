// Package otlpconfig holds the settings of OTLP export, so that a program can
// read them without linking the exporters.
package otlpconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// The protocols of OTLP.
const (
	HTTP     = "http/protobuf"
	HTTPJSON = "http/json"
	GRPC     = "grpc"
)

// Settings say where spans go. Certificates, compression, batching,
// limits and the sampler are read from the process's OTEL_* variables by
// OpenTelemetry itself.
type Settings struct {
	// Endpoint is the collector's URL: for HTTP with its whole path, such as
	// http://localhost:4318/v1/traces. Empty means that tracing is off.
	Endpoint string
	// Protocol is HTTP if empty.
	Protocol string
	// Headers, unless there are none, are sent with each export in place of
	// OTEL_EXPORTER_OTLP_HEADERS.
	Headers map[string]string
	// Probability, unless nil, is the share of new traces that are kept, in place
	// of OTEL_TRACES_SAMPLER. A trace that arrives keeps its sender's choice.
	Probability *float64
	// Service and Instance name the source of the spans, unless OTEL_SERVICE_NAME
	// or OTEL_RESOURCE_ATTRIBUTES does.
	Service, Instance string
}

// WithEnviron returns s as changed by those of OpenTelemetry's standard
// variables that say whether and where to export. environ holds NAME=value
// entries, as from [os.Environ].
func (s Settings) WithEnviron(environ []string) Settings {
	get := func(name string) string {
		for _, entry := range slices.Backward(environ) {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return strings.TrimSpace(value)
			}
		}
		return ""
	}
	s.Protocol = strings.ToLower(cmp.Or(get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), get("OTEL_EXPORTER_OTLP_PROTOCOL"), s.Protocol))
	if get("OTEL_TRACES_SAMPLER") != "" {
		s.Probability = nil
	}
	if get("OTEL_EXPORTER_OTLP_TRACES_HEADERS")+get("OTEL_EXPORTER_OTLP_HEADERS") != "" {
		s.Headers = nil
	}

	exporters := strings.FieldsFunc(strings.ToLower(get("OTEL_TRACES_EXPORTER")), func(r rune) bool { return r == ',' || r == ' ' })
	asked, base := slices.Contains(exporters, "otlp"), get("OTEL_EXPORTER_OTLP_ENDPOINT")
	switch {
	case base != "" || !asked || s.Endpoint != "":
	case s.Protocol == GRPC:
		base = "http://localhost:4317"
	default:
		base = "http://localhost:4318"
	}
	if base != "" && s.Protocol != GRPC {
		base = strings.TrimSuffix(base, "/") + "/v1/traces"
	}
	s.Endpoint = cmp.Or(get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), base, s.Endpoint)
	if s.Protocol == GRPC && s.Endpoint != "" && !strings.Contains(s.Endpoint, "://") {
		scheme := "https://"
		if strings.EqualFold(cmp.Or(get("OTEL_EXPORTER_OTLP_TRACES_INSECURE"), get("OTEL_EXPORTER_OTLP_INSECURE")), "true") {
			scheme = "http://"
		}
		s.Endpoint = scheme + s.Endpoint
	}
	if strings.EqualFold(get("OTEL_SDK_DISABLED"), "true") || len(exporters) > 0 && !asked {
		s.Endpoint = ""
	}
	return s
}

// Validate reports the first setting that is wrong, unless tracing is off. It
// does not quote the endpoint, which may hold a secret.
func (s Settings) Validate() error {
	if s.Endpoint == "" {
		return nil
	}
	switch u, err := url.Parse(s.Endpoint); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("the OTLP endpoint must be an http or https URL, such as http://localhost:4318")
	case u.User != nil || u.RawQuery != "":
		return errors.New("the OTLP endpoint cannot have credentials or a query: send them as headers, as with OTEL_EXPORTER_OTLP_HEADERS")
	case !slices.Contains([]string{"", HTTP, HTTPJSON, GRPC}, s.Protocol):
		return fmt.Errorf("the OTLP protocol %q is not %s, %s or %s", s.Protocol, HTTP, HTTPJSON, GRPC)
	case s.Probability != nil && !(*s.Probability >= 0 && *s.Probability <= 1):
		return fmt.Errorf("the probability of sampling, %v, is not from 0 to 1", *s.Probability)
	}
	return nil
}
