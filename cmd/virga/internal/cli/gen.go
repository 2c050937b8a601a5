package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

func genCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "gen [DIR...]",
		Short: "Generate typed clients and handlers from Go interfaces",
		Long: `Generate a typed client and the matching server handlers for each interface
marked //virga:client, into the file ` + gen.FileName + ` of its package.

  //virga:client shop-user-center
  type Users interface {
  	//virga:route GET /get/{id}
  	Get(ctx context.Context, id string) (User, error)
  }

Directives on a method:

  //virga:route METHOD /PATH [STATUS]
  //virga:query|header|form|file PARAMETER[=NAME] ...
  //virga:body PARAMETER

DIR is the current directory by default. DIR/... includes those below it.`,
		Example: `  virga gen
  virga gen ./...
  virga gen --check ./...`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				dirs = []string{"."}
			}
			files, err := gen.Plan(cmd.Context(), dirs...)
			if mistakes, ok := errors.AsType[gen.Mistakes](err); ok {
				for i := range mistakes {
					mistakes[i].File = belowWorkingDir(mistakes[i].File)
				}
				fmt.Fprintln(cmd.ErrOrStderr(), mistakes)
				return errReported
			}
			if err != nil {
				return err
			}
			if check {
				return checkGenerated(cmd, files)
			}
			return writeGenerated(cmd, files)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and exit 1 if a generated file is out of date")
	return cmd
}

func checkGenerated(cmd *cobra.Command, files []gen.File) (err error) {
	for _, file := range files {
		if !file.Fresh {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is out of date; run virga gen\n", belowWorkingDir(file.Path))
			err = errReported
		}
	}
	return err
}

func writeGenerated(cmd *cobra.Command, files []gen.File) error {
	for _, file := range files {
		if err := file.Write(); err != nil {
			return err
		}
		switch {
		case file.Fresh:
		case file.Content == nil:
			fmt.Fprintln(cmd.OutOrStdout(), "removed", belowWorkingDir(file.Path))
		default:
			fmt.Fprintln(cmd.OutOrStdout(), "wrote", belowWorkingDir(file.Path))
		}
	}
	return nil
}

// belowWorkingDir shortens a path as the go command does.
func belowWorkingDir(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
			return rel
		}
	}
	return path
}
