package service

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry/loglevel"
	"github.com/virga/virga/observe"
)

// loggerKey is the attribute that holds a logger's name.
const loggerKey = "logger"

// The names of the loggers that several parts share.
const (
	configLog   = "virga.config"
	registryLog = "virga.registry"
	busLog      = "virga.bus"
	observeLog  = "virga.observe"
)

// Logger returns the service's root logger, whose level is logging.level.root.
func (s *Service) Logger() *slog.Logger { return s.rootLog }

// NamedLogger returns a logger whose level is that of logging.level.NAME, or else
// of the nearest parent: "orders" is the parent of "orders.store". Its records have
// the name as the attribute "logger". A name is kept for as long as the service
// runs, so it must not come from a request.
func (s *Service) NamedLogger(name string) *slog.Logger {
	logger := s.opts.logger
	switch {
	case logger == nil:
		logger = s.logs.logger(name)
	case name != "":
		logger = logger.With(loggerKey, name)
	}
	return slog.New(observe.LogHandler(logger.Handler()))
}

// logSwitch holds the levels and the format of the log. They are configuration, yet
// loading the configuration already logs.
type logSwitch struct {
	text, json slog.Handler
	levels     loglevel.Tree
	useJSON    atomic.Bool
}

func newLogSwitch(w io.Writer) *logSwitch {
	return &logSwitch{text: slog.NewTextHandler(w, nil), json: slog.NewJSONHandler(w, nil)}
}

func (s *logSwitch) set(c springkeys.LoggingConfig) {
	s.levels.Configure(c.Levels)
	s.useJSON.Store(c.JSON)
}

func (s *logSwitch) logger(name string) *slog.Logger {
	return slog.New(&switchedHandler{s.levels.Level(name), &s.useJSON, s.text, s.json, name})
}

type switchedHandler struct {
	level      *slog.LevelVar
	useJSON    *atomic.Bool
	text, json slog.Handler
	name       string // to add at the end of each record
}

func (h *switchedHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.level.Level()
}

func (h *switchedHandler) Handle(ctx context.Context, r slog.Record) error {
	if h.name != "" {
		r = r.Clone()
		r.AddAttrs(slog.String(loggerKey, h.name))
	}
	if h.useJSON.Load() {
		return h.json.Handle(ctx, r)
	}
	return h.text.Handle(ctx, r)
}

func (h *switchedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &switchedHandler{h.level, h.useJSON, h.text.WithAttrs(attrs), h.json.WithAttrs(attrs), h.name}
}

func (h *switchedHandler) WithGroup(group string) slog.Handler {
	var name []slog.Attr // which belongs outside the group
	if h.name != "" {
		name = []slog.Attr{slog.String(loggerKey, h.name)}
	}
	return &switchedHandler{h.level, h.useJSON, h.text.WithAttrs(name).WithGroup(group), h.json.WithAttrs(name).WithGroup(group), ""}
}

// serveLoggers describes all loggers and groups, or the one that the path names.
func (s *Service) serveLoggers(w http.ResponseWriter, r *http.Request) {
	loggers, groups := s.logs.levels.Describe()
	name := r.PathValue("name")
	if name == "" {
		writeJSON(w, r, http.StatusOK, struct {
			Levels  []string                        `json:"levels"`
			Loggers map[string]loglevel.Description `json:"loggers"`
			Groups  map[string]loglevel.Description `json:"groups"`
		}{loglevel.Names(), loggers, groups})
		return
	}
	maps.Copy(loggers, groups)
	if found, ok := loggers[name]; ok {
		writeJSON(w, r, http.StatusOK, found)
	} else {
		http.NotFound(w, r)
	}
}

// setLogLevel lets an operator set a level or, by giving none, clear it.
func (s *Service) setLogLevel(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Level string `json:"configuredLevel"`
	}
	var level *slog.Level
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&body)
	if err == nil && body.Level != "" {
		level = new(slog.Level)
		*level, err = loglevel.Parse(body.Level)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		http.Error(w, `want {"configuredLevel":"TRACE"}, "DEBUG", "INFO", "WARN", "ERROR", "OFF" or null`, http.StatusBadRequest)
		return
	}
	s.logs.levels.Set(r.PathValue("name"), level)
	w.WriteHeader(http.StatusNoContent)
}
