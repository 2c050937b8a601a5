package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/demo"
	"github.com/virga/virga/service"
)

const childName = "child"

// childCommand returns the hidden command that runs the demo's processes. A
// child reads no files or environment variables, so it behaves the same in every
// folder and shell.
func childCommand() *cobra.Command {
	cmd := &cobra.Command{Use: childName + " NAME", Hidden: true, Args: cobra.ExactArgs(1)}
	return withKeys(cmd, func(cmd *cobra.Command, args, keys []string) error {
		app, known := demo.Child(args[0])
		if !known {
			return usageError{fmt.Errorf("no child is named %q", args[0])}
		}
		// The process exits when either goroutine ends. Standard input closes when the
		// parent exits, even if the parent is killed.
		ended := make(chan error, 2)
		go func() {
			_, err := io.Copy(io.Discard, cmd.InOrStdin())
			ended <- err
		}()
		go func() {
			ended <- app.Run(cmd.Context(), service.WithArgs(keys...), service.WithEnviron(), service.WithDir(""))
		}()
		if err := <-ended; err != nil {
			cmd.PrintErrln(err)
			return errReported
		}
		return nil
	})
}
