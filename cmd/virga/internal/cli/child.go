package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/demo"
	"github.com/virga/virga/service"
)

const childName = "child"

// childCommand is how an installed virga runs the demo's processes. A child
// reads no files or variables, so it behaves alike in every folder and shell.
func childCommand() *cobra.Command {
	cmd := &cobra.Command{Use: childName + " NAME", Hidden: true, Args: cobra.ExactArgs(1)}
	return withKeys(cmd, func(cmd *cobra.Command, args, keys []string) error {
		app, known := demo.Child(args[0])
		if !known {
			return usageError{fmt.Errorf("no child is named %q", args[0])}
		}
		// Both goroutines last until the process exits, which the first to end
		// brings about. Input ends when the parent does, even if it is killed.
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
