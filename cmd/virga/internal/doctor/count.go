package doctor

import (
	"strings"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
)

// Keys counts the keys in the files. An application's own keys are left out.
type Keys struct {
	Spring Count `json:"spring"`
	// Cloud is the part of Spring that is Spring Cloud, with its libraries.
	Cloud Count `json:"cloud"`
}

// A Count says how many keys virga acts on. Each of the others has a finding.
type Count struct {
	ActedOn int `json:"actedOn"`
	Total   int `json:"total"`
}

func (c *Count) add(actedOn bool) {
	c.Total++
	if actedOn {
		c.ActedOn++
	}
}

// A use is what one application does with a property.
type use struct{ read, refused, spring bool }

// countKeys counts a key once, however many applications share its file.
func countKeys(exams []*exam, findings []Finding) (keys Keys) {
	actedOn := map[place]bool{}
	for _, e := range exams {
		for at, u := range e.places {
			if u.spring && at.line > 0 && !strings.HasPrefix(props.Canonical(at.key), "virga.") {
				soFar, seen := actedOn[at]
				actedOn[at] = (soFar || !seen) && !u.refused
			}
		}
	}
	for _, f := range findings {
		if at := placeOf(f.Finding); actedOn[at] && (f.Idle || f.Misspelt) {
			actedOn[at] = false
		}
	}
	for at, acted := range actedOn {
		keys.Spring.add(acted)
		if springkeys.Addressed(at.key) {
			keys.Cloud.add(acted)
		}
	}
	return keys
}
