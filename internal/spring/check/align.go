package check

import "slices"

// distinctive is the length from which a name hardly occurs twice by chance.
const distinctive = 14

// An alignment is one way to turn the end of a typed key into that of a right one.
type alignment struct {
	levels              []string // of the key to suggest
	cost                int
	agreed              int // levels that are the same, or nearly
	slips               int
	extra, missing      int
	foreign, endsInName bool
}

// An aligner finds the cheapest believable alignment, working from the end.
type aligner struct {
	*catalog
	typed, right key
	// addressed and ours say whether the typed and the right key are under one
	// of the prefixes that belong to the kit alone.
	addressed, ours bool
	limit           int
	best            alignment
}

func (a alignment) with(cost int, levels ...string) alignment {
	a.cost += cost
	a.levels = slices.Concat(levels, a.levels)
	return a
}

func (a alignment) agree(cost int, levels ...string) alignment {
	a = a.with(cost, levels...)
	a.agreed += len(levels)
	a.slips += min(cost, 1)
	return a
}

// align extends so over the first i typed levels and the first j right ones.
func (a *aligner) align(i, j int, so alignment) {
	if so.cost > a.limit {
		return
	}
	if i == 0 && j == 0 {
		if a.believable(so) {
			a.best, a.limit = so, so.cost-1
		}
		return
	}
	if i > 0 && j > 0 {
		a.pair(i, j, so)
	}
	// A short last level, such as enabled or url, says nothing without the one before it.
	if last := a.right.levels[len(a.right.levels)-1]; so.agreed == 0 || so.agreed == 1 && (len(last) < 10 || so.slips > 0 && len(last) < distinctive) {
		return
	}
	if i > 0 {
		next := so.with(costLevel)
		next.extra++
		if a.sections[a.typed.levels[i-1]] == nil {
			next.foreign = true
		}
		if !next.foreign || j == 0 {
			a.align(i-1, j, next)
		}
	}
	if j > 0 {
		level := a.right.written[j-1]
		if level == "*" && j > 1 && takesDefault[a.right.levels[j-2]] {
			level = "default"
		}
		// The level after a service's name is all that marks the key as ours.
		if !isWild(level) && (j != 2 || a.right.levels[0] != "*") {
			next := so.with(costLevel, level)
			next.missing++
			a.align(i, j-1, next)
		}
	}
}

// takesDefault holds the levels after which a name may be "default".
var takesDefault = map[string]bool{"command": true, "threadpool": true, "collapser": true, "config": true, "configs": true, "breaker": true}

// pair tries the ways in which typed level i can stand for right level j.
func (a *aligner) pair(i, j int, so alignment) {
	typed, right := a.typed.levels[i-1], a.right.levels[j-1]
	switch {
	case isWild(right):
		// The name of a section in the place of a name is a level out of place.
		isSection := slices.ContainsFunc(a.sections[typed], key{levels: a.typed.levels[:i]}.matches)
		if (j > 1 || !slices.Contains(roots, typed)) && !slices.Contains(a.right.levels, typed) && (i == 1 || !isSection) {
			so.endsInName = so.endsInName || so.levels == nil
			a.align(i-1, j-1, so.with(0, a.typed.written[i-1]))
		}
		return
	case typed == right:
		a.align(i-1, j-1, so.agree(0, a.right.written[j-1]))
		return
	case newWord(typed).near(newWord(right)) && (a.addressed || len(right) > 3), unitLeftOut(typed, right):
		cost := costSlip
		if so.levels == nil {
			cost = costLastSlip
		}
		a.align(i-1, j-1, so.agree(cost, a.right.written[j-1]))
	}
	if i > 1 && a.typed.levels[i-2]+typed == right {
		a.align(i-2, j-1, so.agree(costSlip, a.right.written[j-1]))
	}
	if j > 1 && typed == a.right.levels[j-2]+right {
		a.align(i-1, j-2, so.agree(costSlip, a.right.written[j-2:j]...))
	}
}

// believable keeps a guess from being made of too little. It asks more of a key
// that may be the program's own.
func (a *aligner) believable(so alignment) bool {
	moves, underRoot := so.extra+so.missing, slices.Contains(roots, a.typed.levels[0])
	switch {
	case so.cost == 0, so.agreed < 2, so.slips > 2, so.slips > 1 && moves > 0, so.agreed < moves:
		return false
	case so.extra > 0 && so.missing > 0 && len(a.right.levels[len(a.right.levels)-1]) < distinctive:
		return false // many sections have such a key of their own
	case so.foreign: // indented under a section that virga does not know
		return a.ours && underRoot && so.slips+so.missing == 0 && !so.endsInName
	case so.endsInName:
		return so.agreed > so.slips+moves+1 || a.addressed && moves == 0
	case a.addressed:
		return true
	case so.missing > 0:
		return so.extra == 0 && so.slips == 0 && so.agreed >= 3 && a.ours && a.right.levels[0] != "virga"
	}
	return so.agreed > so.slips && (so.extra == 0 || underRoot && so.slips == 0)
}
