package doctor

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/virga/virga/internal/spring/check"
)

// Print writes the report for a person.
func (r *Report) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "virga acts on %d of the %s for Spring in these files. Those include %d for Spring Cloud, and it acts on %d.\n\n",
		r.Keys.Spring.ActedOn, count(r.Keys.Spring.Total, "key"), r.Keys.Cloud.Total, r.Keys.Cloud.ActedOn)
	if len(r.Budgets) > 0 {
		r.printBudgets(out)
	}
	var counts [check.Error + 1]int
	for _, group := range check.Group(r.Findings, causeOf) {
		f, listed := group[0], group
		counts[f.Level]++
		if f.Idle && len(group) > check.MaxListed {
			listed = group[:1]
		}
		for _, each := range listed {
			fmt.Fprintln(out, plain(strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", each.Origin(), each.Level, each.Key), ": ")))
		}
		if len(listed) < len(group) {
			fmt.Fprintf(out, "    and %d more%s\n", len(group)-1, plain(commonSection(group)))
		}
		fmt.Fprintln(out, "   ", plain(f.Message))
		if !slices.ContainsFunc(group, func(each Finding) bool { return !slices.Equal(each.Only, f.Only) }) && len(f.Only) > 0 {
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

// A cause is the same for findings that differ only in their key.
type cause struct {
	level              check.Level
	message, fix, only string
}

func causeOf(f Finding) cause {
	if f.Idle {
		return cause{f.Level, f.Message, f.Fix, ""}
	}
	return cause{f.Level, f.Message, f.Fix, strings.Join(f.Only, ",")}
}

// commonSection returns " under " and the section that holds all the keys, if any does.
func commonSection(group []Finding) string {
	levels := strings.Split(group[0].Key, ".")
	for n := len(levels) - 1; n > 0; n-- {
		section := strings.Join(levels[:n], ".")
		if !slices.ContainsFunc(group, func(f Finding) bool { return !strings.HasPrefix(f.Key, section+".") }) {
			return " under " + section
		}
	}
	return ""
}

func (r *Report) printBudgets(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FROM\tCALL TO\tCONNECT\tREAD\tATTEMPTS\tWHOLE CALL")
	for _, b := range r.Budgets {
		whole := fmt.Sprintf("%d ms (%s)", b.TotalMs, b.TotalFrom)
		if sum := b.ConnectMs + b.ReadMs; b.TotalFrom == "" {
			whole = fmt.Sprintf("%d ms = (%d + %d) × %d", b.TotalMs, b.ConnectMs, b.ReadMs, (b.TotalMs+sum/2)/max(sum, 1))
		}
		read := fmt.Sprintf("%d ms", b.ReadMs)
		if time.Duration(b.ReadMs)*time.Millisecond >= 24*time.Hour { // which stands for none
			read = "none"
			if b.TotalFrom == "" {
				whole = "no limit"
			}
		}
		if b.Unknown {
			whole += ", with defaults for values that are bad or not known yet"
		}
		fmt.Fprintf(table, "%s\t%s\t%d ms\t%s\t%d\t%s\n", plain(abridge(b.Applications)), plain(b.Call), b.ConnectMs, read, b.Attempts, plain(whole))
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
