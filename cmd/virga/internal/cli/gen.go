package cli

import (
	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

func genCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "gen [DIR...]",
		Short: "Generate typed clients and handlers from Go interfaces",
		Long: `Generate a typed client and the matching server handlers for each interface
marked //virga:client, into the file ` + gen.FileName + ` of its package, and
its OpenAPI document.

  //virga:client shop-user-center
  type Users interface {
  	//virga:route GET /get/{id}
  	Get(ctx context.Context, id string) (User, error)
  }

Directives on a method:

  //virga:route METHOD /PATH [STATUS...]
  //virga:query|header|form|file PARAMETER[=NAME] ...
  //virga:body PARAMETER
  //virga:default PARAMETER=VALUE ...
  //virga:validate PARAMETER RULES
  //virga:pattern PARAMETER REGEXP
  //virga:sort PROPERTY ...
  //virga:produces TYPE

On a method, or on the interface for all its methods:

  //virga:errors STATUS ...
  //virga:public
  //virga:scope|role NAME ...

DIR is the current directory by default. DIR/... includes those below it.`,
		Example: `  virga gen
  virga gen ./...
  virga gen --check ./...`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			ok, err := gen.Run(cmd.Context(), dirs, check, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if !ok && err == nil {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, gen.CheckUsage)
	return cmd
}
