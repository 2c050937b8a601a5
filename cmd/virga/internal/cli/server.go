package cli

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	swaggerui "github.com/swaggest/swgui/v5/static"

	"github.com/virga/virga/cmd/virga/internal/doctor"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/gcballast"
	"github.com/virga/virga/internal/platform/brokers"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/service"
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
		return runServer(cmd, servers.Dashboard(swaggerui.FS), springkeys.PartDashboard, keys)
	})
}

// A configDir is where one of virga's servers looks for its configuration files.
type configDir struct {
	dir     string   // empty if the server reads no files
	ignored []string // files that are ignored because they belong to another program
}

// findConfigDir returns the current folder, unless it holds a Go program with
// its own configuration files. Those would give the server the program's name
// and port.
func findConfigDir(cmd *cobra.Command, part springkeys.Part, keys []string) configDir {
	here := configDir{dir: "."}
	if sources, _ := filepath.Glob("*.go"); len(sources) == 0 {
		return here
	}
	// Only these flags select files. The others would change which server the files
	// seem to be for.
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !strings.HasPrefix(key, "--spring.config.") && !strings.HasPrefix(key, "--spring.profiles.")
	})
	s, err := configcenter.Read(cmd.Context(), configcenter.Options{Args: keys, Environ: os.Environ(), Dir: ".", Offline: true})
	if err != nil || doctor.PartOf(s) == part {
		return here
	}
	for _, key := range []string{"spring.config.location", "spring.config.additional-location", "spring.config.name"} {
		if _, chosen := s.List(key); chosen {
			return here
		}
	}
	return configDir{ignored: filesOf(s)}
}

// filesOf returns the local files that gave a snapshot any key.
func filesOf(s *configcenter.Snapshot) (files []string) {
	for p := range s.All("") {
		if p.Line > 0 && !strings.HasPrefix(p.Source, "environment variable ") && !slices.Contains(files, p.Source) {
			files = append(files, p.Source)
		}
	}
	return files
}

// logFiles logs which files a server has read, and which it has ignored.
func (c configDir) logFiles(log *slog.Logger, s *configcenter.Snapshot) {
	if len(c.ignored) > 0 {
		log.Warn("not reading the files of the Go program in this folder", "files", strings.Join(c.ignored, ","),
			"fix", "to read them, add --spring.config.location=./")
	}
	if files := filesOf(s); len(files) > 0 {
		log.Info("configuration read", "files", strings.Join(files, ","))
	}
}

func runServer(cmd *cobra.Command, app service.App, part springkeys.Part, keys []string) error {
	c, build := findConfigDir(cmd, part, keys), app.Build
	app.Modules = append(app.Modules, brokers.Modules()...)
	app.Modules = append(app.Modules, kubernetes.Module())
	app.Build = func(svc *service.Service) (http.Handler, error) {
		c.logFiles(svc.Logger(), svc.Config().Snapshot())
		return build(svc)
	}
	return app.Run(cmd.Context(), service.WithArgs(keys...), service.WithDir(c.dir), service.WithLogOutput(cmd.ErrOrStderr()))
}
