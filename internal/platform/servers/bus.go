package servers

import (
	"io"
	"log/slog"
	"strings"

	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/internal/telemetry/loglevel"
)

// BusLogger returns the logger that the logging.* keys configure.
func BusLogger(snapshot *configcenter.Snapshot, output io.Writer) *slog.Logger {
	c := springkeys.Logging(springkeys.NewReader(snapshot))
	var levels loglevel.Tree
	levels.Configure(c.Levels)
	level := &slog.HandlerOptions{Level: levels.Level("virga.bus.server")}
	if c.JSON {
		return slog.New(slog.NewJSONHandler(output, level))
	}
	return slog.New(slog.NewTextHandler(output, level))
}

// StartBus starts the bus server. It speaks no HTTP, so it is not a service,
// but it reads keys and logs as one does.
func StartBus(snapshot *configcenter.Snapshot, logOutput io.Writer) (*server.Server, error) {
	r := springkeys.NewReader(snapshot)
	settings := serverkeys.BusServer(r, springkeys.Access(r))
	springkeys.Management(r) // for its errors, and to mark its keys as read
	springkeys.RefuseUnenforced(r, springkeys.PartBus, nil)
	if err := r.Err(); err != nil {
		return nil, err
	}
	log := BusLogger(snapshot, logOutput)
	for _, p := range r.Unread() {
		if !snapshot.Referenced(p) {
			log.Warn("the bus server does not act on this key", "key", p.Key, "origin", p.Origin())
		}
	}
	for _, f := range check.Flags(snapshot) {
		f.Log(log)
	}
	srv, err := server.Start(settings, server.Options{Logger: log})
	if err != nil {
		return nil, err
	}
	_, address, _ := strings.Cut(srv.URL(), "://")
	log.Info("listening", "address", address, "url", srv.URL())
	return srv, nil
}
