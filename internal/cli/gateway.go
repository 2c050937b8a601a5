package cli

import (
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/virga/virga/internal/servers"
	"github.com/virga/virga/internal/springkeys"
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
		defer runtime.KeepAlive(headroom())
		return runServer(cmd, servers.Gateway(), springkeys.PartGateway, keys)
	})
}

// headroom returns memory to hold and never touch, so that it takes up none. A
// gateway keeps so little that it would otherwise collect garbage every few
// hundred requests. Unlike a higher GOGC, this does not multiply a large heap.
func headroom() []byte {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	return make([]byte, 8<<20)
}
