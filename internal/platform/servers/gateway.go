package servers

import (
	"github.com/virga/virga/gateway/redislimit"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/service"
)

// Gateway describes the gateway, with no filters.
func Gateway() service.App {
	app := zuul.App(nil)
	app.Modules = append(Modules(), redislimit.Module())
	return app
}
