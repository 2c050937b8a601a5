package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/scaffold"
)

func newCommand() *cobra.Command {
	var module string
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Create a service that builds, tests and registers",
		Long: `Create the service NAME in a folder of that name, which must be missing or empty:
an API with its generated client and handlers, logic, typed configuration, a
health check, a test, a README and a Dockerfile.

NAME is what other services call it: lower-case letters, digits and hyphens,
starting with a letter.

The project gets its own copy of virga in ` + scaffold.KitDir + `, so it builds
anywhere with nothing but Go. Inside a Go workspace, it is added to go.work.`,
		Example: `  virga new orders
  virga new order-history --module git.example.com/shop/order-history`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, err := scaffold.NewProject(args[0], module)
			if err != nil {
				return usageError{err}
			}
			if err := project.Create(cmd.Context(), ".", cmd.ErrOrStderr()); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Created %s (module %s). Next:\n\n  cd %[1]s\n  go test ./...\n  virga dev .\n", project.Name, project.Module)
			return nil
		},
	}
	cmd.Flags().StringVar(&module, "module", "", "the Go module's `PATH` (default example.com/NAME)")
	return cmd
}

func useCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "use [DIR]",
		Short: "Add this virga to a Go module, or upgrade its copy",
		Long: `Copy this virga's source to ` + scaffold.KitDir + ` in the module at DIR, in place of
any earlier copy, and point go.mod at it. DIR is the current directory by default.

Use it to import virga's packages in a module of your own, and to upgrade a
service made by "virga new".`,
		Example: `  virga use
  virga use services/orders`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			module, err := scaffold.Use(cmd.Context(), append(args, ".")[0], force, cmd.ErrOrStderr())
			if errors.Is(err, scaffold.ErrEdited) {
				return fmt.Errorf("%w; move it away, or replace it with --force", err)
			} else if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s now uses virga %s, from %s.\n", module, scaffold.KitVersion(), scaffold.KitDir)
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace a copy that has been edited")
	return cmd
}
