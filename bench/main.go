// Command bench measures virga beside its peers, and prints the tables that
// docs/performance.md holds. It is a module of its own, so that users of virga
// never download the peers.
//
//	go run . [-rounds N] [-write ../docs/performance.md] [SUITE...]
//
// The suites are ordinary Go benchmarks, in the folders beside this file. The command
// fails if a ratio is below its floor.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
)

func main() {
	rounds := flag.Int("rounds", 5, "how many times to run each suite; the long ones run at most once")
	page := flag.String("write", "", "also put the tables in this `page`, between their markers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args(), max(*rounds, 1), *page)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, rounds int, page string) error {
	all := suites()
	chosen := all
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(s suite) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("no suite is named %q; see suites.go", name)
		}
		chosen = append(chosen, all[i])
	}
	var low []error
	measured := map[string]*results{}
	for _, s := range chosen {
		results, err := measure(ctx, s, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if len(results.rows) == 0 {
			fmt.Printf("## %s\n\nSkipped: run go test -v -run '^$' -bench '%s' %s to see why.\n\n", s.name, s.pattern, s.pkg)
			continue
		}
		measured[s.name], low = results, append(low, results.belowFloors(floors(), s.columns[0].unit)...)
		table := results.table(s.columns)
		fmt.Printf("## %s\n\n%s\n", s.name, table)
		if page != "" {
			if err := insert(page, s.name, table); err != nil {
				return err
			}
		}
	}
	if picture, complete := chart(measured); complete && page != "" {
		low = append(low, os.WriteFile(strings.TrimSuffix(page, ".md")+".svg", picture, 0o644))
	}
	return errors.Join(low...)
}

// measure runs every contender once in each round, so that the two sides of a
// ratio meet the machine in the same mood.
func measure(ctx context.Context, s suite, rounds int) (*results, error) {
	if s.long {
		rounds = 1
	}
	r := &results{values: map[string]map[string][]float64{}}
	for range rounds {
		// The tag is for go-zero; see package grpcrig.
		cmd := exec.CommandContext(ctx, "go", "test", "-tags", "no_k8s", "-run", "^$", "-bench", s.pattern, "-benchtime", s.time, "-benchmem", "-timeout", "1h", s.pkg)
		out, err := cmd.CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, out)
		}
		r.add(string(out))
	}
	return r, nil
}

// insert replaces what stands between a suite's markers in a page.
func insert(page, name, table string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	begin, end := "<!-- "+name+" -->\n", "<!-- end -->"
	before, rest, found := strings.Cut(string(text), begin)
	_, after, closed := strings.Cut(rest, end)
	if !found || !closed {
		return fmt.Errorf("%s has no place for %s", page, name)
	}
	return os.WriteFile(page, []byte(before+begin+table+end+after), 0o644)
}
