package cli

import (
	"github.com/spf13/cobra"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
)

func registryCommand() *cobra.Command {
	return withKeys(&cobra.Command{
		Use:   "registry [--key=value...]",
		Short: "Run a Eureka-compatible service registry",
		Long: `Run a service registry that speaks Eureka's protocol, on 127.0.0.1:8761.

Its root page lists what is registered. Its peers, if it has any, are the URLs in
eureka.client.service-url.defaultZone.`,
		Example: `  virga registry
  virga registry --server.address=0.0.0.0 --spring.config.location=peers.yml --spring.profiles.active=peer1`,
	}, func(cmd *cobra.Command, _, keys []string) error {
		return runServer(cmd, servers.Registry(), springkeys.PartRegistry, keys)
	})
}
