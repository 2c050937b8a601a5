package service

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/virga/virga/internal/spring/springkeys"
)

// logSwitch holds the level and format of the log. They are configuration, yet
// loading the configuration already logs.
type logSwitch struct {
	level slog.LevelVar
	json  atomic.Bool
}

func (s *logSwitch) set(c springkeys.ManagementConfig) {
	s.level.Set(c.LogLevel)
	s.json.Store(c.LogJSON)
}

func (s *logSwitch) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: &s.level}
	return slog.New(switchedHandler{s, slog.NewTextHandler(w, opts), slog.NewJSONHandler(w, opts)})
}

type switchedHandler struct {
	use        *logSwitch
	text, json slog.Handler
}

func (h switchedHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h switchedHandler) Handle(ctx context.Context, r slog.Record) error {
	if h.use.json.Load() {
		return h.json.Handle(ctx, r)
	}
	return h.text.Handle(ctx, r)
}

func (h switchedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return switchedHandler{h.use, h.text.WithAttrs(attrs), h.json.WithAttrs(attrs)}
}

func (h switchedHandler) WithGroup(name string) slog.Handler {
	return switchedHandler{h.use, h.text.WithGroup(name), h.json.WithGroup(name)}
}
