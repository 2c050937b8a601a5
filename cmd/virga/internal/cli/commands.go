package cli

import "github.com/spf13/cobra"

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
