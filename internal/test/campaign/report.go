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
	repeatedGet = "a GET was run twice on a healthy fleet"
	refusedCall = "a call was refused"
	lostCall    = "a call failed, though nothing that carried it was hit"
	damagedBody = "a body did not arrive whole"
	unsettled   = "the fleet did not agree in time"
	leak        = "goroutines, sockets or memory grew"
)

// A violation is one check failing in one step, with its first evidence.
type violation struct {
	check, fault, victim string
	kind                 kind // of the calls, if it is about calls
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
	ledger        *ledger
	length        time.Duration
	records       []record
	before, after map[part]usage
	violations    []violation
}

func (r *report) violate(check string, in record, evidence string) {
	r.violateBy("", check, in, evidence)
}

func (r *report) violateBy(k kind, check string, in record, evidence string) {
	if i := slices.IndexFunc(r.violations, func(v violation) bool { return v.check == check && v.kind == k && v.step == in.number }); i >= 0 {
		r.violations[i].times++
		return
	}
	r.violations = append(r.violations, violation{check, in.fault, in.victim, k, in.number, 1, evidence})
}

// check returns the check that c fails, or "".
func (r *report) check(c call) string {
	taken := len(r.ledger.logged(takenMessage, c))
	switch {
	case taken > 1:
		return twice
	case c.outcome == damaged || len(r.ledger.logged(damagedMessage, c)) > 0:
		return damagedBody
	case c.outcome == good && c.kind.writes() && taken == 0:
		return missing
	case c.outcome == good && !c.kind.writes() && r.ledger.repeated(c):
		return repeatedGet
	case c.outcome == good || r.ledger.excused(c):
		return ""
	case c.kind.mustSucceed():
		return cmp.Or(map[outcome]string{late: lateGet, degraded: degradedGet}[c.outcome], failedGet)
	case c.outcome == refused:
		return refusedCall
	}
	return lostCall
}

// checkCalls checks every call, once the ledger is complete.
func (r *report) checkCalls() {
	for _, in := range r.records {
		for _, c := range in.calls {
			if check := r.check(c); check != "" {
				r.violateBy(c.kind, check, in, fmt.Sprintf("%v; run by %v", c, r.ledger.logged(runMessage, c)))
			}
		}
	}
	slices.SortStableFunc(r.violations, func(a, b violation) int { return cmp.Compare(a.step, b.step) })
}

// A tally is a row of the table of GETs and POSTs.
type tally struct {
	steps, gets, failed, degraded, posts, unacknowledged, excused int
	slowest, settled                                              time.Duration
}

func (r *report) count(records ...record) (t tally) {
	for _, in := range records {
		t.steps++
		t.settled = max(t.settled, in.settled)
		for _, c := range in.calls {
			switch {
			case c.kind != get && c.kind != order:
			case r.ledger.withoutGateway(c):
				t.excused++
			case c.kind == order:
				t.posts++
				if c.outcome != good {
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

// printKinds writes the table of every kind of call, the warm-up included.
func (r *report) printKinds(w io.Writer) {
	fmt.Fprintln(w, "| Call | Made | Right | Lost to a fault | Violations |\n|---|--:|--:|--:|--:|")
	for _, k := range kinds {
		right, excused, wrong := r.countKind(k)
		fmt.Fprintf(w, "| %s | %d | %d | %d | %d |\n", k, right+excused+wrong, right, excused, wrong)
	}
	fmt.Fprintln(w)
}

func (r *report) countKind(k kind) (right, excused, wrong int) {
	for _, in := range r.records {
		for _, c := range in.calls {
			switch {
			case c.kind != k:
			case r.check(c) != "":
				wrong++
			case c.outcome == good:
				right++
			default:
				excused++
			}
		}
	}
	return right, excused, wrong
}

// print writes the report in Markdown.
func (r *report) print(w io.Writer) {
	steps := r.records[1:]
	fmt.Fprintf(w, "### %s over %s: seed %d, %v\n\n", map[string]string{eureka: "Eureka", consul: "Consul"}[r.registry], strings.ToUpper(r.scheme()), r.seed, r.length.Round(time.Second))
	fmt.Fprintln(w, "| Fault | Steps | GETs | Failed or late | Degraded | Slowest, s | POSTs | Not acknowledged | Agreed in, s |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, f := range catalogue() {
		if t := r.count(slices.DeleteFunc(slices.Clone(steps), func(r record) bool { return r.fault != f.name })...); t.steps > 0 {
			t.row(w, f.name)
		}
	}
	all := r.count(steps...)
	all.row(w, "**all**")

	times := map[string]int{}
	for _, v := range r.violations {
		times[v.check] += v.times
	}
	fmt.Fprintf(w, "\nPOSTs applied twice: %d. Acknowledged and missing: %d. Calls lost while the one gateway was down, and left out above: %d.\n\n",
		times[twice], times[missing], all.excused)

	r.printKinds(w)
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
	fmt.Fprintf(w, "**Violations** with `--registry %s --seed %d --plain=%t`. The log of every process is in %s.\n\n", r.registry, r.seed, r.plain, r.log)
	for _, v := range r.violations {
		fmt.Fprintln(w, "-", v)
	}
	fmt.Fprintln(w)
}
