package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A column shows one of a benchmark's metrics.
type column struct {
	heading, unit string
	divisor       float64
	// compared adds a column of each peer's figure over virga's.
	compared bool
}

// results holds each benchmark's values, by unit, one for each round.
type results struct {
	rows   []string
	values map[string]map[string][]float64
}

// add reads the output of "go test -bench". A name that comes again is another round.
func (r *results) add(output string) {
	line := regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:#\d+)?(?:-\d+)?\s+\d+\s+(.+)$`)
	for _, match := range line.FindAllStringSubmatch(output, -1) {
		name, fields := match[1], strings.Fields(match[2])
		if r.values[name] == nil {
			r.rows, r.values[name] = append(r.rows, name), map[string][]float64{}
		}
		for pair := range slices.Chunk(fields, 2) {
			if value, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				r.values[name][pair[1]] = append(r.values[name][pair[1]], value)
			}
		}
	}
}

// table returns the medians as Markdown.
func (r *results) table(columns []column) string {
	head, rule := "| Case |", "|---|"
	for _, c := range columns {
		head, rule = head+" "+c.heading+" |", rule+"--:|"
		if c.compared {
			head, rule = head+" ÷ virga |", rule+"--:|"
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n%s\n", head, rule)
	for _, row := range r.rows {
		fmt.Fprintf(&b, "| %s |", r.label(row))
		for _, c := range columns {
			fmt.Fprintf(&b, " %s |", figure(r.values[row][c.unit], c.divisor))
			if c.compared {
				fmt.Fprintf(&b, " %s |", spread(r.ratios(row, c.unit)))
			}
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// label leaves out the benchmark's own name where all rows share it.
func (r *results) label(row string) string {
	first, rest, nested := strings.Cut(row, "/")
	if nested && !slices.ContainsFunc(r.rows, func(other string) bool { return !strings.HasPrefix(other, first+"/") }) {
		row = rest
	}
	return strings.NewReplacer("/", ", ", "_", " ").Replace(row)
}

// ratios divides a row, round by round, by the one whose name differs only in
// saying "virga". It returns nil if there is none.
func (r *results) ratios(row, unit string) (ratios []float64) {
	parts := strings.Split(row, "/")
	if slices.Contains(parts, "virga") {
		return nil
	}
	for i := range parts {
		ours := r.values[strings.Join(slices.Replace(slices.Clone(parts), i, i+1, "virga"), "/")][unit]
		if theirs := r.values[row][unit]; len(ours) == len(theirs) && !slices.Contains(ours, 0) {
			for round := range ours {
				ratios = append(ratios, theirs[round]/ours[round])
			}
			return ratios
		}
	}
	return nil
}

// belowFloors describes each row whose median ratio is less than its floor.
func (r *results) belowFloors(floors map[string]float64, unit string) (failures []error) {
	for _, row := range r.rows {
		if ratios, floor := r.ratios(row, unit), floors[r.label(row)]; ratios != nil && median(ratios) < floor {
			failures = append(failures, fmt.Errorf("%s: the ratio %s is below its floor of %v", r.label(row), spread(ratios), floor))
		}
	}
	return failures
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure returns the median to three digits, or a whole number if it has more.
func figure(values []float64, divisor float64) string {
	if len(values) == 0 {
		return ""
	}
	if m := median(values) / divisor; m < 100 {
		return fmt.Sprintf("%.3g", m)
	}
	return fmt.Sprintf("%.0f", median(values)/divisor)
}

// spread returns the median, and the range if there are several values.
func spread(values []float64) string {
	if len(values) < 2 {
		return figure(values, 1)
	}
	return fmt.Sprintf("%s (%.1f to %.1f)", figure(values, 1), slices.Min(values), slices.Max(values))
}
