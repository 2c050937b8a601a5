// Package dev runs a fleet on a developer's machine: the platform's servers in
// this process, and each service as a child that is rebuilt when it changes.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/registry/eureka"
)

// DefaultConfigRepo is the shared configuration's folder, if it exists.
const DefaultConfigRepo = "config-repo"

// Options say what to run.
type Options struct {
	// Dirs are the services' folders. With none, the working directory is one
	// if it holds a program.
	Dirs []string
	// ConfigRepo, unless empty, is a folder that must exist.
	ConfigRepo string
	// Keys are --key=value flags, which [CheckKeys] accepts.
	Keys []string
	// Output gets the merged log, with escape codes if Color is set.
	Output io.Writer
	Color  bool
}

// A fleet is what the supervisors of the services share.
type fleet struct {
	log     *log
	janitor *janitor
	temp    string
	repo    string // absolute, or empty if there is none

	keys, environ []string // for services
	builders      chan struct{}
	failures      failures

	// The servers set these as they start.
	wiring   serverkeys.Wiring
	gateway  *platform.Member
	registry *eureka.Client
	bus      *bus.Bus
	stops    []func()
}

// CheckKeys rejects unknown flags, and flags that would give every service the
// same port.
func CheckKeys(keys []string) error {
	for _, flag := range keys {
		switch key := keyOf(flag); {
		case !strings.Contains(key, "."):
			return fmt.Errorf("unknown flag: --%s", key)
		case slices.ContainsFunc(serverkeys.PortKeys(), func(k string) bool { return props.Canonical(k) == props.Canonical(key) }):
			return fmt.Errorf("--%s would give every service the same port; set it in one service's files, or use --gateway-port", key)
		}
	}
	return nil
}

func keyOf(flag string) string {
	key, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
	return key
}

// Run runs the fleet until ctx ends, and then stops it. It fails only if the
// options are wrong or a server cannot start. A service's errors are logged.
func Run(ctx context.Context, opts Options) error {
	targets, err := findTargets(opts.Dirs)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath("go"); err != nil && len(targets) > 0 {
		return errors.New("building services needs the go command, which is not on PATH")
	}
	f := &fleet{builders: make(chan struct{}, max(1, runtime.NumCPU()/4))} // each build uses many cores
	if f.repo, err = findRepo(opts.ConfigRepo); err != nil {
		return err
	}
	f.keys, f.environ = selectKeys(opts.Keys, func(key string) bool { return !serverkeys.ForDev(key) })
	f.keys = slices.DeleteFunc(f.keys, func(flag string) bool { return serverkeys.ForConfigServer(keyOf(flag)) })

	labels := []string{}
	for _, s := range Servers() {
		labels = append(labels, s.Name)
	}
	for i := range targets {
		targets[i].label = unusedLabel(targets[i].label, labels)
		labels = append(labels, targets[i].label)
	}
	f.log = newLog(opts.Output, opts.Color, labels)

	if f.temp, err = os.MkdirTemp("", "virga-dev-"); err != nil {
		return err
	}
	defer os.RemoveAll(f.temp)
	if f.janitor, err = startJanitor(f.temp); err != nil {
		return err
	}
	defer f.janitor.close()

	defer f.stopServers()
	if err := f.startServers(ctx, opts.Keys); err != nil {
		return err
	}
	if len(targets) == 0 {
		f.log.infof(ownLabel, "no service is running; name their folders, as in: virga dev ./orders ./billing")
	}

	var working sync.WaitGroup
	working.Go(func() { f.followRepo(ctx) })
	for _, t := range targets {
		working.Go(func() { (&supervisor{fleet: f, target: t}).run(ctx) })
	}
	<-ctx.Done()
	f.log.infof(ownLabel, "stopping")
	working.Wait()
	return nil
}

// selectKeys returns the flags, and the environment variables, whose keys are wanted.
func selectKeys(flags []string, wanted func(key string) bool) (_, environ []string) {
	flags = slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return !wanted(keyOf(flag)) })
	environ = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !wanted(strings.ReplaceAll(name, "_", "."))
	})
	return flags, environ
}

func unusedLabel(wanted string, used []string) string {
	label := wanted
	for n := 2; label == ownLabel || slices.Contains(used, label); n++ {
		label = fmt.Sprintf("%s#%d", wanted, n)
	}
	return label
}
