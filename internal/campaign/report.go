//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// The checks that can fail.
const (
	failedGet   = "a GET failed"
	lateGet     = "a GET overran its deadline"
	degradedGet = "a GET was answered by a fallback"
	twice       = "a POST was applied twice"
	missing     = "an acknowledged POST is missing"
	unsettled   = "the fleet did not agree in time"
	leak        = "goroutines, sockets or memory grew"
)

// A violation is one check failing in one step, with its first evidence.
type violation struct {
	check, fault, victim string
	step, times          int
	evidence             string
}

func (v violation) String() string {
	return fmt.Sprintf("step %d, %s (%s): %s (%d×): %s", v.step, v.fault, v.victim, v.check, v.times, strings.ReplaceAll(v.evidence, "\n", "; "))
}

// A report is the result of a campaign. Its first record is the warm-up.
type report struct {
	options
	log           string
	length        time.Duration
	records       []record
	before, after map[part]usage
	violations    []violation
}

func (r *report) violate(check string, in record, evidence string) {
	if i := slices.IndexFunc(r.violations, func(v violation) bool { return v.check == check && v.step == in.number }); i >= 0 {
		r.violations[i].times++
		return
	}
	r.violations = append(r.violations, violation{check, in.fault, in.victim, in.number, 1, evidence})
}

// excused reports whether c went wrong while there was no gateway to take it.
func (r record) excused(c call) bool {
	return c.outcome != good && c.start.Before(r.up) && c.end.After(r.down)
}

// judge checks every call, once the ledger is complete.
func (r *report) judge(orders *ledger) {
	for _, in := range r.records {
		for _, c := range in.calls {
			switch takers := orders.takenBy(c.number); {
			case len(takers) > 1:
				r.violate(twice, in, fmt.Sprintf("%v; taken by %v", c, takers))
			case c.post && c.outcome == good && len(takers) == 0:
				r.violate(missing, in, c.String())
			case !c.post && c.outcome != good && !in.excused(c):
				r.violate(map[outcome]string{failed: failedGet, late: lateGet, degraded: degradedGet}[c.outcome], in, c.String())
			}
		}
	}
	slices.SortStableFunc(r.violations, func(a, b violation) int { return cmp.Compare(a.step, b.step) })
}

// A tally is a row of the table.
type tally struct {
	steps, gets, failed, degraded, posts, unacknowledged, excused int
	slowest, settled                                              time.Duration
}

func count(records ...record) (t tally) {
	for _, r := range records {
		t.steps++
		t.settled = max(t.settled, r.settled)
		for _, c := range r.calls {
			switch {
			case r.excused(c):
				t.excused++
			case c.post:
				if t.posts++; c.outcome != good {
					t.unacknowledged++
				}
			default:
				t.gets++
				t.slowest = max(t.slowest, c.end.Sub(c.start))
				if c.outcome == degraded {
					t.degraded++
				} else if c.outcome != good {
					t.failed++
				}
			}
		}
	}
	return t
}

func (t tally) String() string {
	return fmt.Sprintf("%d GETs, %d failed or late, %d degraded, slowest %.2f s; %d POSTs, %d unacknowledged; agreed in %.1f s",
		t.gets, t.failed, t.degraded, t.slowest.Seconds(), t.posts, t.unacknowledged, t.settled.Seconds())
}

func (t tally) row(w io.Writer, name string) {
	fmt.Fprintf(w, "| %s | %d | %d | %d | %d | %.2f | %d | %d | %.1f |\n",
		name, t.steps, t.gets, t.failed, t.degraded, t.slowest.Seconds(), t.posts, t.unacknowledged, t.settled.Seconds())
}

// print writes the report in Markdown.
func (r *report) print(w io.Writer) {
	steps := r.records[1:]
	fmt.Fprintf(w, "### %s: seed %d, %v\n\n", map[string]string{eureka: "Eureka", consul: "Consul"}[r.registry], r.seed, r.length.Round(time.Second))
	fmt.Fprintln(w, "| Fault | Steps | GETs | Failed or late | Degraded | Slowest, s | POSTs | Not acknowledged | Agreed in, s |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, f := range catalogue() {
		if t := count(slices.DeleteFunc(slices.Clone(steps), func(r record) bool { return r.fault != f.name })...); t.steps > 0 {
			t.row(w, f.name)
		}
	}
	all := count(steps...)
	all.row(w, "**all**")

	times := map[string]int{}
	for _, v := range r.violations {
		times[v.check] += v.times
	}
	fmt.Fprintf(w, "\nPOSTs applied twice: %d. Acknowledged and missing: %d. Calls lost while the one gateway was down, and left out above: %d.\n\n",
		times[twice], times[missing], all.excused)

	fmt.Fprintln(w, "| Part, before → after | Goroutines | Sockets | Live heap, KiB |\n|---|--:|--:|--:|")
	for _, p := range slices.Backward(parts) {
		if was, measured := r.before[p]; measured {
			is := r.after[p]
			fmt.Fprintf(w, "| %s × %d | %d → %d | %d → %d | %d → %d |\n", p, sizes[p], was.Goroutines, is.Goroutines, was.Sockets, is.Sockets, was.HeapKiB, is.HeapKiB)
		}
	}
	fmt.Fprintln(w)
	if len(r.violations) == 0 {
		fmt.Fprint(w, "Every check passed.\n\n")
		return
	}
	fmt.Fprintf(w, "**Violations** with `--registry %s --seed %d`. The log of every process is in %s.\n\n", r.registry, r.seed, r.log)
	for _, v := range r.violations {
		fmt.Fprintln(w, "-", v)
	}
	fmt.Fprintln(w)
}
