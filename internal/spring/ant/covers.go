package ant

import "strings"

// Covers reports whether p matches every string that q does. It errs only
// towards false, as for two different expressions that mean the same.
func (p *Pattern) Covers(q *Pattern) bool {
	if p.leading(p.text) != q.leading(q.text) || !coversSegments(p.segments, q.segments) {
		return false
	}
	// A last * also matches the nothing after a trailing separator.
	open := !q.many && q.endsInStar()
	if p.many {
		return !open || coversSegments(p.segments, q.segments[:len(q.segments)-1])
	}
	return p.trailing(p.text) == q.trailing(q.text) && (!open || p.endsInStar())
}

func (p *Pattern) endsInStar() bool {
	return len(p.segments) > 0 && p.segments[len(p.segments)-1].Text == "*"
}

func coversSegments(ps, qs []Segment) bool {
	// reached[j] says that the segments of ps so far cover the first j of qs.
	reached := make([]bool, len(qs)+1)
	reached[0] = true
	for i := range ps {
		if ps[i].Kind == Many {
			for j := range qs {
				reached[j+1] = reached[j+1] || reached[j]
			}
			continue
		}
		for j := len(qs); j > 0; j-- {
			reached[j] = reached[j-1] && ps[i].covers(&qs[j-1])
		}
		reached[0] = false
	}
	return reached[len(qs)]
}

func (seg *Segment) covers(other *Segment) bool {
	switch {
	case other.Kind == Literal:
		return seg.match(other.Text)
	case other.Kind == Many || seg.Kind == Literal:
		return false
	case seg.Text == other.Text:
		return true
	}
	// Without ?, only a * of seg can take a wildcard of the other.
	return seg.re == nil && !strings.Contains(seg.glob, "?") && Glob(seg.glob, other.glob)
}
