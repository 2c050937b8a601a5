package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/fromopenapi"
	"github.com/virga/virga/cmd/virga/internal/gen"
)

func genCommand() *cobra.Command {
	var (
		check         bool
		from, service string
	)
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

DIR is the current directory by default. DIR/... includes those below it.

With --from, first write the interfaces and their types from an OpenAPI 3.0 or
3.1 document, such as springdoc's, into the new file ` + fromopenapi.FileName + ` of one DIR. Name a
Go file in place of DIR to write that one. The file is then yours to edit.`,
		Example: `  virga gen
  virga gen ./...
  virga gen --check ./...
  virga gen --from http://localhost:8081/v3/api-docs --service customers ./customers`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			switch {
			case from != "" && check:
				return usageError{errors.New("--check cannot be used with --from")}
			case from != "":
				return importDocument(cmd, from, service, dirs)
			case service != "":
				return usageError{errors.New("--service needs --from")}
			}
			return generate(cmd, dirs, check)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, gen.CheckUsage)
	cmd.Flags().StringVar(&from, "from", "", "start from the OpenAPI document in this `file or URL`")
	cmd.Flags().StringVar(&service, "service", "", "with --from, the `name` of the service to call (default: the folder's name)")
	return cmd
}

func generate(cmd *cobra.Command, dirs []string, check bool) error {
	ok, err := gen.Run(cmd.Context(), dirs, check, cmd.OutOrStdout(), cmd.ErrOrStderr())
	if !ok && err == nil {
		return errReported
	}
	return err
}

func importDocument(cmd *cobra.Command, from, service string, targets []string) error {
	if len(targets) == 0 {
		targets = []string{"."}
	}
	if len(targets) > 1 || filepath.Base(targets[0]) == "..." {
		return usageError{errors.New("--from writes into one folder or Go file")}
	}
	file, err := fromopenapi.Write(cmd.Context(), from, targets[0], service)
	if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "wrote", file.Path)
	for _, note := range file.Notes {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s:%d: %s\n", file.Path, note.Line, note.Text)
	}
	if err = generate(cmd, []string{file.Path}, false); err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "To finish in a module that requires virga, run: go mod tidy && virga gen %s\n", filepath.Dir(file.Path))
	}
	return err
}
