package servers

import (
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/virga/virga/internal/platform/dashboard"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/service"
)

var errNoRegistry = errors.New("there is no registry to find services in: " +
	"set eureka.client.service-url.defaultZone (such as http://localhost:8761/eureka/), spring.cloud.consul.host, spring.cloud.nacos.server-addr or " + springkeys.KeyKubernetesDiscovery)

// Dashboard describes the dashboard. swaggerUI is as in [dashboard.Options].
func Dashboard(swaggerUI fs.FS) service.App {
	return dashboardApp(dashboard.Options{SwaggerUI: swaggerUI}, false)
}

// LocalDashboard is the dashboard of a fleet that one command runs, and so may have given
// one password. Unless its keys name another, it gives the instances its own.
func LocalDashboard(opts dashboard.Options) service.App { return dashboardApp(opts, true) }

func dashboardApp(opts dashboard.Options, shareLogin bool) service.App {
	return service.App{
		Name: "dashboard", Role: "dashboard", Modules: Modules(), Defaults: serverkeys.DashboardDefaults(),
		Build: func(svc *service.Service) (http.Handler, error) { return buildDashboard(svc, opts, shareLogin) },
	}
}

func buildDashboard(svc *service.Service, opts dashboard.Options, shareLogin bool) (http.Handler, error) {
	r := springkeys.NewRecorder(svc.Config().Snapshot())
	settings := dashboard.ReadSettings(r)
	if err := r.Err(); err != nil {
		return nil, err
	}
	if svc.Discovery() == nil {
		return nil, errNoRegistry
	}
	svc.ClaimKeys(r.Keys()...)
	// The defaults cover every registry, so some of them are always idle.
	svc.ClaimKeys(slices.Collect(maps.Keys(serverkeys.DashboardDefaults()))...)
	warnOfChanges(svc, append(r.Asked(), r.Keys()...))

	if own := svc.Access(); shareLogin && settings.Login.Password == "" {
		settings.Login = dashboard.Login{Username: own.Username, Password: own.Password}
	}
	opts.Discovery, opts.Refreshes = svc.Discovery(), watchRefreshes(svc)
	d := dashboard.New(settings, opts)
	svc.OnClose(d.Close)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		svc.Access().Protect(d).ServeHTTP(w, r)
	}), nil
}

// watchRefreshes returns nil if svc is on no bus, or may not see its acknowledgements.
func watchRefreshes(svc *service.Service) *dashboard.Refreshes {
	if svc.Bus() == nil {
		return nil
	}
	refreshes := new(dashboard.Refreshes)
	if _, err := svc.Bus().WatchAcks(refreshes.AddAck); err != nil { // closing the bus stops it
		svc.Logger().Warn("refreshes will not be shown", "error", err)
		return nil
	}
	svc.OnBusRefresh(refreshes.AddEvent)
	return refreshes
}
