//go:build nootlp

package otlp

import (
	"context"
	"errors"

	sdk "go.opentelemetry.io/otel/sdk/trace"
)

func newExporter(context.Context, Settings) (sdk.SpanExporter, error) {
	return nil, errors.New("an endpoint is set, but the program was built with the tag nootlp")
}
