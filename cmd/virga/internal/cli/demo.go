package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo [--key=value...]",
		Short: "Run the shop and the timeout experiment",
		Long: `Start a registry, shop-business and a slow shop-user-center as real processes on
free loopback ports, and make one call under each of three configurations.

Keys go to both services and beat the scenarios' own.

With --serve, keep the shop running under light load behind a dashboard, on which
you can slow, fail, kill and heal its instances, and see the experiment drawn.`,
		Example: `  virga demo
  virga demo --serve
  virga demo --scale 0.1 --json
  virga demo --spring.cloud.consul.host=127.0.0.1`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the timelines as JSON")
	serve := cmd.Flags().Bool("serve", false, "keep the shop and its dashboard running")
	scale := cmd.Flags().Float64("scale", 1, "multiply all times by `F`")
	return withKeys(cmd, func(cmd *cobra.Command, _, keys []string) error {
		if !(*scale >= demo.MinScale && *scale <= demo.MaxScale) {
			return usageError{fmt.Errorf("--scale must be from %v to %v", demo.MinScale, demo.MaxScale)}
		}
		if *serve && *asJSON {
			return usageError{errors.New("--serve draws the timelines on its page, so it takes no --json")}
		}
		opts, err := demoOptions(cmd, keys)
		if err != nil {
			return err
		}
		if *serve {
			return demo.Serve(cmd.Context(), opts, *scale, func(dashboard, shop string) {
				fmt.Fprintf(cmd.OutOrStdout(), "The shop is running. Open its dashboard, and break something:\n\n  %s\n\n"+
					"To be a customer yourself: curl %s\nCtrl-C stops it all.\n", dashboard, shop)
			})
		}
		screen := cmd.OutOrStdout()
		if *asJSON {
			screen = io.Discard
		}
		results, err := experiment(cmd.Context(), screen, *scale, opts)
		if err != nil || !*asJSON {
			return err
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			Scenarios []demo.Result `json:"scenarios"`
		}{results})
	})
}

// demoOptions runs the demo's processes from this program, and prints each of their
// warnings once.
func demoOptions(cmd *cobra.Command, keys []string) (demo.Options, error) {
	self, err := os.Executable()
	var warned sync.Map
	warn := func(text string) {
		if _, again := warned.LoadOrStore(text, nil); !again {
			cmd.PrintErrln(cmd.CommandPath()+":", text)
		}
	}
	return demo.Options{Child: []string{self, childName}, Keys: keys, Warn: warn}, err
}

// experiment runs the scenarios, showing them on screen as they go.
func experiment(ctx context.Context, screen io.Writer, scale float64, opts demo.Options) ([]demo.Result, error) {
	var (
		results []demo.Result
		axis    int64
	)
	for _, scenario := range demo.Scenarios(scale) {
		// This waits for the first output, so that a failed start prints only one line.
		heading := sync.OnceFunc(func() { demo.PrintHeading(screen, scenario) })
		result, err := demo.Run(ctx, scenario, opts, func(e demo.Event) {
			heading()
			demo.PrintEvent(screen, e)
		})
		if err != nil {
			return nil, err
		}
		axis = max(axis, result.Events[len(result.Events)-1].Millis)
		demo.PrintBars(screen, result, axis)
		results = append(results, result)
	}
	demo.PrintTable(screen, results)
	return results, nil
}
