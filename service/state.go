package service

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
)

// recorded lets the kit's own servers add to /actuator/virga, through
// [telemetry.RecorderOf], without a method that users would see.
type recorded = telemetry.Holder

// openProber lets /actuator/virga check the links to the servers that the service uses.
func (s *Service) openProber(context.Context) error {
	pings := map[string]func(context.Context) error{"config": s.config.Ping}
	if s.bus != nil {
		pings["bus"] = s.bus.Ping
	}
	if driver, ok := s.registry.Watcher.(interface{ Ping(context.Context) error }); ok {
		pings["registry"] = driver.Ping
	}
	s.prober = telemetry.NewProber(pings)
	s.OnClose(s.prober.Close)
	return nil
}

// serveState answers /actuator/virga.
func (s *Service) serveState(w http.ResponseWriter, r *http.Request) {
	since, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("since"), "0"), 10, 64)
	if err != nil {
		http.Error(w, "since must be the seq of an earlier answer", http.StatusBadRequest)
		return
	}
	management := s.settings.Get().management
	results := s.checks.recent(s.life, management.HealthInterval, management.HealthTimeout)
	inst := telemetry.Instance{
		Name: s.Name(), ID: cmp.Or(s.registry.Instance.ID, s.self.ID), Role: s.app.Role,
		Started: s.traffic.start, Now: time.Now(),
		Health: telemetry.Health{Status: s.statusAfter(results).String(), Components: map[string]telemetry.Component{}},
		Config: telemetry.ConfigOf(s.config.Status()),
	}
	inst.Served.Requests, inst.Served.Errors = s.observer.Served()
	for name, part := range s.components(results) {
		c := telemetry.Component{Status: part.Status}
		if d, ok := part.Details.(details); ok {
			c.Error = errtext.Text(d.Error)
		}
		inst.Health.Components[name] = c
	}
	s.prober.Describe(&inst)
	telemetry.RecorderOf(&s.recorded).Describe(&inst, s.commands, s.client, since, r.URL.Query()["trace"])
	writeJSON(w, r, http.StatusOK, &inst)
}
