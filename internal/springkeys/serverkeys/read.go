package serverkeys

import (
	keys "github.com/virga/virga/internal/springkeys"
	"github.com/virga/virga/internal/springkeys/gatewaykeys"
)

// Read reads the keys that a server has beyond those of every service, for
// tools that judge a configuration without running it.
func Read(r *keys.Reader, part keys.Part) {
	switch part {
	case keys.PartGateway:
		gatewaykeys.Gateway(r)
	case keys.PartRegistry:
		Registry(r)
	case keys.PartConfig:
		ConfigServer(r)
	case keys.PartBus:
		BusServer(r, keys.Access(r))
	case keys.PartDashboard:
		Dashboard(r)
	}
}
