package otlp

import (
	"context"
	"fmt"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

// Module exports a service's spans. It is idle until a key or an OTEL_* variable
// names a collector.
func Module() service.Module {
	// It needs no ReadKeys: every service reads these keys, to tell that it is missing.
	return service.Module{Name: "otlp", Tracing: func(env service.Env) (service.TracerProvider, error) {
		s := springkeys.Observe(springkeys.NewReader(env.Config)).Tracing.WithEnviron(env.Environ)
		if s.Endpoint == "" {
			return nil, nil
		}
		s.Service, s.Instance = env.Self.Service, env.Self.Addr()
		provider, err := New(context.Background(), s, Options{Logger: env.Logger})
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_*: %w", err)
		}
		env.Logger.Info("tracing", "endpoint", s.Endpoint)
		return provider, nil
	}}
}
