package props

import "strings"

// An Arena makes many short strings that live as long as each other, with few
// allocations. Its zero value is ready to use.
type Arena struct{ block strings.Builder }

// String returns string(text).
func (a *Arena) String(text []byte) string {
	if a.block.Cap()-a.block.Len() < len(text) {
		size := min(2*a.block.Cap(), 8<<10)
		a.block.Reset()
		a.block.Grow(max(size, len(text)))
	}
	a.block.Write(text)
	return a.block.String()[a.block.Len()-len(text):]
}
