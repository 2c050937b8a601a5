// Package route lets a handler tell the observer in front of it which route it
// is serving, through the ResponseWriter. A request would not do, since any
// middleware in between may have copied it.
package route

import "net/http"

// A Slot holds a route's pattern. Embedded in a ResponseWriter, it hears [Set].
type Slot struct{ Pattern string }

func (s *Slot) slot() *Slot { return s }

// Set names the route of the request that w answers, unless it has a name or
// nothing is listening.
func Set(w http.ResponseWriter, pattern string) {
	for {
		switch t := w.(type) {
		case interface{ slot() *Slot }:
			if s := t.slot(); s.Pattern == "" {
				s.Pattern = pattern
			}
			return
		case interface{ Unwrap() http.ResponseWriter }:
			w = t.Unwrap()
		default:
			return
		}
	}
}
