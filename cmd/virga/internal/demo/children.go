package demo

import (
	"net/http"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/internal/platform/faults"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/service"
)

const (
	gatewayChild = "gateway"
	// breakable is the provider with an endpoint that slows or fails it.
	breakable     = "breakable-" + Provider
	faultEndpoint = "fault"
)

// Child returns the app that the command in Options.Child runs for name.
func Child(name string) (app service.App, known bool) {
	app, known = map[string]service.App{
		"registry":   servers.Registry(),
		gatewayChild: servers.Gateway(),
		Caller:       business.App(),
		Provider:     usercenter.App(),
		breakable:    withFaults(usercenter.App()),
	}[name]
	return app, known
}

func withFaults(app service.App) service.App {
	build := app.Build
	app.Build = func(svc *service.Service) (http.Handler, error) {
		handler, err := build(svc)
		if err != nil {
			return nil, err
		}
		var injector faults.Injector
		svc.Manage(faultEndpoint, injector.Control())
		return injector.Wrap(handler), nil
	}
	return app
}
