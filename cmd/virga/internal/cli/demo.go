package cli

import (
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
		if *serve {
			return serveShop(cmd, *scale, keys)
		}
		screen := cmd.OutOrStdout()
		if *asJSON {
			screen = io.Discard
		}
		results, err := experiment(cmd, screen, *scale, keys)
		if err != nil || !*asJSON {
			return err
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			Scenarios []demo.Result `json:"scenarios"`
		}{results})
	})
}

func serveShop(cmd *cobra.Command, scale float64, keys []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return demo.Serve(cmd.Context(), demo.ServeOptions{
		Child: []string{self, childName}, Keys: keys, Scale: scale,
		Ready: func(dashboard, shop string) {
			fmt.Fprintf(cmd.OutOrStdout(), "The shop is running. Open its dashboard, and break something:\n\n  %s\n\n"+
				"To be a customer yourself: curl %s\nCtrl-C stops it all.\n", dashboard, shop)
		},
		Warn: func(text string) { cmd.PrintErrln(cmd.CommandPath()+":", text) },
	})
}

// experiment runs the scenarios, showing them on screen as they go.
func experiment(cmd *cobra.Command, screen io.Writer, scale float64, keys []string) ([]demo.Result, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var (
		results []demo.Result
		axis    int64
		warned  sync.Map
	)
	for _, scenario := range demo.Scenarios(scale) {
		// This waits for the first output, so that a failed start prints only one line.
		heading := sync.OnceFunc(func() { demo.PrintHeading(screen, scenario) })
		result, err := demo.Run(cmd.Context(), scenario, demo.Options{
			Child: []string{self, childName},
			Keys:  keys,
			Event: func(e demo.Event) {
				heading()
				demo.PrintEvent(screen, e)
			},
			Warn: func(text string) {
				if _, again := warned.LoadOrStore(text, nil); !again {
					cmd.PrintErrln(cmd.CommandPath()+":", text)
				}
			},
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
