package cli

import (
	"github.com/spf13/cobra"

	"github.com/virga/virga/internal/gcballast"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
)

func gatewayCommand() *cobra.Command {
	return withKeys(&cobra.Command{
		Use:   "gateway [--key=value...]",
		Short: "Run a gateway that reads Zuul's keys",
		Long: `Run a gateway on 127.0.0.1:8080, configured by zuul.* and virga.gateway.* keys.

Each service in the registry is served at /NAME/ unless zuul.ignoredServices says
otherwise. /actuator/routes lists the routes in the order they are tried.`,
		Example: `  virga gateway --eureka.client.service-url.defaultZone=http://127.0.0.1:8761/eureka/
  virga gateway --zuul.routes.shop.url=http://127.0.0.1:8001
  virga gateway --spring.config.location=gateway.yml`,
	}, func(cmd *cobra.Command, _, keys []string) error {
		defer gcballast.Hold()()
		return runServer(cmd, servers.Gateway(), springkeys.PartGateway, keys)
	})
}
