package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/virga/virga/cmd/virga/internal/dev"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
)

func devCommand() *cobra.Command {
	var opts dev.Options
	cmd := &cobra.Command{
		Use:   "dev [DIR...] [--key=value...]",
		Short: "Run the platform and your services, rebuilding them as they change",
		Long: `Run the platform's servers, and build and run the service in each DIR wired to
them, whatever its files say. With no DIR, the service in this folder runs, if
there is one.

A service is replaced when its source changes, without failing a call. If the new
one does not compile or start, the old one keeps running. A change to the shared
configuration, or to a service's own files, applies without a restart.

Each --key=value goes to every service and to the gateway.`,
		Example: `  virga dev
  virga dev ./orders ./billing --spring.profiles.active=dev
  virga dev ./orders --gateway-port=9090 --config-repo=../config`,
		Args: cobra.ArbitraryArgs,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
	}
	cmd.Flags().StringVar(&opts.ConfigRepo, "config-repo", "", "the `folder` that the config server serves (default ./"+dev.DefaultConfigRepo+", if it exists)")
	for _, s := range dev.Servers() {
		cmd.Flags().Uint16(s.Name+"-port", uint16(s.Port), fmt.Sprintf("the `port` of the %s server; 0 takes a free one", s.Name))
	}
	return withKeys(cmd, func(cmd *cobra.Command, dirs, keys []string) error {
		if err := dev.CheckKeys(keys); err != nil {
			return usageError{err}
		}
		for _, s := range dev.Servers() {
			if flag := cmd.Flags().Lookup(s.Name + "-port"); flag.Changed {
				keys = append(keys, "--"+serverkeys.DevPortKey(s.Name)+"="+flag.Value.String())
			}
		}
		opts.Dirs, opts.Keys, opts.Output = dirs, keys, cmd.OutOrStdout()
		if file, ok := opts.Output.(*os.File); ok {
			opts.Color = term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		}
		return dev.Run(cmd.Context(), opts)
	})
}
