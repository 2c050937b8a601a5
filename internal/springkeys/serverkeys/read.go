package serverkeys

import (
	keys "github.com/virga/virga/internal/springkeys"
	"github.com/virga/virga/internal/springkeys/gatewaykeys"
)

// Read reads the keys that a server has beyond those of every service, and
// refuses those that the part would not enforce. It is for tools
// that judge a configuration without running it.
func Read(r *keys.Reader, part keys.Part) {
	var claimed []string
	switch part {
	case keys.PartGateway:
		gatewaykeys.Gateway(r)
		claimed = gatewaykeys.TokenKeys()
	case keys.PartRegistry:
		Registry(r)
		RegistryPage(r)
	case keys.PartConfig:
		ConfigServer(r)
	case keys.PartBus:
		BusServer(r, keys.Access(r))
	case keys.PartDashboard:
		Dashboard(r)
	}
	keys.RefuseUnenforced(r, part, claimed)
}
