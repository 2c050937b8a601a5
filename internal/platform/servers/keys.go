package servers

import (
	"github.com/virga/virga/internal/platform/dashboard"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/service"
)

// ReadKeys reads the keys that a server has beyond those of every service, and
// refuses those that the part would not enforce. It is for tools
// that check a configuration without running it.
func ReadKeys(r *keys.Reader, part keys.Part) {
	var claimed []string
	switch part {
	case keys.PartService: // taken to have the module, without which it does not start
		tokenkeys.Service(r)
		tokenkeys.Outgoing(r)
		claimed = tokenkeys.All()
	case keys.PartGateway:
		gatewaykeys.Gateway(r)
		keys.GatewayClient(r, nil)
		gatewaykeys.Redis(r)
		claimed = tokenkeys.All()
	case keys.PartRegistry:
		serverkeys.Registry(r)
		serverkeys.RegistryPage(r)
	case keys.PartConfig:
		serverkeys.ConfigServer(r)
	case keys.PartBus:
		serverkeys.BusServer(r, keys.Access(r))
	case keys.PartDashboard:
		dashboard.ReadSettings(r)
	}
	if part != keys.PartBus {
		r.Adopt(nacos.Module().ReadKeys(service.Env{Config: r.Snapshot()}))
	}
	keys.RefuseUnenforced(r, part, claimed)
}
