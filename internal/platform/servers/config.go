package servers

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/service"
)

// Config describes the config server.
func Config() service.App {
	return service.App{
		Name: "configserver", Role: "config", Modules: Modules(), Build: buildConfig,
		Defaults: map[string]string{
			"server.port": "8888",
			// It holds no version of its own to acknowledge.
			"spring.cloud.bus.refresh.enabled": "false",
		},
	}
}

func buildConfig(svc *service.Service) (http.Handler, error) {
	r := springkeys.NewRecorder(svc.Config().Snapshot())
	c := serverkeys.ConfigServer(r)
	c.Server.Access = springkeys.Access(r)
	if err := r.Err(); err != nil {
		return nil, err
	}
	svc.ClaimKeys(r.Keys()...)
	warnOfChanges(svc, append(r.Asked(), r.Keys()...))

	options := server.Options{Logger: svc.NamedLogger("virga.config.server")}
	var announcing atomic.Int32
	if b := svc.Bus(); b != nil {
		options.Refresh = func(ctx context.Context, application string) error {
			announcing.Add(1)
			defer announcing.Add(-1)
			return b.Refresh(ctx, application)
		}
	} else {
		svc.Logger().Info("push hooks will refresh no service, since there is no bus: set virga.bus.url, or spring.cloud.bus.enabled=true for RabbitMQ or Kafka")
	}
	srv, err := server.New(context.Background(), c.Server, options)
	if err != nil {
		return nil, err
	}
	svc.OnClose(srv.Close)
	svc.AddHealthDetail("configServer", srv.Err)
	svc.OnBusRefresh(func(e bus.Event) {
		// The server has just fetched for the events that it sends itself.
		if announcing.Load() == 0 || e.Origin != svc.Bus().ID() {
			srv.Expire()
		}
	})
	// A push hook that came while the server was down is not delivered again.
	if b := svc.Bus(); b != nil {
		announcing.Add(1)
		_ = b.CatchUp(context.Background()) // a bus that is down sends it later
		announcing.Add(-1)
	}
	handler := http.StripPrefix(c.Prefix, srv)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/health", "/refresh", "/bus/refresh", "/hystrix.stream":
			http.NotFound(w, r) // which leaves the old management paths to the service
		default:
			handler.ServeHTTP(w, r)
		}
	}), nil
}

// warnOfChanges says when one of the keys, which were read once, changes.
func warnOfChanges(svc *service.Service, keys []string) {
	svc.OnClose(svc.Config().OnChange(func(changed []string) {
		for _, key := range changed {
			if slices.ContainsFunc(keys, func(k string) bool { return props.Canonical(k) == props.Canonical(key) }) {
				svc.Logger().Warn("this key takes effect at the next start", "key", key)
			}
		}
	}))
}
