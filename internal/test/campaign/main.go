//go:build linux

// Command campaign runs a whole fleet as real processes on loopback, breaks each
// part of it in turn under load, and checks what callers and instances saw.
// docs/reliability.md describes the method.
//
//	go run ./internal/test/campaign --seed 1 --duration 10m --registry both
//
// It prints a table in Markdown, and exits 1 if a check failed. Arguments after
// "--" are further keys for the gateway and the shop's services.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// options say what one campaign does, and within which bounds.
type options struct {
	registry string
	seed     uint64
	// duration is for how long new steps begin. Zero means one round.
	duration time.Duration
	// only, unless empty, holds the patterns of the faults to apply.
	only []string
	// hold is the least that a fault lasts. The seed adds up to a third.
	hold time.Duration
	// hurry is the deadline that every other GET asks for, or zero for none.
	hurry time.Duration
	// settle is how long the fleet has to agree after healing.
	settle time.Duration
	// transfer is how long an upload or a download lasts. Other long calls scale with it.
	transfer time.Duration
	// plain turns TLS off.
	plain    bool
	keys     []string
	progress io.Writer
}

func main() {
	runIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	status := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// command returns the exit status.
func command(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o := options{progress: stderr}
	flags := flag.NewFlagSet("campaign", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.registry, "registry", "both", "eureka, consul, or both in turn")
	flags.Uint64Var(&o.seed, "seed", 1, "decides the order of the faults, their victims and their lengths")
	flags.DurationVar(&o.duration, "duration", 0, "for how long new faults begin, on each registry (default: each fault once)")
	flags.DurationVar(&o.hold, "hold", 6*time.Second, "the least that a fault lasts")
	flags.DurationVar(&o.hurry, "hurry", 4*time.Second, "the deadline that every other GET asks for; 0 for none")
	flags.DurationVar(&o.settle, "settle", 5*time.Second, "how long the fleet has to agree after healing")
	flags.DurationVar(&o.transfer, "transfer", 10*time.Second, "how long an upload or a download lasts")
	flags.BoolVar(&o.plain, "plain", false, "use plain HTTP in place of TLS")
	flags.Func("only", "apply only the faults that match this `pattern`, such as 'freeze *'; may be repeated", func(pattern string) error {
		o.only = append(o.only, pattern)
		if len(chosen([]string{pattern})) == 0 {
			return errors.New("it matches no fault")
		}
		return nil
	})
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	o.keys = flags.Args()
	registries := map[string][]string{eureka: {eureka}, consul: {consul}, "both": {eureka, consul}}[o.registry]
	if registries == nil {
		fmt.Fprintf(stderr, "campaign: --registry is %q, and must be eureka, consul or both\n", o.registry)
		return 2
	}
	if o.transfer < time.Second || o.transfer > 20*time.Second {
		fmt.Fprintf(stderr, "campaign: --transfer is %v, and must be from 1s to 20s, which a graceful shutdown waits for\n", o.transfer)
		return 2
	}

	status := 0
	for _, o.registry = range registries {
		r, err := run(ctx, o)
		if err != nil {
			fmt.Fprintf(stderr, "campaign: %s, seed %d: %v\n", o.registry, o.seed, err)
			return 1
		}
		r.print(stdout)
		if len(r.violations) > 0 {
			status = 1
		}
	}
	return status
}
