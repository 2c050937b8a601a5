// Package doctor examines the configuration files of services and of config
// repositories. It reads files and nothing else: no environment, no network.
package doctor

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/internal/spring/check"
)

// A Report is the result of examining a path.
type Report struct {
	// Applications names those that were examined.
	Applications []string  `json:"applications"`
	Keys         Keys      `json:"keys"`
	Budgets      []Budget  `json:"budgets"`
	Findings     []Finding `json:"findings"`
}

// A Finding is reported once, however many applications share its file.
type Finding struct {
	check.Finding
	// Only names the applications and profiles for which it holds, unless that
	// is all of those that have the key.
	Only []string `json:"only,omitempty"`
}

// Failed reports whether there is a contradiction, or a value that is refused.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == check.Error })
}

// Examine checks a file, or every service and config repository in a folder.
// flags are --key=value arguments that the applications would be started with.
func Examine(ctx context.Context, path string, flags []string) (*Report, error) {
	apps, err := discover(path)
	if err != nil {
		return nil, err
	}
	var (
		exams   []*exam
		running errgroup.Group
	)
	running.SetLimit(runtime.GOMAXPROCS(0))
	for _, app := range apps {
		for _, profile := range app.profilesUnder(flags) {
			e := &exam{app: app, name: app.name, profile: profile, places: map[place]use{}}
			exams = append(exams, e)
			running.Go(func() error {
				if ctx.Err() == nil {
					e.run(ctx, flags)
				}
				return ctx.Err()
			})
		}
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	compareLayers(exams)

	report := &Report{Budgets: budgets(exams), Findings: merge(exams)}
	report.Keys = countKeys(exams, report.Findings)
	for _, e := range exams {
		report.Applications = append(report.Applications, e.name)
	}
	report.Applications = slices.Compact(report.Applications)
	return report, nil
}

// A place is where a property was written.
type place struct {
	source, key string
	line        int
}

func placeOf(f check.Finding) place { return place{f.Source, f.Key, f.Line} }

func merge(exams []*exam) []Finding {
	holders, used := map[place][]*exam{}, map[place]bool{}
	for _, e := range exams {
		for at, u := range e.places {
			holders[at] = append(holders[at], e)
			used[at] = used[at] || u.read
		}
	}
	var order []check.Finding
	found := map[check.Finding][]*exam{}
	for _, e := range exams {
		for _, f := range e.findings {
			// A shared key counts as used if any application acts on it.
			if f.Idle && used[placeOf(f)] || len(found[f]) > 0 && found[f][len(found[f])-1] == e {
				continue
			}
			if found[f] == nil {
				order = append(order, f)
			}
			found[f] = append(found[f], e)
		}
	}
	findings := make([]Finding, len(order))
	for i, f := range order {
		findings[i].Finding = f
		if all := holders[placeOf(f)]; len(found[f]) < len(all) {
			findings[i].Only = describe(found[f], all)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Line, b.Line))
	})
	return findings
}

// describe returns labels for some of the exams in all. An application's profiles are
// left out of its label if all of them are in some.
func describe(some, all []*exam) []string {
	profiles, total := map[*application][]string{}, map[*application]int{}
	for _, e := range some {
		profiles[e.app] = append(profiles[e.app], cmp.Or(e.profile, "default"))
	}
	for _, e := range all {
		total[e.app]++
	}
	var labels []string
	for _, e := range some {
		switch own := profiles[e.app]; {
		case len(own) == total[e.app]:
			labels = append(labels, e.name)
		case len(own) > 0:
			labels = append(labels, e.name+" ("+abridge(own)+")")
		}
		delete(profiles, e.app)
	}
	return labels
}
