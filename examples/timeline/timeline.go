// Package timeline is the shop's one piece of go-kit middleware. "virga demo"
// draws its pictures from the lines that it logs.
package timeline

import (
	"context"
	"log/slog"

	"github.com/go-kit/kit/endpoint"
)

// Middleware logs at debug level when a request starts, and when it ends or is
// cancelled.
func Middleware(log *slog.Logger) endpoint.Middleware {
	return func(next endpoint.Endpoint) endpoint.Endpoint {
		return func(ctx context.Context, request any) (any, error) {
			log.DebugContext(ctx, "start")
			response, err := next(ctx, request)
			if err != nil && ctx.Err() != nil {
				log.DebugContext(ctx, "cancelled")
			} else {
				log.DebugContext(ctx, "end")
			}
			return response, err
		}
	}
}
