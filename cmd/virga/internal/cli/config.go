package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/service"
)

func configCommand() *cobra.Command {
	return group(&cobra.Command{Use: "config", Short: "Print or serve configuration"},
		configPrintCommand(),
		configServeCommand(),
	)
}

func configPrintCommand() *cobra.Command {
	var origins, offline bool
	cmd := &cobra.Command{
		Use:   "print [FILE] [--key=value...]",
		Short: "Print the effective properties as one flat JSON object",
		Long: `Print the properties that a service started here would see, as one flat JSON
object with secrets masked.

FILE names a file or a folder to read in place of the current folder. A config
server that FILE names is not asked; to include it, use
--spring.config.location=FILE.`,
		Example: `  virga config print
  virga config print application.yml --spring.profiles.active=docker
  virga config print --origins --spring.cloud.config.uri=http://localhost:8888 --spring.application.name=shop-business`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&origins, "origins", false, "give each value with the place it came from")
	cmd.Flags().BoolVar(&offline, "offline", false, "leave out the config server, Consul, Kubernetes and Nacos")
	return withKeys(cmd, func(cmd *cobra.Command, args, keys []string) error {
		opts := configcenter.Options{Args: keys, Environ: os.Environ(), Dir: ".", Offline: offline}
		if len(args) == 1 {
			opts.Files = args
			opts.Offline = offline || !slices.ContainsFunc(keys, namesConfigServer)
		}
		snapshot, err := readWithSources(cmd.Context(), opts)
		if err != nil {
			return err
		}
		for p := range snapshot.All("") {
			if _, err := p.Text(); err != nil && !awaitsStart(err) {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
			} else if opts.Offline && !offline && namesConfigServer("--"+p.Key+"="+p.Value) {
				fmt.Fprintln(cmd.ErrOrStderr(), "note:", p.Errorf("the config server was not asked; use --spring.config.location=FILE to include it"))
			}
		}
		return printProperties(cmd.OutOrStdout(), snapshot, origins)
	})
}

// awaitsStart reports whether err is about a placeholder that a service fills in as it starts.
func awaitsStart(err error) bool {
	return slices.ContainsFunc([]string{springkeys.KeyPort, springkeys.KeyLocalPort, springkeys.KeyIPAddress, springkeys.KeyHostname},
		func(key string) bool { return strings.Contains(err.Error(), "${"+key+"} "+props.ErrUnresolved.Error()) })
}

// readWithSources reads Consul's KV store and the modules' sources too, where a service would.
func readWithSources(ctx context.Context, opts configcenter.Options) (*configcenter.Snapshot, error) {
	var sources []configcenter.Source
	opts.Sources = func(local *configcenter.Snapshot) ([]configcenter.Source, error) {
		sources = springkeys.EmptySources(local)
		for _, m := range append([]service.Module{{Source: openConsulKV}, kubernetes.Module()}, servers.Modules()...) {
			if m.Source == nil {
				continue
			}
			source, err := m.Source(service.Env{Config: local, Environ: opts.Environ, Logger: slog.Default()})
			if err != nil {
				return nil, err
			}
			if source != nil {
				sources = append(sources, source)
			}
		}
		return sources, nil
	}
	snapshot, err := configcenter.Read(ctx, opts)
	for _, source := range sources {
		if closer, ok := source.(io.Closer); ok {
			_ = closer.Close()
		}
	}
	return snapshot, err
}

func openConsulKV(env service.Env) (configcenter.Source, error) {
	r := springkeys.NewReader(env.Config)
	settings, on := springkeys.ConsulKV(r)
	if r.Err() != nil || !on {
		return nil, r.Err()
	}
	return consulkv.New(settings)
}

func namesConfigServer(flag string) bool {
	return strings.HasPrefix(flag, "--spring.cloud.config.uri") ||
		strings.HasPrefix(flag, "--spring.config.import") && strings.Contains(flag, "configserver:")
}

// printProperties writes one property a line, in declared order. Every value
// is a string, so that 00417 and 2.10 reach any JSON reader as written.
func printProperties(w io.Writer, snapshot *configcenter.Snapshot, origins bool) error {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	quote := func(text string) string {
		buf.Reset()
		_ = encoder.Encode(text) // a string always encodes
		return strings.TrimSuffix(buf.String(), "\n")
	}
	out, separator := bufio.NewWriter(w), ""
	fmt.Fprint(out, "{")
	for p := range snapshot.All("") {
		value := quote(p.Masked())
		if origins {
			value = `{"value": ` + value + `, "origin": ` + quote(p.Origin()) + "}"
		}
		fmt.Fprintf(out, "%s\n  %s: %s", separator, quote(p.Key), value)
		separator = ","
	}
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}
