package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/doctor"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [PATH] [--key=value...]",
		Short: "Check configuration for contradictions and mistakes",
		Long: `Print the time budget of each call, and what is wrong with the configuration:
timeouts that contradict each other, unsafe or multiplied retries, shadowed
routes, and keys that are misspelt or that virga does not act on.

PATH is a file, the folder of a Go or Java service, a config repository, or a
folder that holds several. Each application is checked under each profile.
Neither the environment nor the network is read; give other keys as flags.

The exit status is 1 for a contradiction or a value that would be refused at
start. Warnings and notes leave it 0.`,
		Example: `  virga doctor
  virga doctor ../config-repo
  virga doctor src/main/resources/application.yml --spring.profiles.active=prod`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return withKeys(cmd, func(cmd *cobra.Command, args, keys []string) error {
		report, err := doctor.Examine(cmd.Context(), append(args, ".")[0], keys)
		if err != nil {
			return err
		}
		if asJSON {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetEscapeHTML(false)
			encoder.SetIndent("", "  ")
			err = encoder.Encode(report)
		} else {
			err = report.Print(cmd.OutOrStdout())
		}
		if err == nil && report.Failed() {
			return errReported
		}
		return err
	})
}
