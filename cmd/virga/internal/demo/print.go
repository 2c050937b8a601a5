package demo

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// barWidth leaves room for a label and an outcome in eighty columns.
const barWidth = 46

// PrintHeading prints a scenario's description and its configuration keys.
func PrintHeading(w io.Writer, s Scenario) {
	fmt.Fprintf(w, "\n== %s ==\n%s\n\n", s.Name, s.About)
	for _, line := range s.keyLines() {
		fmt.Fprintf(w, "  %s\n", line)
	}
	fmt.Fprintln(w)
}

// PrintEvent prints one line of a timeline.
func PrintEvent(w io.Writer, e Event) {
	fmt.Fprintf(w, "  %6d ms  %-19s %s\n", e.Millis, label(e.Service, e.Instance), e.Kind)
}

// PrintBars draws each execution as a bar, on an axis of at least axis ms so
// that scenarios can be compared by eye.
func PrintBars(w io.Writer, r Result, axis int64) {
	spans, left := r.Spans(), r.Cost().Wait
	for _, s := range spans {
		axis = max(axis, s.To, 1)
	}
	column := func(ms int64) int { return int((ms*barWidth + axis/2) / axis) }
	fmt.Fprintln(w)
	wasted := false
	for _, s := range spans {
		from := min(column(s.From), barWidth-1)
		width := max(column(s.To)-from, 1)
		after := min(max(column(s.To)-column(left), 0), width)
		wasted = wasted || after > 0
		fmt.Fprintf(w, "  %-19s │%s%s%s %s\n", label(s.Service, s.Instance),
			strings.Repeat(" ", from), strings.Repeat("█", width-after), strings.Repeat("░", after), s.Outcome)
	}
	fmt.Fprintf(w, "  %19s └%s\n  %19s 0%*d ms\n", "", strings.Repeat("─", barWidth), "", barWidth, axis)
	if wasted {
		fmt.Fprintf(w, "  %19s ░ is work done after the caller had left\n", "")
	}
}

// PrintTable compares the scenarios.
func PrintTable(w io.Writer, results []Result) {
	fmt.Fprintln(w)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\t\tcaller's\tprovider\tprovider\tprovider time after")
	fmt.Fprintln(table, "scenario\tanswer\twait\texecutions\ttime spent\tthe caller left")
	for _, r := range results {
		c := r.Cost()
		fmt.Fprintf(table, "%s\t%s\t%d ms\t%d\t%d ms\t%d ms\n", r.Name, r.Answer, c.Wait, c.Executions, c.Spent, c.Wasted)
	}
	_ = table.Flush()
	fmt.Fprintln(w, "\nThe lesson: attempts must fit inside the command's timeout.")
}

func label(service string, instance int) string {
	if instance == 0 {
		return service
	}
	return fmt.Sprintf("%s #%d", service, instance)
}
