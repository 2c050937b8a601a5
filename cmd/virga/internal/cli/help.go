package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/version"
)

// addHelp adds --version, help and completion to root, whose commands and output
// must already be set. The last two reject unknown arguments, for which cobra's
// own versions would exit 0.
func addHelp(root *cobra.Command) {
	root.Long = root.Short + `.

The exit status is 0 on success, 1 on failure, 2 for a mistake in the command
line, and 130 if interrupted. A server that is told to stop exits with 0.`
	root.Example = `  virga demo
  virga new orders
  virga dev orders`
	root.Version = version.String()
	root.SetVersionTemplate(versionLine())

	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  virga help config serve"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				if _, rest, err := root.Find(args); err != nil || len(rest) > 0 {
					return fmt.Errorf("unknown command %q", strings.Join(args, " "))
				}
				return nil
			}
		case "completion":
			group(cmd).Example = `  source <(virga completion bash)
  virga completion fish | source`
		}
	}
}
