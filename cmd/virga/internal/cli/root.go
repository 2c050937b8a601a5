// Package cli is the virga command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// errReported is returned by a command that has already printed why it failed.
var errReported = errors.New("failure already reported")

// A usageError is a mistake in the command line that only the command itself
// can see.
type usageError struct{ error }

// Run executes a command line and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "virga",
		Short:         "A Go microservice kit that replaces Spring Cloud",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commands()...)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addHelp(root)
	// Cobra checks the command line before it calls this, so any error that
	// comes earlier is one of usage.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailure
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return exitInterrupted
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "%s: %v\nRun '%[1]s --help' for usage.\n", cmd.CommandPath(), err)
		return exitUsage
	default:
		fmt.Fprintf(stderr, "%s: %v\n", cmd.CommandPath(), err)
		return exitFailure
	}
}

// commands returns the top-level commands.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newCommand(),
		useCommand(),
		genCommand(),
		devCommand(),
		registryCommand(),
		gatewayCommand(),
		dashboardCommand(),
		configCommand(),
		demoCommand(),
		doctorCommand(),
		childCommand(),
		busCommand(),
		versionCommand(),
	}
}

// group makes cmd a parent that refuses unknown subcommands, which cobra does
// only at the top level.
func group(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
	return cmd
}
