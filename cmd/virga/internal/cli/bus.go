package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/brokers"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
)

func busCommand() *cobra.Command {
	return group(&cobra.Command{Use: "bus", Short: "Run the bus, or refresh a fleet over it"},
		busServeCommand(),
		busRefreshCommand(),
	)
}

// localConfig reads a folder, the environment and the given keys.
func localConfig(ctx context.Context, dir, name string, keys []string, defaults map[string]string) (*configcenter.Snapshot, error) {
	return configcenter.Read(ctx, configcenter.Options{
		Name: name, Args: keys, Environ: os.Environ(), Dir: dir, Defaults: defaults, Offline: true,
	})
}

func busServeCommand() *cobra.Command {
	return withKeys(&cobra.Command{
		Use:   "serve [--key=value...]",
		Short: "Run the embedded NATS server",
		Long: `Run the embedded NATS server, on 127.0.0.1:4222 unless server.address and
server.port say otherwise. Services join it through virga.bus.url.`,
		Example: `  virga bus serve
  virga bus serve --virga.bus.server.cluster.port=6222 --virga.bus.server.cluster.peers=bus1:6222,bus2:6222`,
	}, func(cmd *cobra.Command, _, keys []string) error {
		c := findConfigDir(cmd, springkeys.PartBus, keys)
		snapshot, err := localConfig(cmd.Context(), c.dir, "bus", keys, nil)
		if err != nil {
			return err
		}
		c.logFiles(servers.BusLogger(snapshot, cmd.ErrOrStderr()), snapshot)
		srv, err := servers.StartBus(snapshot, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		defer srv.Close()
		<-cmd.Context().Done()
		return nil
	})
}

func busRefreshCommand() *cobra.Command {
	var (
		asJSON  bool
		expect  bus.Expect
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "refresh [DESTINATION] [--key=value...]",
		Short: "Refresh instances, and list the version that each then holds",
		Long: `Ask instances to fetch their configuration again, and list the version that
each then holds, or why it refused the new one. The exit status is 1 if one
refused or did not finish, or if fewer answered than expected.

DESTINATION is an application, application:port or a pattern such as 'shop-*';
without it, everybody is asked. The bus is at virga.bus.url, which is
nats://127.0.0.1:4222 unless set. With spring.cloud.bus.enabled=true it is on
the broker that spring.rabbitmq.* or spring.kafka.* names, and Spring's
instances are listed too, without a version.`,
		Example: `  virga bus refresh
  virga bus refresh shop-business --expect 3 --virga.bus.url=nats://bus:4222
  virga bus refresh --spring.cloud.bus.enabled=true --spring.rabbitmq.host=rabbit`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the answers as JSON")
	cmd.Flags().IntVar(&expect.Instances, "expect", 0, "wait for at least this many instances")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "the longest wait for answers, up to a minute")
	return withKeys(cmd, func(cmd *cobra.Command, args, keys []string) error {
		if timeout <= 0 || expect.Instances < 0 {
			return usageError{errors.New("--timeout must be above zero, and --expect not below")}
		}
		b, err := connectBus(cmd.Context(), keys)
		if err != nil {
			return err
		}
		defer b.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		report, err := b.Collect(ctx, strings.Join(args, ""), expect)
		if errors.Is(err, bus.ErrDestination) {
			return usageError{err}
		} else if err != nil {
			return err
		}
		if asJSON {
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
		} else {
			err = printReport(cmd.OutOrStdout(), report)
		}
		return cmp.Or(err, cmd.Context().Err(), shortfall(report, expect.Instances))
	})
}

func connectBus(ctx context.Context, keys []string) (*bus.Bus, error) {
	snapshot, err := localConfig(ctx, ".", "virga", keys, nil)
	if err != nil {
		return nil, err
	}
	transport, err := brokers.Transport(snapshot)
	if err == nil && transport == nil {
		snapshot, err = localConfig(ctx, ".", "virga", keys, map[string]string{"virga.bus.url": "nats://127.0.0.1:4222"})
	}
	if err != nil {
		return nil, err
	}
	c, err := springkeys.Read(snapshot, func(r *springkeys.Reader) springkeys.BusConfig { return springkeys.Bus(r, "virga", 0) })
	if err != nil {
		return nil, err
	}
	b, err := bus.Connect(c.Client, bus.Options{Transport: transport})
	if err != nil {
		return nil, err
	}
	if err := b.Err(); err != nil {
		b.Close()
		if transport != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%w; is the bus running, and is virga.bus.url right? RabbitMQ and Kafka need --spring.cloud.bus.enabled=true", err)
	}
	return b, nil
}

func printReport(w io.Writer, report bus.Report) error {
	if len(report.Acks)+len(report.Pending) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "INSTANCE\tVERSION\tRESULT")
	for _, ack := range report.Acks {
		result := "ok"
		if ack.Error != "" {
			result = "refused: " + ack.Error
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", oneLine(ack.Origin), oneLine(cmp.Or(ack.Version, "-")), oneLine(result))
	}
	for _, id := range report.Pending {
		fmt.Fprintf(table, "%s\t-\tnot finished\n", oneLine(id))
	}
	return table.Flush()
}

// oneLine replaces the control characters in a message from an instance, which
// could break the table or control the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), "; ")
}

func shortfall(report bus.Report, expected int) error {
	failed, heard := len(report.Pending), len(report.Acks)+len(report.Pending)
	for _, ack := range report.Acks {
		if ack.Error != "" {
			failed++
		}
	}
	switch {
	case heard == 0:
		return errors.New("no instance answered")
	case failed > 0:
		return fmt.Errorf("%d of %d instances did not take the new configuration", failed, heard)
	case heard < expected:
		return fmt.Errorf("%d instances answered, not the %d expected", heard, expected)
	}
	return nil
}
