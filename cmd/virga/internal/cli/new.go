package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/scaffold"
	"github.com/virga/virga/cmd/virga/internal/version"
)

func newCommand() *cobra.Command {
	var (
		module string
		grpc   bool
	)
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Create a service that builds, tests and registers",
		Long: `Create the service NAME in a folder of that name, which must be missing or empty:
an API with its generated client and handlers, logic, typed configuration, a
health check, a test, a README, a Dockerfile and Kubernetes manifests.

NAME is what other services call it: lower-case letters, digits and hyphens,
starting with a letter.

With --grpc, the API is a .proto file. "go generate" compiles it, with no protoc.

If Go cannot fetch this version of virga, the project gets a copy of its packages
in ` + scaffold.KitDir + `. Inside a Go workspace, the project is added to go.work.`,
		Example: `  virga new orders
  virga new stock --grpc
  virga new order-history --module git.example.com/shop/order-history`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, err := scaffold.NewProject(args[0], module)
			if err != nil {
				return usageError{err}
			}
			if grpc {
				project = project.WithGRPC()
			}
			if err := project.Create(cmd.Context(), ".", version.String(), cmd.ErrOrStderr()); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Created %s (module %s). Next:\n\n  cd %[1]s\n  go test ./...\n  virga dev .\n", project.Name, project.Module)
			return nil
		},
	}
	cmd.Flags().StringVar(&module, "module", "", "the Go module's `PATH` (default example.com/NAME)")
	cmd.Flags().BoolVar(&grpc, "grpc", false, "make the API gRPC in place of HTTP")
	return cmd
}

func useCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "use [DIR]",
		Short: "Add this virga to a Go module, or upgrade to it",
		Long: `Make the module at DIR require this version of virga. If Go cannot fetch that
version, copy its packages to ` + scaffold.KitDir + ` and point go.mod there. An
earlier copy is replaced or removed. DIR is the current directory by default.

Use it to import virga's packages in a module of your own, and to upgrade a
service made by "virga new".`,
		Example: `  virga use
  virga use services/orders`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			module, err := scaffold.Use(cmd.Context(), append(args, ".")[0], version.String(), force, cmd.ErrOrStderr())
			if errors.Is(err, scaffold.ErrEdited) {
				return fmt.Errorf("%w; move it away, or replace it with --force", err)
			} else if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s now uses virga %s.\n", module, scaffold.KitVersion(version.String()))
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace a copy that has been edited")
	return cmd
}
