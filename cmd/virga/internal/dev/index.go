package dev

import (
	"fmt"
	"io"
	"net/http"

	"github.com/virga/virga/internal/transport/response"
	"github.com/virga/virga/service"
)

// withIndex has a server say what it is for where its root would be a 404, since that is
// the address that virga dev prints.
func withIndex(app service.App, write func(w io.Writer, base string)) service.App {
	build := app.Build
	app.Build = func(svc *service.Service) (http.Handler, error) {
		own, err := build(svc)
		if err != nil {
			return nil, err
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/" || r.Method != http.MethodGet {
				own.ServeHTTP(w, r)
				return
			}
			wrapped := response.Wrap(w, r)
			if !wrapped.Try(own, r, func(status int) bool { return status == http.StatusNotFound }) {
				wrapped.Header().Set("Content-Type", "text/plain; charset=utf-8")
				write(wrapped, svc.URL())
			}
		}), nil
	}
	return app
}

func gatewayIndex(w io.Writer, base string) {
	fmt.Fprintf(w, `This is the gateway of virga dev. No route serves /.

Unless you declare routes, each service is under its name:
  %[1]s/SERVICE/...

The routes are on the dashboard, and at:
  %[1]s/actuator/routes
`, base)
}

func configIndex(w io.Writer, base string) {
	fmt.Fprintf(w, `This is the config server of virga dev.

What a service gets, source by source or merged:
  %[1]s/SERVICE/default
  %[1]s/SERVICE-default.yml

What every service gets:
  %[1]s/application/default
`, base)
}
