package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/virga/virga/internal/spring/props"
)

// withKeys makes cmd take configuration as --key=value beside its own flags.
// run gets the plain arguments, checked by cmd.Args, and the keys as --key=value.
func withKeys(cmd *cobra.Command, run func(cmd *cobra.Command, args, keys []string) error) *cobra.Command {
	check := cmd.Args
	if check == nil {
		check = cobra.NoArgs
	}
	cmd.Args, cmd.DisableFlagParsing = cobra.ArbitraryArgs, true
	cmd.RunE = func(cmd *cobra.Command, all []string) error {
		own, keys := splitKeys(cmd, all)
		if slices.Contains(own, "--help") || slices.Contains(own, "-h") {
			return cmd.Help()
		}
		if err := cmd.Flags().Parse(own); err != nil {
			if flag, ok := errors.AsType[*pflag.NotExistError](err); ok && strings.Contains(flag.GetSpecifiedName(), ".") {
				err = fmt.Errorf("write --%s=VALUE, with an equals sign", flag.GetSpecifiedName())
			}
			return usageError{err}
		}
		if err := check(cmd, cmd.Flags().Args()); err != nil {
			return usageError{err}
		}
		return run(cmd, cmd.Flags().Args(), keys)
	}
	return cmd
}

// splitKeys separates configuration keys from a command's own arguments. A key
// is --name=value where name is no flag of the command, so a misspelt switch
// such as --jsno is still refused. Java's -Dname=value is one too, and is put
// first so that the others win.
func splitKeys(cmd *cobra.Command, args []string) (own, keys []string) {
	var system []string
	for _, arg := range args {
		if key, value, ok := props.SystemProperty(arg); ok {
			system = append(system, "--"+key+"="+value)
			continue
		}
		flag, long := strings.CutPrefix(arg, "--")
		name, _, valued := strings.Cut(flag, "=")
		if long && valued && cmd.Flags().Lookup(name) == nil {
			keys = append(keys, arg)
		} else {
			own = append(own, arg)
		}
	}
	return own, append(system, keys...)
}
