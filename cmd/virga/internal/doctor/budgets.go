package doctor

import (
	"slices"

	"github.com/virga/virga/internal/spring/check"
)

// A Budget is the time that one kind of call has.
type Budget struct {
	// Applications names the applications that make the call, each with its profile
	// unless the profile changes nothing.
	Applications []string `json:"applications"`
	Times
}

// Times are the numbers of a Budget.
type Times struct {
	Call      string `json:"call"`
	ConnectMs int64  `json:"connectMs"`
	ReadMs    int64  `json:"readMs"`
	Attempts  int    `json:"attempts"`
	TotalMs   int64  `json:"totalMs"`
	// TotalFrom is where the command's timeout is set. If it is empty, the total
	// is that of the attempts.
	TotalFrom string `json:"totalFrom,omitempty"`
	// Unknown means that a value is invalid or comes from the environment, so its default
	// is used.
	Unknown bool `json:"unknown,omitempty"`
}

func timesOf(c check.Call) Times {
	return Times{
		Call: c.Name, ConnectMs: c.Connect.Milliseconds(), ReadMs: c.Read.Milliseconds(), Attempts: c.Attempts,
		TotalMs: c.Timeout.Milliseconds(), TotalFrom: c.TimeoutFrom.Origin(), Unknown: !c.Known(),
	}
}

func budgets(exams []*exam) []Budget {
	all := []Budget{}
	index := map[Times]int{}
	var base *exam
	var inBase map[Times]bool
	for _, e := range exams {
		label := e.name + " (" + e.profile + ")"
		if base == nil || e.app != base.app {
			base, inBase, label = e, map[Times]bool{}, e.name
		}
		for _, call := range e.calls {
			times := timesOf(call)
			if inBase[times] {
				continue
			}
			inBase[times] = e == base
			i, ok := index[times]
			if !ok {
				i, index[times] = len(all), len(all)
				all = append(all, Budget{Times: times})
			}
			all[i].Applications = slices.Compact(append(all[i].Applications, label))
		}
	}
	return all
}
