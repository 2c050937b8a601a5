package cli

import (
	"github.com/spf13/cobra"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
)

func dashboardCommand() *cobra.Command {
	return withKeys(&cobra.Command{
		Use:   "dashboard [--key=value...]",
		Short: "Watch a fleet's instances, circuits and failed calls in a browser",
		Long: `Serve the dashboard on 127.0.0.1:7979. It finds services through the registry
that eureka.client.service-url.defaultZone or spring.cloud.consul.host names.

Instances whose management has a password need virga.dashboard.instances.password.`,
		Example: `  virga dashboard --eureka.client.service-url.defaultZone=http://localhost:8761/eureka/
  virga dashboard --spring.cloud.consul.host=127.0.0.1`,
	}, func(cmd *cobra.Command, _, keys []string) error {
		return runServer(cmd, servers.Dashboard(), springkeys.PartDashboard, keys)
	})
}
