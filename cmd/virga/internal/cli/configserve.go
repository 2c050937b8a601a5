package cli

import (
	"github.com/spf13/cobra"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
)

func configServeCommand() *cobra.Command {
	return withKeys(&cobra.Command{
		Use:   "serve [--key=value...]",
		Short: "Run the config server",
		Long: `Serve configuration from git or from a folder over Spring Cloud Config's
protocol, on 127.0.0.1:8888 unless server.address and server.port say otherwise.
With virga.bus.url set, a push hook on /monitor refreshes the services affected.`,
		Example: `  virga config serve --spring.cloud.config.server.git.uri=$HOME/config-repo
  virga config serve --spring.cloud.config.server.native.search-locations=./shared`,
	}, func(cmd *cobra.Command, _, keys []string) error {
		return runServer(cmd, servers.Config(), springkeys.PartConfig, keys)
	})
}
