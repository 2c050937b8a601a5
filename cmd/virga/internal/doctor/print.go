package doctor

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/virga/virga/internal/spring/check"
)

// Print writes the report for a person.
func (r *Report) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	if len(r.Budgets) > 0 {
		r.printBudgets(out)
	}
	var counts [check.Error + 1]int
	for _, group := range r.groups() {
		f := group[0]
		counts[f.Level]++
		for _, each := range group {
			fmt.Fprintln(out, plain(strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", each.Origin(), each.Level, each.Key), ": ")))
		}
		fmt.Fprintln(out, "   ", plain(f.Message))
		if len(f.Only) > 0 {
			fmt.Fprintln(out, "    for:", plain(abridge(f.Only)))
		}
		if f.Fix != "" {
			fmt.Fprintln(out, "    fix:", plain(f.Fix))
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "%s: %s, %s, %s\n", count(len(r.Applications), "application"),
		count(counts[check.Error], "error"), count(counts[check.Warning], "warning"), count(counts[check.Note], "note"))
	return out.Flush()
}

// groups puts together the findings that differ only in their key.
func (r *Report) groups() (groups [][]Finding) {
	type groupKey struct {
		level              check.Level
		message, fix, only string
	}
	index := map[groupKey]int{}
	for _, f := range r.Findings {
		g := groupKey{f.Level, f.Message, f.Fix, strings.Join(f.Only, ",")}
		if i, ok := index[g]; ok {
			groups[i] = append(groups[i], f)
		} else {
			index[g], groups = len(groups), append(groups, []Finding{f})
		}
	}
	return groups
}

func (r *Report) printBudgets(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FROM\tCALL TO\tCONNECT\tREAD\tATTEMPTS\tWHOLE CALL")
	for _, b := range r.Budgets {
		whole := fmt.Sprintf("%d ms (%s)", b.TotalMs, b.TotalFrom)
		if sum := b.ConnectMs + b.ReadMs; b.TotalFrom == "" {
			whole = fmt.Sprintf("%d ms = (%d + %d) × %d", b.TotalMs, b.ConnectMs, b.ReadMs, (b.TotalMs+sum/2)/max(sum, 1))
		}
		if b.Unknown {
			whole += ", with defaults for values that are bad or not known yet"
		}
		fmt.Fprintf(table, "%s\t%s\t%d ms\t%d ms\t%d\t%s\n", plain(abridge(b.Applications)), plain(b.Call), b.ConnectMs, b.ReadMs, b.Attempts, plain(whole))
	}
	_ = table.Flush() // w keeps the error
	fmt.Fprintln(w)
}

func abridge(items []string) string {
	const most = 4
	if len(items) > most {
		items = append(slices.Clone(items[:most-1]), fmt.Sprintf("and %d more", len(items)-most+1))
	}
	return strings.Join(items, ", ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// plain replaces control characters, so that a file's text cannot control the terminal
// or forge a line.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
